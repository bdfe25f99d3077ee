// Dynamic programming: all shortest paths.
#include "kernel.h"

enum { N = 100, ROUNDS = 15 };

static int edges[N][N], path[N][N];

void shortest(int n) {
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                if (path[i][k] + path[k][j] < path[i][j]) path[i][j] = path[i][k] + path[k][j];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            edges[i][j] = 1 + random_below(1000);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(path, edges, sizeof path);
        shortest(N);
        edges[round % N][0] = path[1][round % N];
    }
    bench_end();
    record_bytes(path, sizeof path);
    return print_checksum();
}
