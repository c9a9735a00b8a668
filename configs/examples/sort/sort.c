/* Sorts 65,536 random keys, in arrays of N each: sort N METHOD [DIGIT]
 * Built with -DTUNED, it takes only N, and looks up the rest in the table that autotune wrote. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef TUNED
#include "sort_table.h"
#endif

enum { KEYS = 1 << 16, WIDEST_DIGIT = 16 };
static uint32_t keys[KEYS], spare[KEYS], starts[1 << WIDEST_DIGIT];

static int compare(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void insertion_sort(uint32_t *a, int n) {
    for (int i = 1; i < n; i++) {
        uint32_t key = a[i];
        int j = i;
        for (; j > 0 && a[j - 1] > key; j--) a[j] = a[j - 1];
        a[j] = key;
    }
}

/* A wider digit needs fewer passes, but more counters to clear and add up in each. */
static void radix_sort(uint32_t *a, int n, int digit) {
    uint32_t mask = (1u << digit) - 1, *from = a, *to = spare;
    for (int shift = 0; shift < 32; shift += digit) {
        memset(starts, 0, sizeof *starts << digit);
        for (int i = 0; i < n; i++) starts[from[i] >> shift & mask]++;
        for (uint32_t value = 0, sum = 0; value <= mask; value++) {
            uint32_t count = starts[value];
            starts[value] = sum;
            sum += count;
        }
        for (int i = 0; i < n; i++) to[starts[from[i] >> shift & mask]++] = from[i];
        uint32_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != a) memcpy(a, from, n * sizeof *a);
}

static int usage(void) {
    fprintf(stderr, "usage: sort N qsort|insertion|radix [DIGIT], with N up to %d and DIGIT up to %d\n", KEYS,
            WIDEST_DIGIT);
    return 2;
}

int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 0;
    if (n < 1 || n > KEYS) return usage();
#ifdef TUNED
    const sort_table_config *best = sort_table_lookup(n, NULL);
    const char *method = best->method;
    int digit = best->digit;
#else
    const char *method = argc > 2 ? argv[2] : "";
    int digit = argc > 3 ? atoi(argv[3]) : 0;
#endif
    int radix = !strcmp(method, "radix"), insertion = !strcmp(method, "insertion");
    if (radix ? digit < 1 || digit > WIDEST_DIGIT : !insertion && strcmp(method, "qsort")) return usage();

    uint64_t state = 1;
    for (int i = 0; i < KEYS; i++) keys[i] = (state = state * 6364136223846793005u + 1) >> 32;

    clock_t start = clock();
    for (int first = 0; first < KEYS; first += n) {
        int count = KEYS - first < n ? KEYS - first : n;
        if (radix) radix_sort(keys + first, count, digit);
        else if (insertion) insertion_sort(keys + first, count);
        else qsort(keys + first, count, sizeof *keys, compare);
    }
    double milliseconds = 1e3 * (clock() - start) / CLOCKS_PER_SEC;

    uint32_t checksum = 0;
    for (int i = 0; i < KEYS; i++) checksum = checksum * 31 + keys[i];
    printf(radix ? "%s %d" : "%s", method, digit);
    printf(": sorted in %.3f ms, checksum %u\n", milliseconds, checksum);
}
