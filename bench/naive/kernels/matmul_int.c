// Linear algebra: the textbook product of integer matrices.
#include "kernel.h"

enum { N = 100, ROUNDS = 29 };

void multiply(int n, const int *a, const int *b, int *c) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            int sum = 0;
            for (int k = 0; k < n; k++)
                sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

int main(void) {
    int *a = random_ints(N * N, 100), *b = random_ints(N * N, 100), *c = random_ints(N * N, 1);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        multiply(N, a, b, c);
        a[round % N] = c[round % N] % 100;
    }
    bench_end();
    record_bytes(c, N * N * sizeof *c);
    return print_checksum();
}
