/* kernlift runtime for OpenCL 1.2 and later. Generated files include only this header. */
#ifndef KERNLIFT_OPENCL_H
#define KERNLIFT_OPENCL_H

#ifdef KERNLIFT_CPU_ONLY
typedef int kernlift_nothing_to_build;
#endif
#ifndef KERNLIFT_CPU_ONLY
#include <float.h>
#include <math.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#ifdef __APPLE__
#ifndef CL_SILENCE_DEPRECATION
#define CL_SILENCE_DEPRECATION
#endif
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include "race.h"
#include "table.h"

/* What a kernel needs from its device. */
enum {
    KERNLIFT_NEEDS_DOUBLE = 1,
    KERNLIFT_NEEDS_FLOAT = 2,                /* with denormals, infinities and NaNs */
    KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION = 4, /* and square root */
    KERNLIFT_NEEDS_ATOMICS_64 = 8,
    KERNLIFT_NEEDS_DIVISION_MACROS = 32, /* those of opencl_prelude.h, which can do with doubles instead */
    KERNLIFT_NEEDS_ANY = 47,
    KERNLIFT_FAST_MATH = 16, /* not a need, but leave to trade accuracy for speed */
    /* With either of these, the runtime gives the source its pragmas: for FP_CONTRACT, and for the extensions that it needs. */
    KERNLIFT_UNFUSED = 64,
    KERNLIFT_FUSED = 128
};

/* Each of these is one string of a source. The host's macros are not expanded in it. */
#ifdef __GNUC__
#define KERNLIFT_OF_ANY_LENGTH __extension__
#else
#define KERNLIFT_OF_ANY_LENGTH
#endif
#define KERNLIFT_CODE(...) KERNLIFT_OF_ANY_LENGTH("" #__VA_ARGS__ "\n")
#define KERNLIFT_CPU_CODE(...) KERNLIFT_OF_ANY_LENGTH("#ifdef KERNLIFT_ON_CPU\n" #__VA_ARGS__ "\n#endif\n")
#define KERNLIFT_GPU_CODE(...) KERNLIFT_OF_ANY_LENGTH("#ifndef KERNLIFT_ON_CPU\n" #__VA_ARGS__ "\n#endif\n")
#define KERNLIFT_DEFINE(name, ...) KERNLIFT_OF_ANY_LENGTH("#define " #name " " #__VA_ARGS__ "\n")
#define KERNLIFT_DEFINE_CALL(name, parameters, ...) KERNLIFT_OF_ANY_LENGTH("#define " #name #parameters " " #__VA_ARGS__ "\n")

#define KERNLIFT_MAX_VARIANTS 16

/* A kernel, which is built when it is first launched. A failure to build it is remembered. */
typedef struct kernlift_program {
    const char *name;
    const char *const *source; /* lines, with NULL after the last */
    int needs;                 /* and its shape */
    cl_program *built;         /* where kernels with one source keep what they share, or NULL */
    struct kernlift_program *unchecked; /* the same without its checks, once that is needed; guarded by the lock */
    int is_unchecked;
    long is_broken;            /* atomic; `problem` says why */
    char problem[KERNLIFT_REASON_SIZE];
    struct {
        long is_built; /* atomic */
        cl_kernel kernel, total;
        size_t group_limit;
        int group; /* the KERNLIFT_GROUP that it has been built with */
        uint64_t variants[KERNLIFT_MAX_VARIANTS]; /* of the latest launches that differed */
        unsigned variant_count;
        long latest; /* atomic; some bits of the last launch's variant */
        kernlift_race race;
    } on[KERNLIFT_MAX_CHOSEN]; /* like `built`, one for each device */
} kernlift_program;

#define KERNLIFT_PART_OF(built, name, source, needs) {name, source, needs, built, NULL, 0, 0, "", {{0, NULL, NULL, 0, 0, {0}, 0, 0, {{{0}}, 0, 0}}}}
#define KERNLIFT_PROGRAM(name, source, needs) KERNLIFT_PART_OF(NULL, name, source, needs)

/* Says that KERNLIFT_TOTAL has been given the program's kernel. */
#define KERNLIFT_HAS_TOTAL(partials, program) ((partials).has_total = 1)

#define KERNLIFT_KERNEL(program) (&(program))

#define KERNLIFT_VALUE(lvalue) {(const void *)&(lvalue), sizeof(lvalue)}
#define KERNLIFT_BUFFER(array) {&(array).device.buffer, sizeof(cl_mem)}
#define KERNLIFT_MISSES(array) {&(array).device.misses, sizeof(cl_mem)}
#define KERNLIFT_FIRST(array) {&(array).device.origin, sizeof(cl_long)}
#define KERNLIFT_END(array) {&(array).end, sizeof(cl_long)}

static inline struct kernlift_code *kernlift_code_of_unit(void) { return NULL; }

/* Says which kernel the call will launch, before anything is inspected or copied for it. Fails the call if that is
 * known not to run. Otherwise the device is chosen to suit it. */
KERNLIFT_API int kernlift_can_run(kernlift_call *call, kernlift_program *program) KERNLIFT_SYMBOL(can_run);

/* Runs a kernel on x * y * z iterations, and waits for it unless the call defers that. */
KERNLIFT_API void kernlift_launch(kernlift_call *call, kernlift_program *program, const kernlift_argument *arguments,
                                  size_t argument_count, long long x, long long y, long long z) KERNLIFT_SYMBOL(launch);

/* Runs a kernel and waits for it. Without `in_groups`, the driver chooses the size of a group. */
KERNLIFT_API void kernlift_launch_grid(kernlift_call *call, kernlift_program *program,
                                       const kernlift_argument *arguments, size_t argument_count, const kernlift_grid *grid, int in_groups) KERNLIFT_SYMBOL(launch_grid);

#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/optimisation.h"

KERNLIFT_BEGIN_COLD
#include "../library/opencl_launch.h"
KERNLIFT_END_COLD
#endif
#endif

#endif

/* Threads in a work group. */
#ifndef KERNLIFT_GROUP
#define KERNLIFT_GROUP 128
#endif
