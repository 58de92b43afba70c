/* A stand-in for CUDA's header, with which g++ runs a .cu file on the host. For tests only.
 *
 * A launch `kernel<<<grid, block>>>(...)` must first be rewritten to
 * `cuda_host::cuda_launch(kernel, grid, block)(...)`. cuda_host.cpp does the rest. */
#ifndef TESTKIT_CUDA_RUNTIME_H
#define TESTKIT_CUDA_RUNTIME_H

#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <utility>

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
/* One block runs at a time. */
#define __shared__ static

/* A GPU has its own sincos, whatever the program defines under that name. The volatile keeps g++ from calling that one. */
inline void cuda_sincos(volatile double angle, double *sine, double *cosine) { *sine = sin(angle), *cosine = cos(angle); }
#define sincos cuda_sincos

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned __shfl_down_sync(unsigned mask, unsigned value, unsigned distance);

enum cudaError_t {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorInsufficientDriver = 35,
    cudaErrorDevicesUnavailable = 46,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorNotReady = 600,
    cudaErrorNotSupported = 801,
    cudaErrorUnknown = 999
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2, cudaMemcpyDeviceToDevice = 3 };
struct cudaDeviceProp {
    char name[256];
};
struct cudaFuncAttributes {
    int maxThreadsPerBlock;
};
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount = 16, cudaDevAttrKernelExecTimeout = 17 };
typedef struct CUstream_st *cudaStream_t;
typedef unsigned long long *cudaMemPool_t;
enum { cudaHostRegisterPortable = 1, cudaMemPoolAttrReleaseThreshold = 4 };

extern "C" {
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaMemGetInfo(size_t *available, size_t *total);
cudaError_t cudaMalloc(void **buffer, size_t size);
cudaError_t cudaMallocAsync(void **buffer, size_t size, cudaStream_t stream);
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device);
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, int attribute, void *value);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int attribute, void *value);
cudaError_t cudaHostRegister(void *pages, size_t size, unsigned flags);
cudaError_t cudaHostUnregister(void *pages);
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaFree(void *buffer);
cudaError_t cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind);
cudaError_t cudaMemcpy2D(void *target, size_t target_pitch, const void *source, size_t source_pitch, size_t width,
                         size_t height, cudaMemcpyKind kind);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaGetLastError();
const char *cudaGetErrorString(cudaError_t error);
}

namespace cuda_host {

void run_grid(dim3 grid, dim3 block, void (*thread)(void *), void *closure);
void check_bound(unsigned threads, unsigned blocks = 1);

/* What an `extern __shared__` array is rewritten to. */
inline void *&dynamic_shared() {
    static thread_local void *memory;
    return memory;
}

template <class... Parameters> struct Launch {
    void (*kernel)(Parameters...);
    dim3 grid, block;
    size_t shared_bytes;

    void operator()(Parameters... arguments) const {
        auto thread = [&] { kernel(arguments...); };
        dynamic_shared() = malloc(shared_bytes);
        run_grid(grid, block, [](void *closure) { (*static_cast<decltype(thread) *>(closure))(); }, &thread);
        free(dynamic_shared());
    }
};

template <class... Parameters>
Launch<Parameters...> cuda_launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes = 0) {
    return {kernel, grid, block, shared_bytes};
}

template <class... Parameters, size_t... at>
void launch_with(Launch<Parameters...> launch, void **values, std::index_sequence<at...>) {
    launch(*static_cast<Parameters *>(values[at])...);
}

template <class... Parameters> void launch_with(Launch<Parameters...> launch, void **values) {
    launch_with(launch, values, std::index_sequence_for<Parameters...>());
}

template <class To, class From> To bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

} // namespace cuda_host

/* Its error is left to cudaGetLastError. */
template <class Kernel> void cudaLaunchKernel(Kernel *kernel, dim3 grid, dim3 block, void **values, size_t shared_bytes, cudaStream_t) {
    cuda_host::launch_with(cuda_host::cuda_launch(kernel, grid, block, shared_bytes), values);
}

/* Threads take turns, so plain updates are atomic. The overloads are those that CUDA has. */
#define CUDA_HOST_ATOMIC(name, T, next) \
    inline T name(T *address, T value) { const T old = *address; *address = next; return old; }
#define CUDA_HOST_INTEGER(T)                                                            \
    CUDA_HOST_ATOMIC(atomicMin, T, value < old ? value : old)                           \
    CUDA_HOST_ATOMIC(atomicMax, T, value > old ? value : old)                           \
    CUDA_HOST_ATOMIC(atomicAnd, T, old & value)                                         \
    CUDA_HOST_ATOMIC(atomicOr, T, old | value)                                          \
    CUDA_HOST_ATOMIC(atomicXor, T, old ^ value)                                         \
    inline T min(T a, T b) { return a < b ? a : b; }                                    \
    inline T max(T a, T b) { return a > b ? a : b; }
#define CUDA_HOST_WORD(T)                                                               \
    CUDA_HOST_ATOMIC(atomicAdd, T, (T)((unsigned long long)old + value))                \
    CUDA_HOST_ATOMIC(atomicExch, T, value)                                              \
    inline T atomicCAS(T *address, T expected, T value) {                               \
        return atomicExch(address, *address == expected ? value : *address);            \
    }
CUDA_HOST_INTEGER(int)
CUDA_HOST_INTEGER(unsigned)
CUDA_HOST_INTEGER(long long)
CUDA_HOST_INTEGER(unsigned long long)
CUDA_HOST_WORD(int)
CUDA_HOST_WORD(unsigned)
CUDA_HOST_WORD(unsigned long long)
CUDA_HOST_ATOMIC(atomicSub, int, (int)((unsigned)old - value))
CUDA_HOST_ATOMIC(atomicSub, unsigned, old - value)
inline float cuda_host_flushed(float x) { return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x; }
CUDA_HOST_ATOMIC(atomicAdd, float, cuda_host_flushed(cuda_host_flushed(old) + cuda_host_flushed(value)))
CUDA_HOST_ATOMIC(atomicAdd, double, old + value)
CUDA_HOST_ATOMIC(atomicExch, float, value)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline int __float_as_int(float x) { return cuda_host::bits<int>(x); }
inline unsigned __float_as_uint(float x) { return cuda_host::bits<unsigned>(x); }
inline float __int_as_float(int x) { return cuda_host::bits<float>(x); }
inline float __uint_as_float(unsigned x) { return cuda_host::bits<float>(x); }
inline long long __double_as_longlong(double x) { return cuda_host::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return cuda_host::bits<double>(x); }

#endif
