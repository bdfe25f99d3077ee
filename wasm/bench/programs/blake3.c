// Hashes a buffer again and again, feeding each digest back into it.
#include "bench.h"
#include "blake3.h"

int main(void) {
    enum { SIZE = 1 << 20, ROUNDS = 160 };
    uint8_t *text = make_text(SIZE);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        blake3_hasher hasher;
        blake3_hasher_init(&hasher);
        blake3_hasher_update(&hasher, text, SIZE);
        blake3_hasher_finalize(&hasher, text, BLAKE3_OUT_LEN);
    }
    bench_end();
    absorb(text, BLAKE3_OUT_LEN);
    return check(0x43c1e9fe06148b23);
}
