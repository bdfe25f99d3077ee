// Dynamic programming: Levenshtein's distance in two rows.
#include "kernel.h"

enum { N = 500, ROUNDS = 39 };

int distance(const char *a, int n, const char *b, int m, int *previous, int *current) {
    for (int j = 0; j <= m; j++)
        previous[j] = j;
    for (int i = 1; i <= n; i++) {
        current[0] = i;
        for (int j = 1; j <= m; j++) {
            int best = previous[j - 1] + (a[i - 1] != b[j - 1]);
            if (previous[j] + 1 < best) best = previous[j] + 1;
            if (current[j - 1] + 1 < best) best = current[j - 1] + 1;
            current[j] = best;
        }
        int *swap = previous;
        previous = current;
        current = swap;
    }
    return previous[m];
}

int main(void) {
    char *a = random_text(2 * N), *b = random_text(N);
    int *previous = random_ints(N + 1, 1), *current = random_ints(N + 1, 1);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(distance(a + round % N, N, b, N, previous, current));
    bench_end();
    return print_checksum();
}
