// sizes: 8 400
/* A ray caster that marches towards a ring above a floor, and shades by the slope of the distance. */
#include <math.h>

#include "bench.h"

typedef struct {
    float x, y, z;
} Point;

static float length(float a, float b) { return sqrtf(a * a + b * b); }

static float to_scene(Point p) {
    const float ring = length(length(p.x, p.z - 4) - 1.2f, p.y + 0.3f) - 0.4f;
    return fminf(ring, p.y + 1);
}

static Point along(Point direction, float t) { return (Point){direction.x * t, 0.8f + direction.y * t, direction.z * t}; }

static int march(Point direction, int steps, Point *hit) {
    float t = 0;
    for (int step = 0; step < steps && t < 20; step++) {
        *hit = along(direction, t);
        const float gap = to_scene(*hit);
        if (gap < 1e-3f) return 1;
        t += gap;
    }
    return 0;
}

MEASURED void caster(int n, int steps, unsigned char *image) {
    // [
    #pragma omp parallel for schedule(dynamic)
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {
            const float u = (float)x / n - 0.5f, v = 0.2f - (float)y / n, size = sqrtf(u * u + v * v + 1);
            Point hit;
            float shade = 0.1f;
            if (march((Point){u / size, v / size, 1 / size}, steps, &hit))
                shade = 0.5f + 40 * (to_scene((Point){hit.x, hit.y + 0.01f, hit.z}) - to_scene(hit));
            image[y * n + x] = (unsigned char)(255 * shade);
        }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1);
    unsigned char *image = zeroed(n * n, 1);
    TIME(argument(argc, argv, 2), caster(n, 128, image));
    show(image, n * n);
}
