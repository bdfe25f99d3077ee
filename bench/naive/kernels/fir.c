// Audio: a finite impulse response on 16-bit samples.
#include "kernel.h"

enum { N = 2000, TAPS = 64, ROUNDS = 150 };

void fir(int n, const int16_t *in, int taps, const int16_t *weights, int16_t *out) {
    for (int i = 0; i < n; i++) {
        int sum = 0;
        for (int t = 0; t < taps; t++)
            sum += in[i + t] * weights[t];
        out[i] = sum >> 15;
    }
}

int main(void) {
    int16_t *in = random_bytes(2 * (N + TAPS)), *out = random_bytes(2 * N), weights[TAPS];
    for (int t = 0; t < TAPS; t++)
        weights[t] = random_below(1000) - 500;
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        fir(N, in, TAPS, weights, out);
        in[round % N] = out[0];
    }
    bench_end();
    record_bytes(out, 2 * N);
    return print_checksum();
}
