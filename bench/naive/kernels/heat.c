// Stencil: seven points in three dimensions.
#include "kernel.h"

enum { N = 34, ROUNDS = 170 };

void diffuse(int n, float rate, const float *u, float *next) {
    for (int z = 1; z < n - 1; z++)
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++) {
                int at = (z * n + y) * n + x;
                float around = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n];
                next[at] = u[at] + rate * (around - 6 * u[at]);
            }
}

int main(void) {
    float *u = random_floats(N * N * N), *v = random_floats(N * N * N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        diffuse(N, 0.1f, u, v);
        diffuse(N, 0.1f, v, u);
    }
    bench_end();
    record_bytes(u, N * N * N * sizeof *u);
    return print_checksum();
}
