// Encodes a picture with and without loss, and decodes each.
#include "bench.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

enum { WIDTH = 640, HEIGHT = 480, STRIDE = 3 * WIDTH, DECODINGS = 8 };

static void decode(const uint8_t *file, size_t size, uint8_t *pixels) {
    for (int round = 0; round < DECODINGS; round++)
        REQUIRE(WebPDecodeRGBInto(file, size, pixels, STRIDE * HEIGHT, STRIDE));
}

int main(void) {
    static uint8_t picture[HEIGHT][STRIDE], lossy[HEIGHT * STRIDE], exact[HEIGHT * STRIDE];
    // Gradients, rings and tiles, with some grain.
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            picture[y][3 * x] = (x + y) / 5 + next_random() % 6;
            picture[y][3 * x + 1] = (x * x + y * y) / 400;
            picture[y][3 * x + 2] = (x / 40 ^ y / 24) * 13 + next_random() % 3;
        }
    uint8_t *file;
    bench_start();
    for (int quality = 50; quality <= 90; quality += 20) {
        size_t size = WebPEncodeRGB(*picture, WIDTH, HEIGHT, STRIDE, quality, &file);
        decode(file, size, lossy);
    }
    size_t size = WebPEncodeLosslessRGB(*picture, WIDTH, HEIGHT, STRIDE, &file);
    decode(file, size, exact);
    bench_end();
    REQUIRE(memcmp(picture, exact, sizeof exact) == 0);
    absorb(lossy, sizeof lossy);
    absorb(file, size);
    return check(0x574e3bc0a4b4a96e);
}
