// Checksum: CRC-32, bit by bit for its table and then byte by byte.
#include "kernel.h"

enum { N = 2000, ROUNDS = 3000 };

static uint32_t table[256];

void make_table(uint32_t polynomial) {
    for (int i = 0; i < 256; i++) {
        uint32_t c = i;
        for (int bit = 0; bit < 8; bit++)
            c = c & 1 ? polynomial ^ (c >> 1) : c >> 1;
        table[i] = c;
    }
}

uint32_t crc32(const uint8_t *data, int n) {
    uint32_t c = 0xffffffff;
    for (int i = 0; i < n; i++)
        c = table[(c ^ data[i]) & 255] ^ (c >> 8);
    return ~c;
}

int main(void) {
    uint8_t *data = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        make_table(round % 2 ? 0xedb88320 : 0x82f63b78);
        record(crc32(data, N));
    }
    bench_end();
    return print_checksum();
}
