// counted: 256
#include "cuda.h"

/* A warp has one frequency, as there are too few to fill a device. A block shares the samples. */
static __global__ void kernel(int n, double spacing, const double *__restrict__ times, const double *__restrict__ signal,
                              double *__restrict__ spectrum) {
    __shared__ double2 tile[256];
    const int k = blockIdx.x * 8 + threadIdx.x / 32;
    double real = 0, imaginary = 0, sine, cosine;
    for (int first = 0; first < n; first += 256) {
        if (first + threadIdx.x < n) tile[threadIdx.x] = double2{times[first + threadIdx.x], signal[first + threadIdx.x]};
        __syncthreads();
        for (int at = threadIdx.x % 32; at < min(256, n - first); at += 32) {
            sincos(k * spacing * tile[at].x, &sine, &cosine);
            real += tile[at].y * cosine, imaginary -= tile[at].y * sine;
        }
        __syncthreads();
    }
    real = warp_sum(real), imaginary = warp_sum(imaginary);
    if (threadIdx.x % 32 == 0 && k < n) spectrum[k] = real * real + imaginary * imaginary;
}

extern "C" void fourier(int n, double spacing, const double *times, const double *signal, double *spectrum) {
    static Buffer<double> when, what, out;
    when.put(times, n), what.put(signal, n), out.room(n);
    kernel<<<blocks(n, 8), 256>>>(n, spacing, when.items, what.items, out.items);
    out.get(spectrum, n);
}
