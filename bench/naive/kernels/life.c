// Stencil: Conway's game of life on bytes.
#include "kernel.h"

enum { N = 140, ROUNDS = 45 };

static uint8_t even[N][N], odd[N][N];

void generation(uint8_t from[N][N], uint8_t to[N][N]) {
    for (int y = 1; y < N - 1; y++)
        for (int x = 1; x < N - 1; x++) {
            int alive = -from[y][x];
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    alive += from[y + dy][x + dx];
            to[y][x] = alive == 3 || (alive == 2 && from[y][x]);
        }
}

int main(void) {
    for (int y = 0; y < N; y++)
        for (int x = 0; x < N; x++)
            even[y][x] = random_below(2);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        generation(even, odd);
        generation(odd, even);
    }
    bench_end();
    record_bytes(even, sizeof even);
    return print_checksum();
}
