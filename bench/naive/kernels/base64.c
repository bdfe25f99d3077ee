// String: encodes bytes in base 64.
#include "kernel.h"

enum { N = 9000, ROUNDS = 1400 };

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void encode(const uint8_t *in, int n, char *out) {
    for (int i = 0; i + 2 < n; i += 3) {
        uint32_t group = in[i] << 16 | in[i + 1] << 8 | in[i + 2];
        for (int shift = 18; shift >= 0; shift -= 6)
            *out++ = digits[group >> shift & 63];
    }
}

int main(void) {
    uint8_t *in = random_bytes(N);
    char *out = random_text(N / 3 * 4);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        encode(in, N, out);
        in[round % N] = out[0];
    }
    bench_end();
    record_bytes(out, N / 3 * 4);
    return print_checksum();
}
