// sizes: 24 400
/* Backprojection of a parallel-beam sinogram, as in computed tomography. */
#include <math.h>

#include "bench.h"

MEASURED void backproject(int n, int angles, const float *cosines, const float *sines, const float *sinogram, float *image) {
    // [
    #pragma omp parallel for
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {
            float x = column - n / 2.0f, y = row - n / 2.0f, sum = 0;
            for (int a = 0; a < angles; a++) {
                float t = x * cosines[a] + y * sines[a] + n / 2.0f;
                int bin = (int)floorf(t);
                if (bin < 0 || bin >= n - 1) continue;
                float w = t - bin;
                sum += (1 - w) * sinogram[a * n + bin] + w * sinogram[a * n + bin + 1];
            }
            image[row * n + column] = sum / angles;
        }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), angles = 180;
    float cosines[180], sines[180], *sinogram = random_floats(angles * n), *image = zeroed(n * n, sizeof *image);
    for (int a = 0; a < angles; a++) {
        cosines[a] = cos(a * M_PI / angles);
        sines[a] = sin(a * M_PI / angles);
    }
    TIME(argument(argc, argv, 2), backproject(n, angles, cosines, sines, sinogram, image));
    show(image, n * n * sizeof *image);
}
