// Linear algebra: Gaussian elimination without pivoting.
#include "kernel.h"

enum { N = 110, ROUNDS = 63 };

static double original[N][N], a[N][N];

void eliminate(int n) {
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++)
                a[i][j] -= a[i][k] * a[k][j];
        }
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            original[i][j] = random_real() + (i == j ? N : 0);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(a, original, sizeof a);
        eliminate(N);
        original[0][0] += a[N - 1][N - 1] / 1000;
    }
    bench_end();
    record_bytes(a, sizeof a);
    return print_checksum();
}
