// Image: flips each row of 32-bit pixels into another picture.
#include "kernel.h"

enum { WIDTH = 203, HEIGHT = 40, ROUNDS = 2200 };

void mirror(int width, int height, const uint32_t *in, uint32_t *out) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            out[y * width + x] = in[y * width + width - 1 - x];
}

int main(void) {
    uint32_t *in = random_bytes(4 * WIDTH * HEIGHT), *out = random_bytes(4 * WIDTH * HEIGHT);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        mirror(WIDTH, HEIGHT, in, out);
        in[round % WIDTH] += out[0];
    }
    bench_end();
    record_bytes(out, 4 * WIDTH * HEIGHT);
    return print_checksum();
}
