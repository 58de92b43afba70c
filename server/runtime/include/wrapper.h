/* kernlift runtime: starts the call of a hand-written kernel. Include it after opencl.h or cuda.h. */
#ifndef KERNLIFT_WRAPPER_H
#define KERNLIFT_WRAPPER_H

#ifndef KERNLIFT_CPU_ONLY
static inline int kernlift_start(kernlift_call *call, const char *name, const kernlift_grid *grid) {
    kernlift_unit unit = KERNLIFT_UNIT;
#ifdef kernlift_wrapper_manifest
    unit.source = kernlift_wrapper_file;
    unit.manifest = kernlift_wrapper_manifest;
#endif
    return kernlift_start_in(unit, call, name, grid);
}
#endif

#endif
