// Column: the count and the sum of each group, with a bounds check on the key.
#include "kernel.h"

enum { N = 5000, GROUPS = 200, ROUNDS = 2700 };

struct group {
    int64_t count, sum;
};

void group_by(int n, const int *key, const int *value, struct group *groups, int size) {
    for (int i = 0; i < n; i++) {
        if (key[i] < 0 || key[i] >= size) abort();
        groups[key[i]].count++;
        groups[key[i]].sum += value[i];
    }
}

int main(void) {
    int *key = random_ints(N, GROUPS), *value = random_ints(N, 1000);
    struct group *groups = calloc(GROUPS, sizeof *groups);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        group_by(N, key, value, groups, GROUPS);
    bench_end();
    record_bytes(groups, GROUPS * sizeof *groups);
    return print_checksum();
}
