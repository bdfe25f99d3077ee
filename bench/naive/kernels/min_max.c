// Column: the least, the greatest and the sum.
#include "kernel.h"

enum { N = 5000, ROUNDS = 3500 };

struct summary {
    int least, greatest;
    int64_t sum;
};

struct summary summarise(const int *column, int n) {
    struct summary s = {column[0], column[0], 0};
    for (int i = 0; i < n; i++) {
        if (column[i] < s.least) s.least = column[i];
        if (column[i] > s.greatest) s.greatest = column[i];
        s.sum += column[i];
    }
    return s;
}

int main(void) {
    int *column = random_ints(N, 1000000);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        struct summary s = summarise(column + round % 100, N - 100);
        record(s.least + s.greatest + s.sum);
    }
    bench_end();
    return print_checksum();
}
