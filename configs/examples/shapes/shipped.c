/* Compiles the table in, and times it beside each single tile on 100 random shapes.

   autotune sweep tiles.toml --inputs shapes.csv && autotune table tiles.toml -o tiles.h
   cc -O3 -march=native -fopenmp-simd shipped.c -o shipped -lm && ./shipped */
#include <math.h>
#include <stdio.h>

#include "kernel.h"
#include "tiles.h"

#define KERNEL(number, rows, columns) DEFINE_MULTIPLY(multiply_##number, rows, columns)
#define POINTER(number, rows, columns) multiply_##number,
TILES_CONFIGS(KERNEL)
static Multiply *const kernels[] = {TILES_CONFIGS(POINTER)};

static void multiply(long m, long n, long k, const float *a, const float *b, float *c) {
    kernels[tiles_index(m, n, k, NULL)](m, n, k, a, b, c);
}

/* For comparison only: every tile that the spec allows. */
#define WIDTHS(X, rows) X(rows, 4) X(rows, 8) X(rows, 16) X(rows, 32) X(rows, 64)
#define ALL(X) WIDTHS(X, 1) WIDTHS(X, 2) WIDTHS(X, 4) WIDTHS(X, 8)
#define SINGLE(rows, columns) DEFINE_MULTIPLY(single_##rows##_##columns, rows, columns)
#define ENTRY(rows, columns) {#rows " x " #columns, single_##rows##_##columns, 0},
ALL(SINGLE)
static struct {
    const char *name;
    Multiply *multiply;
    double logs;
} singles[] = {ALL(ENTRY)};

int main(void) {
    const int shapes = 100, count = sizeof singles / sizeof *singles;
    double table = 0, oracle = 0, checksum, expected;
    for (int shape = 0; shape < shapes; shape++) {
        /* No tuned shape has an odd k. */
        const long m = (1 + rand() % 6) << rand() % 5, n = (1 + rand() % 6) << (2 + rand() % 5);
        const long k = 33 + 2 * (rand() % 100);
        double best = 0;
        table += log(measure(multiply, m, n, k, &checksum));
        for (int single = 0; single < count; single++) {
            const double speed = measure(singles[single].multiply, m, n, k, &expected);
            if (checksum != expected) return 1;
            singles[single].logs += log(speed);
            best = fmax(best, speed);
        }
        oracle += log(best);
    }
    int winner = 0;
    for (int single = 1; single < count; single++)
        if (singles[single].logs > singles[winner].logs) winner = single;
    printf("geometric mean of GFLOP/s on %d shapes that were not tuned\n", shapes);
    printf("%6.1f  the table\n", exp(table / shapes));
    printf("%6.1f  the best single tile, %s\n", exp(singles[winner].logs / shapes), singles[winner].name);
    printf("%6.1f  the best tile for each shape\n", exp(oracle / shapes));
    return 0;
}
