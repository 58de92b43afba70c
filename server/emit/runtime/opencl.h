/* kernlift runtime for OpenCL 1.2 and later: builds and launches kernels. Generated files include
 * only this header. */
#ifndef KERNLIFT_OPENCL_H
#define KERNLIFT_OPENCL_H

#include "block.h"
#include "opencl_device.h"
#include "opencl_prelude.h"

/* A kernel, which is built when it is first launched. A failure to build it is remembered. */
typedef struct {
    const char *name;
    const char *const *source; /* lines, with NULL after the last */
    int needs;                 /* and its shape */
    cl_program *built;         /* where kernels with one source keep what they share, or NULL */
    cl_kernel kernels[KERNLIFT_MAX_TEAM]; /* like `built`, one for each device */
    size_t group_limits[KERNLIFT_MAX_TEAM];
    char problem[KERNLIFT_REASON_SIZE];
} kernlift_program;

#define KERNLIFT_PROGRAM(name, source, needs) {name, source, needs, NULL, {NULL}, {0}, ""}
#define KERNLIFT_PART_OF(built, name, source, needs) {name, source, needs, built, {NULL}, {0}, ""}

typedef struct {
    const void *value;
    size_t size;
} kernlift_argument;

#define KERNLIFT_VALUE(lvalue) {(const void *)&(lvalue), sizeof(lvalue)}
#define KERNLIFT_BUFFER(array) {&(array).buffer, sizeof(cl_mem)}
#define KERNLIFT_MISSES(array) {&(array).misses, sizeof(cl_mem)}
#define KERNLIFT_FIRST(array) {&(array).origin, sizeof(cl_long)}
#define KERNLIFT_END(array) {&(array).end, sizeof(cl_long)}

static inline int kernlift_check_needs(kernlift_call *call, int needs) {
    const int lacking = needs & ~kernlift_state(call->device)->features;
    if (lacking & KERNLIFT_NEEDS_DOUBLE) kernlift_fail(call, "the device has no double precision");
    if (lacking & KERNLIFT_NEEDS_FLOAT) kernlift_fail(call, "the device's floats lack denormals or IEEE rounding");
    if (lacking & KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION)
        kernlift_fail(call, "the device does not round float division and square roots correctly");
    if (lacking & KERNLIFT_NEEDS_ATOMICS_64) kernlift_fail(call, "the device has no 64-bit atomics");
    return kernlift_ok(call);
}

static inline void kernlift_trace_build_log(const kernlift_call *call, cl_program built) {
    const cl_device_id device = kernlift_state(call->device)->device;
    size_t size = 0;
    char *text;
    if (!call->trace) return;
    if (clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) != CL_SUCCESS) return;
    text = (char *)calloc(size + 1, 1);
    if (text && clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, size, text, NULL) == CL_SUCCESS)
        fprintf(stderr, "kernlift: %s: compiler output:\n%s\n", call->name, text);
    free(text);
}

/* A kernel's source, after the prelude if it has a shape. NULL after a failure. */
static inline cl_program kernlift_create_program(kernlift_call *call, const kernlift_program *program) {
    const cl_uint before = program->needs & KERNLIFT_BY_ANY ? sizeof kernlift_prelude / sizeof *kernlift_prelude : 0;
    cl_int status = CL_SUCCESS;
    cl_uint count = 0;
    const char **lines;
    cl_program created;

    while (program->source[count]) count++;
    lines = (const char **)kernlift_allocated(call, calloc(before + count + 1, sizeof *lines));
    if (!lines) return NULL;
    for (cl_uint at = 0; at < before + count; at++) lines[at] = at < before ? kernlift_prelude[at] : program->source[at - before];
    created = clCreateProgramWithSource(kernlift_state(call->device)->context, before + count, lines, NULL, &status);
    free(lines);
    return kernlift_check(call, "clCreateProgramWithSource", status) ? created : NULL;
}

/* NULL after a failure. */
static inline cl_program kernlift_compile(kernlift_call *call, const kernlift_program *program) {
    const kernlift_opencl *state = kernlift_state(call->device);
    const cl_program built = kernlift_create_program(call, program);
    char options[KERNLIFT_REASON_SIZE] = "-cl-std=CL1.2 -w";
    if (!built) return NULL;

    if (program->needs & KERNLIFT_FAST_MATH)
        kernlift_append(options, " -cl-unsafe-math-optimizations");
    else if (program->needs & KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION)
        kernlift_append(options, " -cl-fp32-correctly-rounded-divide-sqrt");
    kernlift_append(options, " -DKERNLIFT_GROUP=%d -DKERNLIFT_SQUARE=%d%s", KERNLIFT_GROUP, KERNLIFT_SQUARE,
                    state->is_cpu ? " -DKERNLIFT_ON_CPU" : "");
    kernlift_trace(call, "build %s", program->name);
    if (kernlift_check(call, "clBuildProgram", clBuildProgram(built, 1, &state->device, options, NULL, NULL))) return built;
    kernlift_trace_build_log(call, built);
    clReleaseProgram(built);
    return NULL;
}

static inline void kernlift_build(kernlift_call *call, kernlift_program *program) {
    const int device = call->device;
    const cl_program built = program->built && program->built[device] ? program->built[device] : kernlift_compile(call, program);
    cl_int status = CL_SUCCESS;
    if (!built) return;
    program->kernels[device] = clCreateKernel(built, program->name, &status);
    if (kernlift_check(call, "clCreateKernel", status))
        kernlift_check(call, "clGetKernelWorkGroupInfo",
                       clGetKernelWorkGroupInfo(program->kernels[device], kernlift_state(device)->device, CL_KERNEL_WORK_GROUP_SIZE,
                                                sizeof(size_t), &program->group_limits[device], NULL));
    if (program->built)
        program->built[device] = built;
    else
        clReleaseProgram(built);
}

/* Builds the kernel unless that has been tried. Returns whether it can be launched. */
static inline int kernlift_prepare(kernlift_call *call, kernlift_program *program) {
    if (program->problem[0]) return kernlift_fail(call, "%s", program->problem);
    if (!program->kernels[call->device] && kernlift_check_needs(call, program->needs)) {
        kernlift_signals signals;
        kernlift_save_signals(&signals);
        kernlift_build(call, program);
        kernlift_restore_signals(&signals, NULL);
        if (!kernlift_ok(call)) kernlift_append(program->problem, "%s", call->reason);
    }
    return kernlift_ok(call);
}

/* How long a kernel ran by the device's clock, or a negative number if the queue does not say. */
static inline double kernlift_kernel_seconds(cl_event event) {
    cl_ulong start = 0, end = 0;
    if (clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL) != CL_SUCCESS ||
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) != CL_SUCCESS)
        return -1;
    return (double)(end - start) * 1e-9;
}

/* Queues a kernel whose arguments are set. */
static inline void kernlift_queue(kernlift_call *call, cl_kernel kernel, const size_t global[3], const size_t local[3]) {
    const cl_uint dimensions = global[2] > 1 ? 3 : global[1] > 1 ? 2 : 1;
    kernlift_call *owner = kernlift_owner(call);
    cl_event event = NULL;
    if (owner->pending_count == KERNLIFT_MAX_PENDING) kernlift_settle(call);
    if (kernlift_ok(call) &&
        kernlift_check(call, "clEnqueueNDRangeKernel",
                       clEnqueueNDRangeKernel(kernlift_state(call->device)->queue, kernel, dimensions, NULL, global, local, 0, NULL, &event))) {
        owner->pending[owner->pending_count++] = event;
        call->launched = call->enqueued = 1;
        if (kernlift_is_spread(call)) kernlift_check(call, "clFlush", clFlush(kernlift_state(call->device)->queue));
    }
}

/* Runs a kernel whose arguments are set, and waits for it. */
static inline void kernlift_run(kernlift_call *call, cl_kernel kernel, const size_t global[3], const size_t local[3]) {
    const kernlift_opencl *state = kernlift_state(call->device);
    const cl_uint dimensions = global[2] > 1 ? 3 : global[1] > 1 ? 2 : 1;
    const double started = kernlift_now();
    kernlift_action sigfpe;
    const int lent = state->sigfpe.handler && kernlift_sigaction(KERNLIFT_SIGFPE, &state->sigfpe, &sigfpe) == 0;
    cl_event event = NULL;
    cl_int status;

    status = clEnqueueNDRangeKernel(state->queue, kernel, dimensions, NULL, global, local, 0, NULL, &event);
    if (kernlift_check(call, "clEnqueueNDRangeKernel", status)) {
        call->enqueued = 1;
        /* Unlike clFinish, this reports a kernel that ended abnormally. */
        call->launched = kernlift_check(call, "clWaitForEvents", clWaitForEvents(1, &event));
        if (!call->launched) clFinish(state->queue);
        if (call->launched && call->trial) {
            /* Some drivers finish compiling during the launch. */
            const double seconds = kernlift_kernel_seconds(event);
            if (seconds >= 0) call->setup_seconds += kernlift_now() - started - seconds;
        }
        clReleaseEvent(event);
    }
    if (lent) kernlift_sigaction(KERNLIFT_SIGFPE, &sigfpe, NULL);
}

/* Runs a kernel on x * y * z iterations, and waits for it unless the call defers that. */
static inline void kernlift_launch(kernlift_call *call, kernlift_program *program, const kernlift_argument *arguments,
                                   size_t argument_count, long long x, long long y, long long z) {
    const kernlift_opencl *state = kernlift_state(call->device);
    const long long counts[3] = {x, y, z};
    const double started = kernlift_now();
    kernlift_spread grid = {{1, 1, 1}, {1, 1, 1}};
    size_t global[3], local[3];
    if (!kernlift_ok(call)) return;

    /* The kernel is shared between threads, so the lock is held from its arguments to its launch. */
    kernlift_lock();
    if (kernlift_prepare(call, program)) {
        if (state->is_cpu && (program->needs & KERNLIFT_BY_ANY))
            kernlift_choose_chunks(call, program->needs, counts, state->cores, &grid);
        else
            kernlift_choose_grid(call, program->needs, counts, (long long)program->group_limits[call->device], state->group_limits, &grid);
    }
    call->setup_seconds += kernlift_now() - started;
    for (int at = 0; at < 3; at++) {
        const long long limit = state->address_bits < 64 || sizeof(size_t) < 8 ? 0xffffffffLL : LLONG_MAX;
        if (grid.groups[at] > limit / grid.group[at]) kernlift_fail(call, "%lld work items are too many", counts[at]);
        local[at] = (size_t)grid.group[at];
        global[at] = (size_t)grid.groups[at] * local[at];
    }
    for (size_t at = 0; at < argument_count && kernlift_ok(call); at++)
        kernlift_check(call, "clSetKernelArg",
                       clSetKernelArg(program->kernels[call->device], (cl_uint)at, arguments[at].size, arguments[at].value));
    call->launch_started = kernlift_now();
    if (kernlift_ok(call)) (call->defers ? kernlift_queue : kernlift_run)(call, program->kernels[call->device], global, local);
    kernlift_report_launch(call);
    kernlift_unlock();
}

#endif
