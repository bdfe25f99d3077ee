// Compresses text to gzip at a fast, the default and a slow level, and expands it again.
#include "bench.h"
#include "libdeflate.h"

int main(void) {
    enum { SIZE = 3 << 19, EXPANSIONS = 6 };
    static const int levels[] = {1, 6, 10};
    uint8_t *text = make_text(SIZE), *packed = malloc(SIZE), *copy = malloc(SIZE);
    struct libdeflate_decompressor *expander = libdeflate_alloc_decompressor();
    bench_start();
    for (int i = 0; i < 3; i++) {
        struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(levels[i]);
        size_t size = libdeflate_gzip_compress(compressor, text, SIZE, packed, SIZE);
        for (int round = 0; round < EXPANSIONS; round++)
            REQUIRE(libdeflate_gzip_decompress(expander, packed, size, copy, SIZE, NULL) == 0);
        absorb(&(uint32_t){size}, 4);
    }
    bench_end();
    REQUIRE(memcmp(text, copy, SIZE) == 0);
    return check(0xba5e89be3aef850e);
}
