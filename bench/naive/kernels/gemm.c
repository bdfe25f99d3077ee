// Linear algebra: a matrix product on static arrays, row by row.
#include "kernel.h"

enum { N = 120, ROUNDS = 11 };

static double a[N][N], b[N][N], c[N][N];

void multiply(int n, double alpha) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
                c[i][j] += alpha * a[i][k] * b[k][j];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            a[i][j] = random_real();
            b[i][j] = random_real();
        }
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        multiply(N, 1.0 / (round + 1));
    bench_end();
    record_bytes(c, sizeof c);
    return print_checksum();
}
