// Stencil: five points in two dimensions.
#include "kernel.h"

enum { N = 130, ROUNDS = 390 };

static double a[N][N], b[N][N];

void relax(int n, double from[][N], double to[][N]) {
    for (int i = 1; i < n - 1; i++)
        for (int j = 1; j < n - 1; j++)
            to[i][j] = 0.2 * (from[i][j] + from[i][j - 1] + from[i][j + 1] + from[i - 1][j] + from[i + 1][j]);
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            a[i][j] = b[i][j] = random_real();
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        relax(N, a, b);
        relax(N, b, a);
    }
    bench_end();
    record_bytes(a, sizeof a);
    return print_checksum();
}
