// Audio: adds two tracks, and clips the sum.
#include "kernel.h"

enum { N = 6000, ROUNDS = 2600 };

void mix(int n, const int16_t *a, const int16_t *b, int16_t *out) {
    for (int i = 0; i < n; i++) {
        int sum = a[i] + b[i];
        if (sum > 32767)
            sum = 32767;
        else if (sum < -32768)
            sum = -32768;
        out[i] = sum;
    }
}

int main(void) {
    int16_t *a = random_bytes(2 * N), *b = random_bytes(2 * N), *out = random_bytes(2 * N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        mix(N, a, b, out);
        a[round % N] = out[0];
    }
    bench_end();
    record_bytes(out, 2 * N);
    return print_checksum();
}
