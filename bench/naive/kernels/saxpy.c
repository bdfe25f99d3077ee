// Linear algebra: adds a multiple of one vector to another.
#include "kernel.h"

enum { N = 3001, ROUNDS = 8700 };

void saxpy(int n, float a, const float *x, float *y) {
    for (int i = 0; i < n; i++)
        y[i] += a * x[i];
}

int main(void) {
    float *x = random_floats(N), *y = random_floats(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        saxpy(N, 0.001f * (round % 7), x, y);
    bench_end();
    record_bytes(y, N * sizeof *y);
    return print_checksum();
}
