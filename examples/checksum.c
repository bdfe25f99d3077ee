/* Calls the kernel in checksum.clif. */
#include <inttypes.h>
#include <stdio.h>

uint32_t checksum(const uint8_t *bytes, size_t words);

int main(void) {
    static const uint8_t bytes[] = {
        0xff, 0xff, 0xff, 0xf0, 0x00, 0x00, 0x00, 0x20, 0x12, 0x34, 0x56, 0x00,
    };
    printf("%08" PRIx32 "\n", checksum(bytes, sizeof bytes / 4));
    return 0;
}
