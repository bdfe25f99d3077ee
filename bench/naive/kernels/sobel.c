// Image: the strength of edges, clamped to a byte.
#include "kernel.h"

enum { WIDTH = 250, HEIGHT = 100, ROUNDS = 220 };

void sobel(int width, int height, const uint8_t *in, uint8_t *out) {
    for (int y = 1; y < height - 1; y++) {
        const uint8_t *up = in + (y - 1) * width, *row = up + width, *down = row + width;
        for (int x = 1; x < width - 1; x++) {
            int gx = up[x + 1] + 2 * row[x + 1] + down[x + 1] - up[x - 1] - 2 * row[x - 1] - down[x - 1];
            int gy = down[x - 1] + 2 * down[x] + down[x + 1] - up[x - 1] - 2 * up[x] - up[x + 1];
            int strength = abs(gx) + abs(gy);
            out[y * width + x] = strength > 255 ? 255 : strength;
        }
    }
}

int main(void) {
    uint8_t *in = random_bytes(WIDTH * HEIGHT), *out = random_bytes(WIDTH * HEIGHT);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        sobel(WIDTH, HEIGHT, in, out);
        in[round % WIDTH] += out[WIDTH + 1];
    }
    bench_end();
    record_bytes(out, WIDTH * HEIGHT);
    return print_checksum();
}
