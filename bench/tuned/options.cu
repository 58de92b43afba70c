// counted: 16384
#include "cuda.h"

static __global__ void kernel(int n, double rate, double volatility, const double *__restrict__ spot, const double *__restrict__ strike,
                              const double *__restrict__ years, double *__restrict__ call, double *__restrict__ put) {
    const int i = blockIdx.x * 128 + threadIdx.x;
    if (i >= n) return;
    const double spread = volatility * sqrt(years[i]), discounted = strike[i] * exp(-rate * years[i]);
    const double d1 = (log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread;
    const double price = spot[i] * normcdf(d1) - discounted * normcdf(d1 - spread);
    call[i] = price, put[i] = price + discounted - spot[i];
}

extern "C" void options(int n, double rate, double volatility, const double *spot, const double *strike, const double *years,
                        double *call, double *put) {
    static Buffer<double> spots, strikes, terms, calls, puts;
    spots.put(spot, n), strikes.put(strike, n), terms.put(years, n), calls.room(n), puts.room(n);
    kernel<<<blocks(n, 128), 128>>>(n, rate, volatility, spots.items, strikes.items, terms.items, calls.items, puts.items);
    calls.get(call, n), puts.get(put, n);
}
