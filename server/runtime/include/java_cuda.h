/* kernlift runtime for Java and CUDA. Generated files include only this header. */
#include "java_arrays.h"
#include "cuda.h"
#include "java.h"
