// What the kernels share: the clock, repeatable data and a checksum.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void bench_start(void);
void bench_end(void);

static uint64_t random_state = 1;
static uint64_t checksum;

// A number from 0 to limit - 1.
static inline int random_below(int limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (int)(random_state >> 33) % limit;
}

static inline void *random_bytes(size_t size) {
    uint8_t *bytes = malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = random_below(256);
    return bytes;
}

static inline int *random_ints(int count, int limit) {
    int *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = random_below(limit);
    return values;
}

// From -1 to 1.
static inline double random_real(void) { return random_below(2001) / 1000.0 - 1; }

static inline float *random_floats(int count) {
    float *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = random_real();
    return values;
}

static inline double *random_doubles(int count) {
    double *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = random_real();
    return values;
}

// Lines of lower-case and capitalised words, with a zero in the last byte.
static inline char *random_text(int size) {
    char *text = malloc(size);
    for (int i = 0; i < size; i++) {
        int kind = random_below(60);
        text[i] = kind == 0 ? '\n' : kind < 10 ? ' ' : (kind < 14 ? 'A' : 'a') + random_below(26);
    }
    text[size - 1] = 0;
    return text;
}

static inline void record(uint64_t value) { checksum = checksum * 1000003 + value; }

static inline void record_bytes(const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        record(((const uint8_t *)data)[i]);
}

static inline int print_checksum(void) { return printf("%016llx\n", (unsigned long long)checksum) < 0; }
