/* Times one tile, given by -DTILE_ROWS and -DTILE_COLUMNS, on the shape `trial M N K`. */
#include <stdio.h>

#include "kernel.h"

DEFINE_MULTIPLY(multiply, TILE_ROWS, TILE_COLUMNS)

int main(int argc, char **argv) {
    double checksum;
    if (argc != 4) return 2;
    const double speed = measure(multiply, atol(argv[1]), atol(argv[2]), atol(argv[3]), &checksum);
    printf("checksum: %.0f\nGFLOP/s: %.4g\n", checksum, speed);
    return 0;
}
