// Linear algebra: a 4 by 4 matrix applied to an array of points.
#include "kernel.h"

enum { N = 1000, ROUNDS = 1200 };

struct point {
    float v[4];
};

void transform(int n, float m[4][4], const struct point *in, struct point *out) {
    for (int i = 0; i < n; i++) {
        struct point p = in[i], q;
        for (int row = 0; row < 4; row++) {
            q.v[row] = 0;
            for (int column = 0; column < 4; column++)
                q.v[row] += m[row][column] * p.v[column];
        }
        out[i] = q;
    }
}

int main(void) {
    struct point *in = (struct point *)random_floats(4 * N), *out = (struct point *)random_floats(4 * N);
    float (*m)[4] = (float (*)[4])random_floats(16);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        transform(N, m, in, out);
        m[round % 4][1] = out[round % N].v[0] / 8;
    }
    bench_end();
    record_bytes(out, N * sizeof *out);
    return print_checksum();
}
