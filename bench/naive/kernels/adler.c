// Checksum: Adler-32.
#include "kernel.h"

enum { N = 20000, ROUNDS = 850 };

uint32_t adler32(const uint8_t *data, size_t size) {
    uint32_t a = 1, b = 0;
    while (size > 0) {
        size_t chunk = size < 5552 ? size : 5552;
        size -= chunk;
        while (chunk--) {
            a += *data++;
            b += a;
        }
        a %= 65521;
        b %= 65521;
    }
    return b << 16 | a;
}

int main(void) {
    uint8_t *data = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        record(adler32(data, N));
        data[round % N] = checksum;
    }
    bench_end();
    return print_checksum();
}
