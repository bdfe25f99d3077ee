// Stencil: a sweep in place, in which each point needs the one before.
#include "kernel.h"

enum { N = 120, ROUNDS = 570 };

static double a[N][N];

void sweep(int n) {
    for (int i = 1; i < n - 1; i++)
        for (int j = 1; j < n - 1; j++)
            a[i][j] = (a[i - 1][j] + a[i + 1][j] + a[i][j + 1] + a[i][j - 1]) * 0.25;
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            a[i][j] = random_real();
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        sweep(N);
    bench_end();
    record_bytes(a, sizeof a);
    return print_checksum();
}
