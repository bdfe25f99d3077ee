// Compresses text at four levels, which use different match finders, and expands it again.
#include "bench.h"
#include "zstd.h"

int main(void) {
    enum { SIZE = 1 << 20, EXPANSIONS = 8 };
    static const int levels[] = {1, 3, 9, 16};
    uint8_t *text = make_text(SIZE), *packed = malloc(SIZE), *copy = malloc(SIZE);
    bench_start();
    for (int i = 0; i < 4; i++) {
        size_t size = ZSTD_compress(packed, SIZE, text, SIZE, levels[i]);
        for (int round = 0; round < EXPANSIONS; round++)
            REQUIRE(ZSTD_decompress(copy, SIZE, packed, size) == SIZE);
        absorb(&(uint32_t){size}, 4);
    }
    bench_end();
    REQUIRE(memcmp(text, copy, SIZE) == 0);
    return check(0x3c77587adb0c41a7);
}
