// Column: marks the rows that pass two tests, and lists them.
#include "kernel.h"

enum { N = 4000, ROUNDS = 2000 };

void mark(int n, const int *age, const float *score, int oldest, float lowest, uint8_t *passes) {
    for (int i = 0; i < n; i++)
        passes[i] = age[i] <= oldest && score[i] > lowest;
}

int list(int n, const uint8_t *passes, int *rows) {
    int count = 0;
    for (int i = 0; i < n; i++)
        if (passes[i]) rows[count++] = i;
    return count;
}

int main(void) {
    int *age = random_ints(N, 100), *rows = random_ints(N, 1);
    float *score = random_floats(N);
    uint8_t *passes = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        mark(N, age, score, 20 + round % 50, 0.5f, passes);
        record(list(N, passes, rows));
    }
    bench_end();
    record_bytes(rows, N * sizeof *rows);
    return print_checksum();
}
