// Audio: a recursive filter whose state lies in a struct.
#include "kernel.h"

enum { N = 4000, ROUNDS = 1300 };

struct biquad {
    float b0, b1, b2, a1, a2, z1, z2;
};

void filter(struct biquad *f, int n, const float *in, float *out) {
    for (int i = 0; i < n; i++) {
        float y = f->b0 * in[i] + f->z1;
        f->z1 = f->b1 * in[i] - f->a1 * y + f->z2;
        f->z2 = f->b2 * in[i] - f->a2 * y;
        out[i] = y;
    }
}

int main(void) {
    float *in = random_floats(N), *out = random_floats(N);
    struct biquad low_pass = {0.07f, 0.13f, 0.07f, -1.14f, 0.41f, 0, 0};
    bench_start();
    for (int round = 0; round < ROUNDS; round++)
        filter(&low_pass, N, in, out);
    bench_end();
    record_bytes(out, N * sizeof *out);
    return print_checksum();
}
