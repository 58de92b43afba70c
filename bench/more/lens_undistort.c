// sizes: 16 2400
/* Removes a lens's radial distortion from a colour photograph, resampling it bilinearly. */
#include <math.h>
#include <stdint.h>

#include "bench.h"

typedef struct {
    int width, height;
    uint8_t *pixels; /* Red, green and blue in turn. */
} Image;

typedef struct {
    float focal_length, centre_x, centre_y, quadratic, quartic;
} Lens;

MEASURED void undistort(const Image *source, Lens lens, Image *target) {
    // [
    #pragma omp parallel for
    for (int row = 0; row < target->height; row++) {
        for (int column = 0; column < target->width; column++) {
            float x = (column - lens.centre_x) / lens.focal_length, y = (row - lens.centre_y) / lens.focal_length;
            float radius_squared = x * x + y * y;
            float stretch = lens.focal_length * (1 + radius_squared * (lens.quadratic + radius_squared * lens.quartic));
            float from_x = lens.centre_x + x * stretch, from_y = lens.centre_y + y * stretch;
            int whole_x = (int)floorf(from_x), whole_y = (int)floorf(from_y);
            uint8_t *pixel = &target->pixels[3 * (row * target->width + column)];
            if (whole_x < 0 || whole_y < 0 || whole_x >= source->width - 1 || whole_y >= source->height - 1) {
                pixel[0] = pixel[1] = pixel[2] = 0;
                continue;
            }
            const uint8_t *upper = &source->pixels[3 * (whole_y * source->width + whole_x)], *lower = upper + 3 * source->width;
            for (int colour = 0; colour < 3; colour++) {
                float top = upper[colour] + (from_x - whole_x) * (upper[colour + 3] - upper[colour]);
                float bottom = lower[colour] + (from_x - whole_x) * (lower[colour + 3] - lower[colour]);
                pixel[colour] = (uint8_t)(top + (from_y - whole_y) * (bottom - top) + 0.5f);
            }
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int width = argument(argc, argv, 1), height = (2 * width + 2) / 3, bytes = 3 * width * height;
    Image photograph = {width, height, zeroed(bytes, 1)}, corrected = {width, height, zeroed(bytes, 1)};
    const Lens lens = {0.9f * width, 0.51f * width, 0.49f * height, 0.12f, -0.03f};
    for (int at = 0; at < bytes; at++) photograph.pixels[at] = next_random() % 256;
    TIME(argument(argc, argv, 2), undistort(&photograph, lens, &corrected));
    show(corrected.pixels, bytes);
}
