// String: counts the places where a pattern occurs.
#include "kernel.h"

enum { N = 20000, ROUNDS = 750 };

int occurrences(const char *text, int n, const char *pattern, int m) {
    int found = 0;
    for (int i = 0; i + m <= n; i++) {
        int j = 0;
        while (j < m && text[i + j] == pattern[j])
            j++;
        if (j == m) found++;
    }
    return found;
}

int main(void) {
    char *text = random_text(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(occurrences(text, N, text + round % 1000, 2 + round % 5));
    bench_end();
    return print_checksum();
}
