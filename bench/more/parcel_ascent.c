// sizes: 4 150
// tolerance: 1e-6
/* Lifts a parcel of surface air through each column of a weather model, giving its cloud base and convective energy. */
#include <math.h>

#include "bench.h"

static const double gravity = 9.81, gas_constant = 287.04, vapour_constant = 461.5, heat_capacity = 1005, latent_heat = 2.5e6;

static double saturation_ratio(double kelvin, double pascals) {
    double vapour_pressure = 611.2 * exp(17.67 * (kelvin - 273.15) / (kelvin - 29.65));
    return 0.622 * vapour_pressure / (pascals - vapour_pressure);
}

MEASURED void lift_parcels(int rows, int columns, int levels, const float *pressure, const float *temperature, const float *humidity,
                           float *cloud_base, float *energy) {
    const int plane = rows * columns;
    // [
    #pragma omp parallel for collapse(2)
    for (int j = 0; j < rows; j++) {
        for (int i = 0; i < columns; i++) {
            int surface = j * columns + i;
            double parcel = temperature[surface], vapour = humidity[surface], height = 0, work = 0;
            cloud_base[surface] = -1;
            for (int level = 1; level < levels; level++) {
                int here = level * plane + surface;
                double expansion = (double)pressure[here - plane] / pressure[here];
                double thickness = gas_constant * temperature[here] / gravity * log(expansion);
                height += thickness;
                parcel /= pow(expansion, gas_constant / heat_capacity);
                if (vapour > saturation_ratio(parcel, pressure[here])) {
                    if (cloud_base[surface] < 0) cloud_base[surface] = height;
                    for (int pass = 0; pass < 2; pass++) {
                        double saturated = saturation_ratio(parcel, pressure[here]);
                        double feedback = latent_heat * latent_heat * saturated / (heat_capacity * vapour_constant * parcel * parcel);
                        double condensed = (vapour - saturated) / (1 + feedback);
                        vapour -= condensed;
                        parcel += latent_heat / heat_capacity * condensed;
                    }
                }
                if (parcel > temperature[here]) work += gravity * (parcel - temperature[here]) / temperature[here] * thickness;
            }
            energy[surface] = work;
        }
    }
    // ]
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1), levels = 32, plane = n * n;
    float *pressure = random_floats(levels * plane), *temperature = random_floats(levels * plane), *humidity = random_floats(plane);
    float *cloud_base = zeroed(plane, sizeof *cloud_base), *energy = zeroed(plane, sizeof *energy);
    double bases = 0, energies = 0;
    for (int at = 0; at < levels * plane; at++) {
        pressure[at] = 100000 - 2600 * (at / plane) + 200 * pressure[at];
        temperature[at] = 298 * pow(pressure[at] / 100000, 0.19) + 3 * temperature[at];
    }
    for (int at = 0; at < plane; at++) humidity[at] = 0.006f + 0.012f * humidity[at];
    TIME(argument(argc, argv, 2), lift_parcels(n, n, levels, pressure, temperature, humidity, cloud_base, energy));
    for (int at = 0; at < plane; at++) {
        bases += cloud_base[at];
        energies += energy[at];
    }
    printf("%.9g %.9g\n", bases, energies);
}
