// Image: the rounded mean of two frames.
#include "kernel.h"

enum { N = 10000, ROUNDS = 1300 };

void average(int n, const uint8_t *a, const uint8_t *b, uint8_t *out) {
    for (int i = 0; i < n; i++)
        out[i] = (a[i] + b[i] + 1) / 2;
}

int main(void) {
    uint8_t *a = random_bytes(N), *b = random_bytes(N), *out = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        average(N, a, b, out);
        a[round % N] += out[0];
    }
    bench_end();
    record_bytes(out, N);
    return print_checksum();
}
