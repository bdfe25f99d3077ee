// Linear algebra: a matrix and its transpose times a vector, summing in place.
#include "kernel.h"

enum { ROWS = 150, COLUMNS = 170, ROUNDS = 220 };

void normal_product(int rows, int columns, const double *a, const double *x, double *t, double *y) {
    for (int j = 0; j < columns; j++)
        y[j] = 0;
    for (int i = 0; i < rows; i++) {
        t[i] = 0;
        for (int j = 0; j < columns; j++)
            t[i] += a[i * columns + j] * x[j];
        for (int j = 0; j < columns; j++)
            y[j] += a[i * columns + j] * t[i];
    }
}

int main(void) {
    double *a = random_doubles(ROWS * COLUMNS), *x = random_doubles(COLUMNS);
    double *t = random_doubles(ROWS), *y = random_doubles(COLUMNS);
    bench_start();
    for (int round = 0; round < ROUNDS; round++) {
        normal_product(ROWS, COLUMNS, a, x, t, y);
        x[round % COLUMNS] = y[0] / 1000;
    }
    bench_end();
    record_bytes(y, COLUMNS * sizeof *y);
    return print_checksum();
}
