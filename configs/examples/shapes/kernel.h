/* A matrix multiply that keeps a tile of ROWS x COLUMNS sums in registers. */
#include <stdlib.h>
#include <time.h>

/* Defines c = a b for a (m x k) and b (k x n). What the tiles leave over is done one element at a time. */
#define DEFINE_MULTIPLY(name, ROWS, COLUMNS)                                                               \
    static void name(long m, long n, long k, const float *a, const float *b, float *c) {                   \
        const long tiled_m = m - m % ROWS, tiled_n = n - n % COLUMNS;                                      \
        for (long i = 0; i < tiled_m; i += ROWS)                                                           \
            for (long j = 0; j < tiled_n; j += COLUMNS) {                                                  \
                float sums[ROWS][COLUMNS] = {{0}};                                                         \
                for (long p = 0; p < k; p++)                                                               \
                    for (int r = 0; r < ROWS; r++)                                                         \
                        _Pragma("omp simd") for (int s = 0; s < COLUMNS; s++)                              \
                            sums[r][s] += a[(i + r) * k + p] * b[p * n + j + s];                           \
                for (int r = 0; r < ROWS; r++)                                                             \
                    for (int s = 0; s < COLUMNS; s++) c[(i + r) * n + j + s] = sums[r][s];                 \
            }                                                                                              \
        for (long i = 0; i < m; i++)                                                                       \
            for (long j = i < tiled_m ? tiled_n : 0; j < n; j++) {                                         \
                float sum = 0;                                                                             \
                for (long p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];                           \
                c[i * n + j] = sum;                                                                        \
            }                                                                                              \
    }

typedef void Multiply(long m, long n, long k, const float *a, const float *b, float *c);

/* Gives GFLOP/s in the best of seven batches. Small whole numbers add up exactly in any order. */
static double measure(Multiply *volatile multiply, long m, long n, long k, double *checksum) {
    float *a = malloc(m * k * sizeof *a), *b = malloc(k * n * sizeof *b), *c = malloc(m * n * sizeof *c);
    if (!a || !b || !c) abort();
    for (long i = 0; i < m * k; i++) a[i] = (float)(i % 7);
    for (long i = 0; i < k * n; i++) b[i] = (float)(i % 5);
    const long calls = 1 + 4000000 / (m * n * k);
    double best = 1e30;
    for (int batch = 0; batch < 7; batch++) {
        const clock_t start = clock();
        for (long call = 0; call < calls; call++) multiply(m, n, k, a, b, c);
        const double seconds = (double)(clock() - start + 1) / CLOCKS_PER_SEC;
        best = seconds < best ? seconds : best;
    }
    *checksum = 0;
    for (long i = 0; i < m * n; i++) *checksum += (double)c[i] * (double)(1 + i % 101);
    free(a), free(b), free(c);
    return 2e-9 * (double)(calls * m * n * k) / best;
}
