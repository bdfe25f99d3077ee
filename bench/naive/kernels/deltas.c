// Column: delta coding, and the prefix sum that undoes it.
#include "kernel.h"

enum { N = 4000, ROUNDS = 2500 };

void encode(int n, const int *in, int *out) {
    out[0] = in[0];
    for (int i = 1; i < n; i++)
        out[i] = in[i] - in[i - 1];
}

void decode(int n, int *values) {
    for (int i = 1; i < n; i++)
        values[i] += values[i - 1];
}

int main(void) {
    int *column = random_ints(N, 100000), *coded = random_ints(N, 1);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        encode(N, column, coded);
        decode(N, coded);
        column[round % N] = coded[N - 1] / 2;
    }
    bench_end();
    record_bytes(coded, N * sizeof *coded);
    return print_checksum();
}
