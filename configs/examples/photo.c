/* A camera's pipeline on a generated picture: denoise, sharpen, equalise, then compress as JPEG does.
   It computes in integers, so every correct build prints the same size and checksum. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int width, height;
    uint8_t *pixels;
} Image;

static Image new_image(int width, int height) {
    Image image = {width, height, calloc((size_t)width * height, 1)};
    if (!image.pixels) exit(1);
    return image;
}

static uint8_t clamp(int value) { return value < 0 ? 0 : value > 255 ? 255 : value; }

/* Rings and tiles, with sensor noise and some dead pixels. */
static void expose(Image image, uint32_t seed) {
    for (int y = 0; y < image.height; y++)
        for (int x = 0; x < image.width; x++) {
            int dx = x - image.width / 2, dy = y - image.height / 3;
            int scene = 60 + abs(((dx * dx + dy * dy) >> 9 & 127) - 64) + ((x >> 6 ^ y >> 6) & 1) * 40;
            seed = seed * 1664525u + 1013904223u;
            image.pixels[y * image.width + x] = seed >> 24 == 0 ? 255 : clamp(scene + (int)(seed >> 28) - 8);
        }
}

static uint8_t least(uint8_t a, uint8_t b) { return a < b ? a : b; }
static uint8_t most(uint8_t a, uint8_t b) { return a > b ? a : b; }
static uint8_t middle(uint8_t a, uint8_t b, uint8_t c) { return most(least(a, b), least(most(a, b), c)); }

/* The median of each 3 x 3 block, from the least, middle and greatest of its rows. */
static void denoise(Image from, Image to) {
    for (int y = 1; y < from.height - 1; y++)
        for (int x = 1; x < from.width - 1; x++) {
            uint8_t low = 0, high = 255, middles[3];
            for (int row = 0; row < 3; row++) {
                const uint8_t *p = from.pixels + (y + row - 1) * from.width + x;
                low = most(low, least(least(p[-1], p[0]), p[1]));
                high = least(high, most(most(p[-1], p[0]), p[1]));
                middles[row] = middle(p[-1], p[0], p[1]);
            }
            to.pixels[y * to.width + x] = middle(low, middle(middles[0], middles[1], middles[2]), high);
        }
}

/* An unsharp mask: each pixel moves away from a 5 x 5 Gaussian blur. */
static void sharpen(Image from, Image to) {
    static const int weights[5] = {1, 4, 6, 4, 1};
    for (int y = 2; y < from.height - 2; y++)
        for (int x = 2; x < from.width - 2; x++) {
            int blur = 0;
            for (int i = 0; i < 5; i++)
                for (int j = 0; j < 5; j++)
                    blur += weights[i] * weights[j] * from.pixels[(y + i - 2) * from.width + x + j - 2];
            to.pixels[y * to.width + x] = clamp(2 * from.pixels[y * from.width + x] - blur / 256);
        }
}

static void equalise(Image image) {
    long count = (long)image.width * image.height, histogram[256] = {0}, below = 0;
    uint8_t level[256];
    for (long i = 0; i < count; i++) histogram[image.pixels[i]]++;
    for (int value = 0; value < 256; value++) level[value] = (below += histogram[value]) * 255 / count;
    for (long i = 0; i < count; i++) image.pixels[i] = level[image.pixels[i]];
}

/* cos((2 x + 1) u pi / 16) / 2, in units of 1/128. */
static int basis(int u, int x) {
    static const int cosines[9] = {64, 63, 59, 53, 45, 36, 24, 12, 0};
    int angle = (2 * x + 1) * u % 32;
    if (u == 0) return 45;
    if (angle > 16) angle = 32 - angle;
    return angle > 8 ? -cosines[16 - angle] : cosines[angle];
}

/* One pass of the 8 x 8 cosine transform, which also transposes. */
static void transform(int table[8][8], int from[8][8], int to[8][8]) {
    for (int row = 0; row < 8; row++)
        for (int u = 0; u < 8; u++) {
            int sum = 0;
            for (int x = 0; x < 8; x++) sum += table[u][x] * from[row][x];
            to[u][row] = sum / 128;
        }
}

typedef struct {
    uint64_t pending, bytes;
    int bits;
    uint32_t checksum;
} Stream;

/* An exponential Golomb code. The bytes are not kept, only their FNV-1a hash. */
static void put(Stream *stream, unsigned value) {
    int length = 1;
    for (unsigned rest = ++value; rest > 1; rest >>= 1) length += 2;
    stream->pending = stream->pending << length | value;
    for (stream->bits += length; stream->bits >= 8; stream->bytes++)
        stream->checksum = (stream->checksum ^ (uint8_t)(stream->pending >> (stream->bits -= 8))) * 16777619u;
}

static void compress(Image image, Stream *stream) {
    int table[8][8], block[8][8], half[8][8];
    for (int i = 0; i < 64; i++) table[i / 8][i % 8] = basis(i / 8, i % 8);
    for (int top = 0; top + 8 <= image.height; top += 8)
        for (int left = 0; left + 8 <= image.width; left += 8) {
            for (int y = 0; y < 8; y++)
                for (int x = 0; x < 8; x++) block[y][x] = image.pixels[(top + y) * image.width + left + x] - 128;
            transform(table, block, half);
            transform(table, half, block);
            unsigned zeros = 0;
            for (int i = 0; i < 64; i++) {
                int value = block[i / 8][i % 8] / (16 + 6 * (i / 8 + i % 8));
                if (value == 0) {
                    zeros++;
                    continue;
                }
                put(stream, zeros);
                put(stream, value > 0 ? 2 * value - 1 : -2 * value);
                zeros = 0;
            }
            put(stream, zeros);
        }
}

int main(int count, char **arguments) {
    int width = count > 1 ? atoi(arguments[1]) : 1920;
    if (width < 16 || width > 16384) return fprintf(stderr, "usage: photo WIDTH, from 16 to 16384\n"), 2;
    Image picture = new_image(width, width * 9 / 16), spare = new_image(picture.width, picture.height);
    Stream stream = {.checksum = 2166136261u};
    expose(picture, 1);
    denoise(picture, spare);
    sharpen(spare, picture);
    equalise(picture);
    compress(picture, &stream);
    printf("compressed to %llu bytes, checksum %08x\n", (unsigned long long)stream.bytes, stream.checksum);
    return 0;
}
