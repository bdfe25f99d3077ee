// Image: a 3 by 3 convolution with weights from the caller.
#include "kernel.h"

enum { WIDTH = 250, HEIGHT = 100, ROUNDS = 28 };

void convolve(int width, int height, const uint8_t *in, uint8_t *out, const int weights[3][3], int shift) {
    for (int y = 1; y < height - 1; y++)
        for (int x = 1; x < width - 1; x++) {
            int sum = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++)
                    sum += weights[i][j] * in[(y + i - 1) * width + x + j - 1];
            out[y * width + x] = sum >> shift;
        }
}

int main(void) {
    uint8_t *in = random_bytes(WIDTH * HEIGHT), *out = random_bytes(WIDTH * HEIGHT);
    int weights[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        convolve(WIDTH, HEIGHT, in, out, weights, 4);
        convolve(WIDTH, HEIGHT, out, in, weights, 4);
    }
    bench_end();
    record_bytes(in, WIDTH * HEIGHT);
    return print_checksum();
}
