// sizes: 5 6000
// tolerance: 1e-7
/* A year of daily snow, soil moisture and river runoff in each cell of a land grid, by a conceptual bucket model. */
#include <math.h>

#include "bench.h"

#define DAYS 365

typedef struct {
    double melt_rate, capacity, shape, recession;
} Soil;

MEASURED void water_balance(int cells, const Soil *soils, const unsigned char *soil_type, const float *rain, const float *celsius,
                            double *snow, double *moisture, double *groundwater, float *runoff) {
    // [
    for (int day = 0; day < DAYS; day++) {
        const double daylight = 1 - 0.4 * cos(2 * M_PI * (day + 10) / DAYS);
        #pragma omp parallel for
        for (int cell = 0; cell < cells; cell++) {
            const Soil *soil = &soils[soil_type[cell]];
            double warmth = celsius[day * cells + cell], water = rain[day * cells + cell];
            if (warmth <= 0) {
                snow[cell] += water;
            } else {
                double melt = fmin(snow[cell], soil->melt_rate * warmth);
                double wetness = fmin(moisture[cell] / soil->capacity, 1);
                double recharge = (water + melt) * pow(wetness, soil->shape);
                double evaporation = 0.15 * warmth * daylight * wetness;
                snow[cell] -= melt;
                moisture[cell] += water + melt - recharge - evaporation;
                groundwater[cell] += recharge;
            }
            double outflow = soil->recession * groundwater[cell];
            groundwater[cell] -= outflow;
            runoff[day * cells + cell] = outflow;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int cells = argument(argc, argv, 1);
    const Soil soils[3] = {{3.0, 120, 1.5, 0.10}, {2.5, 220, 2.2, 0.05}, {2.0, 300, 3.1, 0.02}};
    unsigned char *soil_type = zeroed(cells, sizeof *soil_type);
    float *rain = random_floats(DAYS * cells), *celsius = random_floats(DAYS * cells), *runoff = zeroed(DAYS * cells, sizeof *runoff);
    double *snow = random_doubles(cells), *moisture = random_doubles(cells), *groundwater = random_doubles(cells);
    double discharged = 0, stored = 0;
    for (int cell = 0; cell < cells; cell++) {
        soil_type[cell] = next_random() % 3;
        moisture[cell] = 50 + 50 * moisture[cell];
    }
    for (int day = 0; day < DAYS; day++) {
        const double season = 4 - 12 * cos(2 * M_PI * day / DAYS);
        for (int at = day * cells; at < (day + 1) * cells; at++) {
            rain[at] = rain[at] > 0.6f ? 35 * (rain[at] - 0.6f) : 0;
            celsius[at] = season + 8 * celsius[at];
        }
    }
    TIME(argument(argc, argv, 2), water_balance(cells, soils, soil_type, rain, celsius, snow, moisture, groundwater, runoff));
    for (int at = 0; at < DAYS * cells; at++) discharged += runoff[at];
    for (int cell = 0; cell < cells; cell++) stored += snow[cell] + moisture[cell] + groundwater[cell];
    printf("%.9g %.9g\n", discharged, stored);
}
