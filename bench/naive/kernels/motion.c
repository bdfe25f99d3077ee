// Image: the block of a frame with the least absolute difference from another.
#include "kernel.h"

enum { WIDTH = 64, BLOCK = 16, ROUNDS = 35 };

int difference(const uint8_t *a, const uint8_t *b, int stride) {
    int sum = 0;
    for (int y = 0; y < BLOCK; y++)
        for (int x = 0; x < BLOCK; x++)
            sum += abs(a[y * stride + x] - b[y * stride + x]);
    return sum;
}

int best_match(const uint8_t *block, const uint8_t *frame, int width) {
    int least = 1 << 30, best = 0;
    for (int y = 0; y <= width - BLOCK; y++)
        for (int x = 0; x <= width - BLOCK; x++) {
            int cost = difference(block, frame + y * width + x, width);
            if (cost < least) {
                least = cost;
                best = y * width + x;
            }
        }
    return best;
}

int main(void) {
    uint8_t *before = random_bytes(WIDTH * WIDTH), *after = random_bytes(WIDTH * WIDTH);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(best_match(before + round % BLOCK, after, WIDTH));
    bench_end();
    return print_checksum();
}
