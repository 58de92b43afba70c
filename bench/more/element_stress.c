// sizes: 3 70
// tolerance: 1e-7
/* The von Mises stress in each tetrahedron of a linear elastic mesh, from the displacements of its nodes, and the peak stress. */
#include <math.h>

#include "bench.h"

typedef struct {
    double x, y, z;
} Vector;

typedef struct {
    int nodes[4], material;
} Element;

static Vector subtract(Vector a, Vector b) {
    return (Vector){a.x - b.x, a.y - b.y, a.z - b.z};
}

static Vector cross(Vector a, Vector b) {
    return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static double square(double value) {
    return value * value;
}

MEASURED double recover_stress(int count, const Element *elements, const Vector *position, const Vector *displacement,
                               const double *shear_modulus, double *stress) {
    double peak = 0;
    // [
    #pragma omp parallel for reduction(max : peak)
    for (int e = 0; e < count; e++) {
        const int *nodes = elements[e].nodes;
        Vector edge[3];
        for (int k = 0; k < 3; k++) edge[k] = subtract(position[nodes[k + 1]], position[nodes[0]]);
        Vector normal[3] = {cross(edge[1], edge[2]), cross(edge[2], edge[0]), cross(edge[0], edge[1])};
        double determinant = edge[0].x * normal[0].x + edge[0].y * normal[0].y + edge[0].z * normal[0].z;
        double xx = 0, yy = 0, zz = 0, xy = 0, yz = 0, zx = 0;
        for (int k = 0; k < 3; k++) {
            Vector moved = subtract(displacement[nodes[k + 1]], displacement[nodes[0]]);
            xx += moved.x * normal[k].x;
            yy += moved.y * normal[k].y;
            zz += moved.z * normal[k].z;
            xy += moved.x * normal[k].y + moved.y * normal[k].x;
            yz += moved.y * normal[k].z + moved.z * normal[k].y;
            zx += moved.z * normal[k].x + moved.x * normal[k].z;
        }
        double distortion = 2 * (square(xx - yy) + square(yy - zz) + square(zz - xx)) + 3 * (xy * xy + yz * yz + zx * zx);
        stress[e] = shear_modulus[elements[e].material] * sqrt(distortion) / fabs(determinant);
        if (stress[e] > peak) peak = stress[e];
    }
    // ]
    return peak;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), side = n + 1, nodes = side * side * side, stride[3] = {1, side, side * side};
    const double shear_modulus[3] = {79e3, 26e3, 44e3};
    Vector *position = zeroed(nodes, sizeof *position), *displacement = zeroed(nodes, sizeof *displacement);
    Element *elements = zeroed(6 * n * n * n, sizeof *elements);
    double *u = random_doubles(3 * nodes), *stress = zeroed(6 * n * n * n, sizeof *stress), peak = 0, total = 0;
    int count = 0;
    for (int i = 0; i < nodes; i++) {
        int x = i % side, y = i / side % side, z = i / side / side;
        position[i] = (Vector){x + 0.2 * u[3 * i], y + 0.2 * u[3 * i + 1], z + 0.2 * u[3 * i + 2]};
        displacement[i] = (Vector){1e-3 * y * z / n, 1e-4 * u[3 * i], -1e-3 * x * x / n};
        if (x == n || y == n || z == n) continue;
        /* Each cube is cut into six tetrahedra around its diagonal. */
        for (int a = 0; a < 3; a++)
            for (int b = 0; b < 3; b++)
                if (a != b)
                    elements[count++] = (Element){{i, i + stride[a], i + stride[a] + stride[b], i + 1 + side + side * side}, 3 * z / n};
    }
    TIME(argument(argc, argv, 2), peak = recover_stress(count, elements, position, displacement, shear_modulus, stress));
    for (int e = 0; e < count; e++) total += stress[e];
    printf("%.9g %.9g\n", peak, total);
}
