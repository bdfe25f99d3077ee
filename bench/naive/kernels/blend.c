// Image: one picture over another, with an alpha for each byte.
#include "kernel.h"

enum { N = 10000, ROUNDS = 1500 };

void blend(int n, uint8_t *canvas, const uint8_t *picture, const uint8_t *alpha) {
    for (int i = 0; i < n; i++)
        canvas[i] = (picture[i] * alpha[i] + canvas[i] * (255 - alpha[i])) / 255;
}

int main(void) {
    uint8_t *canvas = random_bytes(N), *picture = random_bytes(N + 64), *alpha = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        blend(N, canvas, picture + round % 64, alpha);
    bench_end();
    record_bytes(canvas, N);
    return print_checksum();
}
