// sizes: 24 260
/* Depth from a stereo pair: for each pixel, the shift with the least sum of absolute differences over a block. */
#include <limits.h>

#include "bench.h"

MEASURED void match_blocks(int width, int height, int radius, int shifts, const unsigned char *left_image,
                           const unsigned char *right_image, unsigned char *disparity) {
    int x, y, shift, row, column;
    // [
    #pragma omp parallel for private(x, shift, row, column)
    for (y = radius; y < height - radius; y++) {
        for (x = radius; x < width - radius; x++) {
            int least = INT_MAX, best = 0;
            for (shift = 0; shift < shifts && x - shift >= radius; shift++) {
                int cost = 0;
                for (row = y - radius; row <= y + radius; row++)
                    for (column = x - radius; column <= x + radius; column++)
                        cost += abs(left_image[row * width + column] - right_image[row * width + column - shift]);
                if (cost < least) {
                    least = cost;
                    best = shift;
                }
            }
            disparity[y * width + x] = best;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int width = argument(argc, argv, 1), height = (3 * width + 3) / 4, pixels = width * height;
    unsigned char *left_image = zeroed(pixels, 1), *right_image = zeroed(pixels, 1), *disparity = zeroed(pixels, 1);
    for (int i = 0; i < pixels; i++) right_image[i] = next_random() % 240;
    for (int i = 0; i < pixels; i++) {
        int shift = (3 + i % width / 20 + i / width / 15) % 24;
        left_image[i] = right_image[i % width >= shift ? i - shift : i] + next_random() % 16;
    }
    TIME(argument(argc, argv, 2), match_blocks(width, height, 3, 24, left_image, right_image, disparity));
    show(disparity, pixels);
}
