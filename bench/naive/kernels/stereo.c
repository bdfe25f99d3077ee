// Audio: interleaved 16-bit stereo to two channels of floats, or to one.
#include "kernel.h"

enum { N = 3000, ROUNDS = 4800 };

void split(int n, const int16_t *in, float *left, float *right, float gain, int mono) {
    for (int i = 0; i < n; i++) {
        float l = in[2 * i] * gain, r = in[2 * i + 1] * gain;
        if (mono) {
            left[i] = 0.5f * (l + r);
        } else {
            left[i] = l;
            right[i] = r;
        }
    }
}

int main(void) {
    int16_t *in = random_bytes(4 * N);
    float *left = random_floats(N), *right = random_floats(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        split(N, in, left, right, 1.0f / 32768, round % 2);
        in[round % N] = 1000 * left[1];
    }
    bench_end();
    record_bytes(left, N * sizeof *left);
    record_bytes(right, N * sizeof *right);
    return print_checksum();
}
