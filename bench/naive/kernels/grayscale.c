// Image: interleaved RGB to luma.
#include "kernel.h"

enum { N = 10000, ROUNDS = 1400 };

void grayscale(int n, const uint8_t *rgb, uint8_t *gray) {
    for (int i = 0; i < n; i++)
        gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}

int main(void) {
    uint8_t *rgb = random_bytes(3 * N), *gray = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        grayscale(N, rgb, gray);
        rgb[round % N] += gray[0];
    }
    bench_end();
    record_bytes(gray, N);
    return print_checksum();
}
