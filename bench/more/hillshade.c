// sizes: 12 1000
// tolerance: 1e-5
/* Slope and illumination of a terrain model with gaps in its data, by Horn's method. */
#include <math.h>

#include "bench.h"

#define MISSING -9999.0f

MEASURED void hillshade(int rows, int columns, float spacing, float zenith, float azimuth, float height[rows][columns],
                        float slope[rows][columns], float shade[rows][columns]) {
    // [
    #pragma omp parallel for
    for (int i = 1; i < rows - 1; i++) {
        for (int j = 1; j < columns - 1; j++) {
            int is_complete = 1;
            for (int row = i - 1; row <= i + 1; row++)
                for (int column = j - 1; column <= j + 1; column++)
                    if (height[row][column] == MISSING) is_complete = 0;
            if (!is_complete) {
                slope[i][j] = shade[i][j] = MISSING;
                continue;
            }
            float east = height[i - 1][j + 1] + 2 * height[i][j + 1] + height[i + 1][j + 1];
            float west = height[i - 1][j - 1] + 2 * height[i][j - 1] + height[i + 1][j - 1];
            float north = height[i - 1][j - 1] + 2 * height[i - 1][j] + height[i - 1][j + 1];
            float south = height[i + 1][j - 1] + 2 * height[i + 1][j] + height[i + 1][j + 1];
            float rise_x = (east - west) / (8 * spacing), rise_y = (south - north) / (8 * spacing);
            float tilt = atanf(hypotf(rise_x, rise_y)), aspect = atan2f(rise_y, -rise_x);
            float light = cosf(zenith) * cosf(tilt) + sinf(zenith) * sinf(tilt) * cosf(azimuth - aspect);
            slope[i][j] = tilt * 180 / M_PI;
            shade[i][j] = light > 0 ? 255 * light : 0;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    float (*height)[n] = zeroed(n, sizeof *height), (*slope)[n] = zeroed(n, sizeof *slope), (*shade)[n] = zeroed(n, sizeof *shade);
    double slopes = 0, shades = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            height[i][j] = next_random() % 400 ? 800 + 300 * sin(0.03 * i) * cos(0.02 * j) + next_random() % 80 / 10.0 : MISSING;
    TIME(argument(argc, argv, 2), hillshade(n, n, 30, 0.785f, 2.356f, height, slope, shade));
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            if (slope[i][j] == MISSING) continue;
            slopes += slope[i][j];
            shades += shade[i][j];
        }
    }
    printf("%.9g %.9g\n", slopes, shades);
}
