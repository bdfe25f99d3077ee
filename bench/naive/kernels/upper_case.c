// String: converts ASCII to upper case.
#include "kernel.h"

enum { N = 10000, ROUNDS = 2400 };

void upper_case(const char *in, char *out, size_t size) {
    for (size_t i = 0; i < size; i++) {
        char c = in[i];
        out[i] = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
    }
}

int main(void) {
    char *in = random_text(N), *out = random_text(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        upper_case(in, out, N);
        in[round % N] = out[1];
    }
    bench_end();
    record_bytes(out, N);
    return print_checksum();
}
