// Image: equalises a picture through its histogram.
#include "kernel.h"

enum { N = 20000, ROUNDS = 870 };

void equalise(int n, const uint8_t *in, uint8_t *out) {
    int counts[256] = {0};
    for (int i = 0; i < n; i++)
        counts[in[i]]++;
    for (int level = 1; level < 256; level++)
        counts[level] += counts[level - 1];
    for (int level = 0; level < 256; level++)
        counts[level] = counts[level] * 255 / n;
    for (int i = 0; i < n; i++)
        out[i] = counts[in[i]];
}

int main(void) {
    uint8_t *in = random_bytes(N), *out = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        equalise(N, in, out);
        in[round % N] += out[0];
    }
    bench_end();
    record_bytes(out, N);
    return print_checksum();
}
