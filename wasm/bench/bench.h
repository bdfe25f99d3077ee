// What the drivers share: the timed region, repeatable input, and the check of the output.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// `gantry-wasm` supplies these. Elsewhere timer.c is linked in.
__attribute__((import_module("bench"), import_name("start"))) void bench_start(void);
__attribute__((import_module("bench"), import_name("end"))) void bench_end(void);

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static uint32_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

// Words of uneven frequency, with numbers and punctuation. It compresses about as prose does.
static uint8_t *make_text(size_t size) {
    enum { WORDS = 4096, LONGEST = 12 };
    static char words[WORDS][LONGEST];
    for (int word = 0; word < WORDS; word++)
        for (int i = 0, length = 2 + next_random() % (LONGEST - 2); i < length; i++)
            words[word][i] = "eeettaaooiinnsshrdlcumwfgypbvk"[next_random() % 30];

    char *text = malloc(size + 2 * LONGEST), *end = text;
    while (end < text + size) {
        uint32_t kind = next_random() % 32, common = WORDS >> next_random() % 10;
        if (kind == 0)
            end += sprintf(end, "%u", next_random() % 100000);
        else
            end = stpcpy(end, words[next_random() % common]);
        end = stpcpy(end, kind == 1 ? ".\n" : kind == 2 ? ", " : " ");
    }
    return (uint8_t *)text;
}

static uint64_t checksum = 0xcbf29ce484222325;

// Adds output to the checksum (FNV-1a).
static void absorb(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        checksum = (checksum ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
}

// The exit status.
static int check(uint64_t expected) {
    if (checksum == expected)
        return 0;
    fprintf(stderr, "the checksum is 0x%016llx, not 0x%016llx\n", checksum, expected);
    return 1;
}

// For output that follows the last bits of `sinf`, in which C libraries differ.
static int check_under_wasi(uint64_t expected) {
#ifdef __wasi__
    return check(expected);
#else
    return 0;
#endif
}
