// Linear algebra: transposes a matrix.
#include "kernel.h"

enum { N = 150, ROUNDS = 1400 };

void transpose(int rows, int columns, const int *in, int *out) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            out[j * rows + i] = in[i * columns + j];
}

int main(void) {
    int *a = random_ints(N * N, 1000), *b = random_ints(N * N, 1);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        transpose(N, N, a, b);
        a[round % N] += b[1];
    }
    bench_end();
    record_bytes(b, N * N * sizeof *b);
    return print_checksum();
}
