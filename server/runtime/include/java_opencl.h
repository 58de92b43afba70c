/* kernlift runtime for Java and OpenCL. Generated files include only this header. */
#ifdef KERNLIFT_CPU_ONLY
typedef int kernlift_nothing_to_build;
#endif
#ifndef KERNLIFT_CPU_ONLY
#include "java.h"

#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/java_arrays.h"
#ifdef __linux__
static inline void kernlift_java_keep_signals(void);
#define KERNLIFT_BEFORE_DRIVER() kernlift_java_keep_signals()
#endif
#endif
#include "opencl.h"
#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/java_call.h"
#include "../library/java_signals.h"
#endif

#include "java_launcher.h"
#endif
