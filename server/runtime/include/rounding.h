/* kernlift runtime: floating-point operations that decide an address. Each is rounded on its own,
 * whatever a compiler's flags would let it fuse, reorder or estimate. */
#ifndef KERNLIFT_ROUNDING_H
#define KERNLIFT_ROUNDING_H

#include <float.h>
#include <math.h>

#include "call.h"

/* guard.h defines this in a source that is compiled for a CPU with fused operations. */
#ifdef __ELF__
#ifdef __cplusplus
extern "C" {
#endif
extern KERNLIFT_WEAK int kernlift_source_fuses(void);
#ifdef __cplusplus
}
#endif
#endif

/* Whether this file does, or a source of the user's, which may have other flags. */
static inline int kernlift_host_fuses(void) {
    const volatile double root = 1 + 1.0 / (1 << 30), rounded_square = 1 + 1.0 / (1 << 29);
#ifdef __ELF__
    int (*volatile in_source)(void) = kernlift_source_fuses;
    if (in_source && in_source()) return 1;
#endif
    return root * root - rounded_square > 0;
}

/* These three fail the call in a build whose loop may compute a subscript otherwise than as it is written. */
static inline void kernlift_require_no_excess_precision(kernlift_call *call) {
    if (FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16) kernlift_fail(call, "a subscript depends on the host's excess precision");
}

static inline void kernlift_require_no_fusing(kernlift_call *call) {
    if (kernlift_host_fuses()) kernlift_fail(call, "a subscript may depend on fused arithmetic (build with -ffp-contract=off)");
}

static inline void kernlift_require_no_regrouping(kernlift_call *call) {
#ifndef __RECIPROCAL_MATH__
    if (!kernlift_is_fast_math_program()) return;
#endif
    kernlift_fail(call, "a subscript may depend on how fast math regroups its arithmetic");
}

#ifdef __CUDACC__
#define KERNLIFT_ANYWHERE __host__ __device__
#else
#define KERNLIFT_ANYWHERE
#endif

#ifdef __CUDA_ARCH__
#define KERNLIFT_ROUNDED(type, on_device, on_host) return on_device
#else
#define KERNLIFT_ROUNDED(type, on_device, on_host)        \
    const volatile double x = a, y = b, result = on_host; \
    return (type)result
#endif

/* A double has so many more digits that a float comes out the same as if it were rounded once. */
#define KERNLIFT_OPERATION(type, name, op) \
    static inline KERNLIFT_ANYWHERE type kernlift_##name(type a, type b) { KERNLIFT_ROUNDED(type, __##name##_rn(a, b), x op y); }

KERNLIFT_OPERATION(float, fadd, +)
KERNLIFT_OPERATION(float, fsub, -)
KERNLIFT_OPERATION(float, fmul, *)
KERNLIFT_OPERATION(float, fdiv, /)
KERNLIFT_OPERATION(double, dadd, +)
KERNLIFT_OPERATION(double, dsub, -)
KERNLIFT_OPERATION(double, dmul, *)
KERNLIFT_OPERATION(double, ddiv, /)

static inline KERNLIFT_ANYWHERE float kernlift_fsqrt(float a) {
#ifdef __CUDA_ARCH__
    return __fsqrt_rn(a);
#else
    const volatile double square = a, root = sqrt(square);
    return (float)root;
#endif
}

/* Passes on a value that decides where `array` is touched, and fails the call if fast math on a device would take it for 0. */
static inline float kernlift_unflushed(const kernlift_array *array, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (bits << 1 != 0 && (bits << 1) >> 24 == 0) kernlift_fail(array->call, "a subnormal number decides where %s is used", array->name);
    return value;
}

#endif
