// Column: the revenue of the rows that pass a filter.
#include "kernel.h"

enum { N = 4000, ROUNDS = 4800 };

int64_t revenue(int n, const int *day, const int *price, const int *quantity, int from, int to) {
    int64_t sum = 0;
    for (int i = 0; i < n; i++)
        if (day[i] >= from && day[i] < to) sum += (int64_t)price[i] * quantity[i];
    return sum;
}

int main(void) {
    int *day = random_ints(N, 365), *price = random_ints(N, 100000), *quantity = random_ints(N, 50);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(revenue(N, day, price, quantity, round % 200, round % 200 + 90));
    bench_end();
    return print_checksum();
}
