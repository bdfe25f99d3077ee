// Compresses text and expands it again.
#include "bench.h"
#include "bzlib.h"

void bz_internal_error(int code) { abort(); }

int main(void) {
    enum { SIZE = 5 << 19 };
    char *text = (char *)make_text(SIZE), *packed = malloc(SIZE), *copy = malloc(SIZE);
    unsigned packed_size = SIZE, copy_size = SIZE;
    bench_start();
    REQUIRE(BZ2_bzBuffToBuffCompress(packed, &packed_size, text, SIZE, 9, 0, 0) == BZ_OK);
    REQUIRE(BZ2_bzBuffToBuffDecompress(copy, &copy_size, packed, packed_size, 0, 0) == BZ_OK);
    bench_end();
    REQUIRE(memcmp(text, copy, SIZE) == 0);
    absorb(packed, packed_size);
    return check(0x4e84aee1612ce876);
}
