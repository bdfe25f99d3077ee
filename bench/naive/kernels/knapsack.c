// Dynamic programming: the 0/1 knapsack in one row, from the top down.
#include "kernel.h"

enum { ITEMS = 100, CAPACITY = 4000, ROUNDS = 63 };

int knapsack(int items, const int *weight, const int *value, int capacity, int *best) {
    for (int c = 0; c <= capacity; c++)
        best[c] = 0;
    for (int i = 0; i < items; i++)
        for (int c = capacity; c >= weight[i]; c--) {
            int taken = best[c - weight[i]] + value[i];
            best[c] = taken > best[c] ? taken : best[c];
        }
    return best[capacity];
}

int main(void) {
    int *weight = random_ints(ITEMS, 300), *value = random_ints(ITEMS, 1000), *best = random_ints(CAPACITY + 1, 1);
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        record(knapsack(ITEMS, weight, value, CAPACITY - round % 10, best));
    bench_end();
    return print_checksum();
}
