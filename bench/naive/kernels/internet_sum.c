// Checksum: the ones' complement sum of big-endian words.
#include "kernel.h"

enum { N = 1500, ROUNDS = 33000 };

uint16_t internet_sum(const uint8_t *packet, int size) {
    uint32_t sum = 0;
    for (int i = 0; i + 1 < size; i += 2)
        sum += packet[i] << 8 | packet[i + 1];
    if (size % 2) sum += packet[size - 1] << 8;
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return ~sum;
}

int main(void) {
    uint8_t *packet = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(internet_sum(packet, N - round % 100));
    bench_end();
    return print_checksum();
}
