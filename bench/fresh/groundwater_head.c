// sizes: 3 64
// tolerance: 1e-7
/* One implicit step of groundwater flow to wells in a layered aquifer, by conjugate gradients with a diagonal preconditioner. */
#include <math.h>
#include "bench.h"

/* The conductances are those to the next cell in each direction. */
struct aquifer {
    int nx, ny, nz;
    double *east, *north, *down, *diagonal, *source;
};

#define CELL(i, j, k) (((k) * ny + (j)) * nx + (i))

MEASURED int solve(const struct aquifer *model, int max_iterations, double accuracy, double *head, double *residual,
                   double *direction, double *product) {
    const int nx = model->nx, ny = model->ny, nz = model->nz, cells = nx * ny * nz;
    double rho = 0;
    for (int c = 0; c < cells; c++) {
        head[c] = 0;
        residual[c] = model->source[c];
        direction[c] = residual[c] / model->diagonal[c];
        rho += residual[c] * direction[c];
    }
    const double target = accuracy * accuracy * rho;
    int iteration;
    // [
    for (iteration = 0; iteration < max_iterations && rho > target; iteration++) {
        double curvature = 0;
        #pragma omp parallel for collapse(2) reduction(+ : curvature)
        for (int k = 0; k < nz; k++) {
            for (int j = 0; j < ny; j++) {
                for (int i = 0; i < nx; i++) {
                    int c = CELL(i, j, k);
                    double flow = model->diagonal[c] * direction[c];
                    if (i > 0) flow -= model->east[c - 1] * direction[c - 1];
                    if (i < nx - 1) flow -= model->east[c] * direction[c + 1];
                    if (j > 0) flow -= model->north[c - nx] * direction[c - nx];
                    if (j < ny - 1) flow -= model->north[c] * direction[c + nx];
                    if (k > 0) flow -= model->down[c - nx * ny] * direction[c - nx * ny];
                    if (k < nz - 1) flow -= model->down[c] * direction[c + nx * ny];
                    product[c] = flow;
                    curvature += flow * direction[c];
                }
            }
        }
        double alpha = rho / curvature, next_rho = 0;
        #pragma omp parallel for reduction(+ : next_rho)
        for (int c = 0; c < cells; c++) {
            head[c] += alpha * direction[c];
            residual[c] -= alpha * product[c];
            next_rho += residual[c] * residual[c] / model->diagonal[c];
        }
        double beta = next_rho / rho;
        #pragma omp parallel for
        for (int c = 0; c < cells; c++) direction[c] = residual[c] / model->diagonal[c] + beta * direction[c];
        rho = next_rho;
    }
    // ]
    return iteration;
}

static double connect_cells(struct aquifer *model, const double *conductivity, int from, int to, double shape) {
    double conductance = shape * 2 * conductivity[from] * conductivity[to] / (conductivity[from] + conductivity[to]);
    model->diagonal[from] += conductance;
    model->diagonal[to] += conductance;
    return conductance;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), nx = 2 * n, ny = 2 * n, nz = 1 + n / 4, cells = nx * ny * nz;
    struct aquifer model = {nx, ny, nz, zeroed(cells, sizeof(double)), zeroed(cells, sizeof(double)),
                            zeroed(cells, sizeof(double)), zeroed(cells, sizeof(double)), zeroed(cells, sizeof(double))};
    double *conductivity = random_doubles(cells);
    for (int c = 0; c < cells; c++) conductivity[c] = (0.2 + conductivity[c]) * (c / (nx * ny) % 3 == 2 ? 0.1 : 1);
    for (int k = 0; k < nz; k++) {
        for (int j = 0; j < ny; j++) {
            for (int i = 0; i < nx; i++) {
                int c = CELL(i, j, k);
                model.diagonal[c] += 0.05;
                if (i < nx - 1) model.east[c] = connect_cells(&model, conductivity, c, c + 1, 1);
                if (j < ny - 1) model.north[c] = connect_cells(&model, conductivity, c, c + nx, 1);
                if (k < nz - 1) model.down[c] = connect_cells(&model, conductivity, c, c + nx * ny, 0.3);
                if (k == 0) model.source[c] = 0.001;
            }
        }
    }
    for (int well = 0; well < n; well++) model.source[next_random() % cells] -= 2;
    double *head = zeroed(cells, sizeof(double)), *residual = zeroed(cells, sizeof(double));
    double *direction = zeroed(cells, sizeof(double)), *product = zeroed(cells, sizeof(double));
    int iterations = 0;
    TIME(argument(argc, argv, 2), iterations = solve(&model, 200, 1e-4, head, residual, direction, product));
    double sum = 0, squares = 0, lowest = 0;
    for (int c = 0; c < cells; c++) {
        sum += head[c];
        squares += head[c] * head[c];
        lowest = fmin(lowest, head[c]);
    }
    printf("%d %.12g %.12g %.12g\n", iterations, sum, squares, lowest);
}
