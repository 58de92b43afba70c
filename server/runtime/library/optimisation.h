/* kernlift runtime: spares a compiler the work of optimising each file's own copy of the library, most of which runs
 * once for a launch. What runs for each element stands outside these regions, or between KERNLIFT_END_COLD and
 * KERNLIFT_BEGIN_COLD. Before GCC 12, the pragma would also drop the command line's other options. */
#ifndef KERNLIFT_OPTIMISATION_H
#define KERNLIFT_OPTIMISATION_H

#if defined(__OPTIMIZE__) && defined(__GNUC__) && !defined(__clang__) && !defined(__INTEL_COMPILER) && \
    !defined(__NVCOMPILER) && !defined(__CUDACC__) && !defined(KERNLIFT_LIBRARY)
#if __GNUC__ >= 12
#define KERNLIFT_BEGIN_COLD _Pragma("GCC push_options") _Pragma("GCC optimize(\"Og\")")
#define KERNLIFT_END_COLD _Pragma("GCC pop_options")
#endif
#endif
#ifndef KERNLIFT_BEGIN_COLD
#define KERNLIFT_BEGIN_COLD
#define KERNLIFT_END_COLD
#endif

#endif
