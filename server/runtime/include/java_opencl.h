/* kernlift runtime for Java and OpenCL. Generated files include only this header. */
#include "java_arrays.h"
#include "java_signals.h"
#include "java.h"
