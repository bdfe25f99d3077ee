// String: counts lines and words.
#include "kernel.h"

enum { N = 20000, ROUNDS = 770 };

struct counts {
    int lines, words;
};

void count(const char *text, struct counts *counts) {
    int in_word = 0;
    for (; *text; text++) {
        if (*text == '\n') counts->lines++;
        if (*text == ' ' || *text == '\n' || *text == '\t') {
            in_word = 0;
        } else if (!in_word) {
            in_word = 1;
            counts->words++;
        }
    }
}

int main(void) {
    char *text = random_text(N);
    struct counts counts = {0, 0};
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        count(text + round % 100, &counts);
    bench_end();
    record_bytes(&counts, sizeof counts);
    return print_checksum();
}
