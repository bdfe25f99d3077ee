// String: counts the characters of UTF-8.
#include "kernel.h"

enum { N = 10000, ROUNDS = 2300 };

size_t code_points(const uint8_t *text, size_t size) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        if ((text[i] & 0xc0) != 0x80) count++;
    return count;
}

int main(void) {
    uint8_t *text = random_bytes(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(code_points(text, N - round % 100));
    bench_end();
    return print_checksum();
}
