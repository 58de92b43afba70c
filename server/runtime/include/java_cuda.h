/* kernlift runtime for Java and CUDA. Generated files include only this header. */
#ifdef KERNLIFT_CPU_ONLY
typedef int kernlift_nothing_to_build;
#endif
#ifndef KERNLIFT_CPU_ONLY
#include "java.h"

#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/java_arrays.h"
#endif
#include "cuda.h"
#ifndef KERNLIFT_ONLY_DECLARES
#include "../library/java_call.h"
#endif

#include "java_launcher.h"
#endif
