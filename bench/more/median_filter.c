// sizes: 12 480
/* Removes hot pixels from a 16-bit detector image with a five by five median filter. */
#include <stdint.h>

#include "bench.h"

static int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

static void insertion_sort(uint16_t *values, int count) {
    for (int i = 1; i < count; i++) {
        uint16_t value = values[i];
        int j = i;
        while (j > 0 && values[j - 1] > value) {
            values[j] = values[j - 1];
            j--;
        }
        values[j] = value;
    }
}

MEASURED void median_filter(int width, int height, const uint16_t *image, uint16_t *filtered) {
    // [
    #pragma omp parallel for
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            uint16_t window[25];
            int count = 0;
            for (int row = y - 2; row <= y + 2; row++)
                for (int column = x - 2; column <= x + 2; column++)
                    window[count++] = image[clamp(row, 0, height - 1) * width + clamp(column, 0, width - 1)];
            insertion_sort(window, count);
            filtered[y * width + x] = window[count / 2];
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int width = argument(argc, argv, 1), height = (3 * width + 3) / 4, pixels = width * height;
    uint16_t *image = zeroed(pixels, sizeof *image), *filtered = zeroed(pixels, sizeof *filtered);
    for (int i = 0; i < pixels; i++) image[i] = next_random() % 100 ? 1000 + 4 * (i % width) + next_random() % 200 : 65535;
    TIME(argument(argc, argv, 2), median_filter(width, height, image, filtered));
    show(filtered, pixels * sizeof *filtered);
}
