/* kernlift runtime for Java and OpenCL. Generated files include only this header. */
#include "java_arrays.h"
#include "opencl.h"
#include "java.h"
