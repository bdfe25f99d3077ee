// Dynamic programming: the longest common subsequence, in a whole table.
#include "kernel.h"

enum { N = 300, ROUNDS = 90 };

static int table[N + 1][N + 1];

int longest(const char *a, int n, const char *b, int m) {
    for (int i = 1; i <= n; i++)
        for (int j = 1; j <= m; j++) {
            if (a[i - 1] == b[j - 1])
                table[i][j] = table[i - 1][j - 1] + 1;
            else
                table[i][j] = table[i - 1][j] > table[i][j - 1] ? table[i - 1][j] : table[i][j - 1];
        }
    return table[n][m];
}

int main(void) {
    char *a = random_text(2 * N), *b = random_text(N);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(longest(a + round % N, N, b, N));
    bench_end();
    return print_checksum();
}
