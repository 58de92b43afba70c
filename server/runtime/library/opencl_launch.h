/* kernlift runtime: builds and launches OpenCL kernels. */
#ifndef KERNLIFT_OPENCL_LAUNCH_H
#define KERNLIFT_OPENCL_LAUNCH_H

#include "block_lifecycle.h"
#include "opencl_device.h"
#include "opencl_lanes.h"
#include "opencl_math.h"
#include "opencl_prelude.h"
#include "opencl_tuning.h"
#include "table_launch.h"
#include "wrappers.h"

static inline int kernlift_fill_cache(const kernlift_buildable *buildable);

KERNLIFT_API int kernlift_can_run(kernlift_call *call, kernlift_program *program) {
    if (call->decision.introduces) kernlift_introduce(call, program, kernlift_fill_cache);
    call->needs = program->needs;
    if (program->needs & KERNLIFT_BY_ANY) call->source = program->source;
    if (KERNLIFT_LOAD(program->is_broken)) return kernlift_fail(call, "%s", program->problem);
    if (KERNLIFT_LOAD(kernlift_device_driver()->status) == KERNLIFT_RUNNING) kernlift_check_needs(call, call->needs);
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

/* Adds lines that end in NULL to `list`, unless that is NULL. Returns the new count. */
static inline cl_uint kernlift_add_lines(const char **list, cl_uint count, const char *const *lines) {
    for (; *lines; lines++, count++)
        if (list) list[count] = *lines;
    return count;
}

static inline cl_uint kernlift_add_pragmas(const char **list, cl_uint count, int needs) {
    const char *lines[4] = {NULL, NULL, NULL, NULL}, **next = lines;
    if (!(needs & (KERNLIFT_UNFUSED | KERNLIFT_FUSED))) return count;
    if (needs & KERNLIFT_NEEDS_DOUBLE) *next++ = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    if (needs & KERNLIFT_NEEDS_ATOMICS_64) *next++ = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n";
    *next = needs & KERNLIFT_UNFUSED ? "#pragma OPENCL FP_CONTRACT OFF\n" : "#pragma OPENCL FP_CONTRACT ON\n";
    return kernlift_add_lines(list, count, lines);
}

/* A kernel's source, after the preludes that it uses. */
static inline cl_uint kernlift_list_lines(const char **list, const kernlift_call *call, const kernlift_program *program) {
    const int has_sums = (program->needs & (KERNLIFT_NEEDS_FLOAT | KERNLIFT_NEEDS_DOUBLE)) && !(program->needs & KERNLIFT_FAST_MATH);
    cl_uint count = 0;
    /* A hand-written kernel is built as it is. */
    if (kernlift_state(call->device)->reorders && has_sums && !call->is_forced) count = kernlift_add_lines(list, count, kernlift_order_prelude);
    if (kernlift_takes_groups(call, program))
        count = kernlift_add_lines(list, kernlift_add_lines(list, count, kernlift_cores_prelude), kernlift_race_prelude);
    if (program->needs & KERNLIFT_NEEDS_DIVISION_MACROS) count = kernlift_add_lines(list, count, kernlift_division_prelude);
    if (program->needs & KERNLIFT_BY_ANY) count = kernlift_add_lines(list, count, kernlift_prelude);
    if ((program->needs & KERNLIFT_BY_ANY) && kernlift_state(call->device)->is_cpu)
        count = kernlift_add_lines(list, kernlift_add_lines(list, count, kernlift_lanes_prelude), kernlift_math_prelude);
    return kernlift_add_lines(list, kernlift_add_pragmas(list, count, program->needs), program->source);
}

/* NULL after a failure. */
static inline cl_program kernlift_create_program(kernlift_call *call, const kernlift_program *program) {
    const char **lines = (const char **)kernlift_allocated(call, calloc(kernlift_list_lines(NULL, call, program) + 1, sizeof *lines));
    cl_int status = CL_SUCCESS;
    cl_program created = NULL;
    cl_uint count;
    char *text = NULL;
    if (!lines) return NULL;
    count = kernlift_list_lines(lines, call, program);
    if (kernlift_takes_groups(call, program)) {
        lines[0] = text = kernlift_with_cores(call, lines, count);
        count = 1;
    }
    if (kernlift_ok(call)) created = clCreateProgramWithSource(kernlift_state(call->device)->context, count, lines, NULL, &status);
    free(text);
    free(lines);
    return kernlift_check(call, "clCreateProgramWithSource", status) ? created : NULL;
}

/* NULL after a failure. */
static inline cl_program kernlift_compile(kernlift_call *call, const kernlift_program *program) {
    const kernlift_opencl *state = kernlift_state(call->device);
    const cl_program built = kernlift_create_program(call, program);
    const int divides = program->needs & (KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION | KERNLIFT_NEEDS_DIVISION_MACROS);
    char options[KERNLIFT_REASON_SIZE] = "-cl-std=CL1.2 -w";
    if (!built) return NULL;

    if (program->needs & KERNLIFT_FAST_MATH)
        kernlift_append(options, " -cl-unsafe-math-optimizations");
    else if (divides && (state->features & KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION))
        kernlift_append(options, " -cl-fp32-correctly-rounded-divide-sqrt");
    else if (divides)
        kernlift_append(options, " -DKERNLIFT_THROUGH_DOUBLES");
    if (program->is_unchecked) kernlift_append(options, " -DKERNLIFT_UNCHECKED");
    if (kernlift_opencl_2.flushes) kernlift_append(options, " -cl-denorms-are-zero");
    kernlift_append(options, " -DKERNLIFT_GROUP=%d -DKERNLIFT_SQUARE=%d -DKERNLIFT_BAND=%d%s", call->unit.group,
                    KERNLIFT_SQUARE_OF(call->unit.group), KERNLIFT_BAND_OF(call->unit.group), state->is_cpu ? " -DKERNLIFT_ON_CPU" : "");
    kernlift_trace(call, "build %s", program->name);
    if (kernlift_check(call, "clBuildProgram", clBuildProgram(built, 1, &state->device, options, NULL, NULL))) return built;
    kernlift_trace_build_log(call, built);
    clReleaseProgram(built);
    return NULL;
}

/* Starts the driver and builds a program, in a child process that ends next. PoCL only makes machine code when it
 * launches a kernel, or is asked for a binary: that is to have the kernels for the grid of kernlift_choose_chunks. */
static inline int kernlift_fill_cache(const kernlift_buildable *buildable) {
    const kernlift_program *program = (const kernlift_program *)buildable->kernel;
    kernlift_call call;
    cl_program built;
    size_t size;
#ifdef KERNLIFT_LINUX
    static char shapes[] = "POCL_BINARY_SPECIALIZE_WG=1-1-1-goffs0-smallgrid";
    kernlift_putenv(shapes);
#endif
    memset(&call, 0, sizeof call);
    call.unit = buildable->unit;
    call.needs = program->needs;
    call.is_driven = 1;
    kernlift_start_driver(&call);
    built = kernlift_ok(&call) ? kernlift_compile(&call, program) : NULL;
    return built && clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) == CL_SUCCESS;
}

/* NULL after a failure. The other kernels of its source keep their own build. */
static inline cl_program kernlift_compile_tuned(kernlift_call *call, const kernlift_program *program, kernlift_tuned_build tuned) {
    char *text = tuned.rounds ? kernlift_unrolled(call, program->source, tuned.rounds) : NULL;
    const char *const lines[] = {text, NULL};
    kernlift_program varied = KERNLIFT_PROGRAM(program->name, text ? lines : program->source, program->needs);
    const int group = call->unit.group;
    cl_program built;
    varied.is_unchecked = program->is_unchecked;
    if (tuned.tile) call->unit.group = tuned.tile;
    if (tuned.rounds) kernlift_trace(call, "unroll by %d", tuned.rounds);
    built = kernlift_ok(call) ? kernlift_compile(call, &varied) : NULL;
    call->unit.group = group;
    free(text);
    return built;
}

static inline void kernlift_build(kernlift_call *call, kernlift_program *program) {
    const int device = call->device;
    const kernlift_tuned_build tuned = kernlift_choose_build(call, program);
    cl_program *const shared = program->built && !tuned.tile && !tuned.rounds ? &program->built[device] : NULL;
    const cl_program built = shared && *shared ? *shared : kernlift_compile_tuned(call, program, tuned);
    cl_int status = CL_SUCCESS;
    if (!built) return;
    program->on[device].kernel = clCreateKernel(built, program->name, &status);
    if (kernlift_check(call, "clCreateKernel", status))
        kernlift_check(call, "clGetKernelWorkGroupInfo",
                       clGetKernelWorkGroupInfo(program->on[device].kernel, kernlift_state(device)->device, CL_KERNEL_WORK_GROUP_SIZE,
                                                sizeof(size_t), &program->on[device].group_limit, NULL));
    program->on[device].group = tuned.tile ? tuned.tile : call->unit.group;
    if (shared)
        *shared = built;
    else
        clReleaseProgram(built);
}

/* Remembers why the call has failed, for a kernel that would fail again. */
static inline void kernlift_give_up_job(kernlift_call *call, void *context) {
    kernlift_program *program = (kernlift_program *)context;
    if (KERNLIFT_LOAD(program->is_broken)) return;
    kernlift_append(program->problem, "%s", call->reason);
    KERNLIFT_STORE(program->is_broken, 1);
}

static inline void kernlift_build_job(kernlift_call *call, void *context) {
    kernlift_program *program = (kernlift_program *)context;
    kernlift_process process;
    if (!kernlift_can_run(call, program) || KERNLIFT_LOAD(program->on[call->device].is_built) || !kernlift_may_compile(call)) return;
    kernlift_save_process(&process);
    kernlift_build(call, program);
    kernlift_restore_process(&process, NULL);
    if (kernlift_ok(call))
        KERNLIFT_STORE(program->on[call->device].is_built, 1);
    else
        kernlift_give_up_job(call, program);
}

/* Builds the kernel unless that has been tried. Returns whether it can be launched. */
static inline int kernlift_prepare(kernlift_call *call, kernlift_program *program) {
    if (kernlift_can_run(call, program) && !KERNLIFT_LOAD(program->on[call->device].is_built))
        kernlift_drive_setup(call, kernlift_build_job, program);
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
    if (kernlift_check(call, "clEnqueueNDRangeKernel",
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
        call->launched = kernlift_check(call, "clWaitForEvents", kernlift_await(call, event));
        if (!call->launched) clFinish(state->queue);
        if (call->launched && call->verification) {
            /* Some drivers finish compiling during the launch. */
            const double seconds = kernlift_kernel_seconds(event);
            if (seconds >= 0) call->setup_seconds += kernlift_now() - started - seconds;
        }
        clReleaseEvent(event);
    }
    if (lent) kernlift_sigaction(KERNLIFT_SIGFPE, &sigfpe, NULL);
}

/* One launch of a kernel that is built. Without `local`, the driver chooses the size of a group. */
typedef struct {
    kernlift_program *program;
    const kernlift_argument *arguments;
    size_t argument_count;
    const size_t *global, *local;
    kernlift_array *partials; /* which a second kernel then combines, or NULL */
} kernlift_dispatch;

/* What PoCL compiles a kernel again for, as it launches it: the size of a group, and whether the grid is large. */
static inline uint64_t kernlift_variant(const kernlift_dispatch *dispatch) {
    const size_t *global = dispatch->global, *group = dispatch->local ? dispatch->local : global;
    const int is_large = global[0] >= 65535 || global[1] >= 65535 || global[2] >= 65535;
    return (((uint64_t)group[0] * 1000003 + group[1]) * 1000003 + group[2]) * 4 + (uint64_t)is_large + (dispatch->partials ? 2 : 0);
}

static inline void kernlift_dispatch_total(kernlift_call *call, const kernlift_dispatch *dispatch) {
    cl_kernel *total = &dispatch->program->on[call->device].total;
    kernlift_array *partials = dispatch->partials;
    if (!*total) {
        char name[2 * KERNLIFT_REASON_SIZE];
        cl_program built = NULL;
        cl_int status = clGetKernelInfo(dispatch->program->on[call->device].kernel, CL_KERNEL_PROGRAM, sizeof built, &built, NULL);
        snprintf(name, sizeof name, "%s_total", dispatch->program->name);
        if (status == CL_SUCCESS) *total = clCreateKernel(built, name, &status);
        if (!kernlift_check(call, "clCreateKernel", status)) return;
    }
    if (kernlift_check(call, "clSetKernelArg", clSetKernelArg(*total, 0, sizeof(cl_mem), &partials->device.buffer)) &&
        kernlift_check(call, "clSetKernelArg", clSetKernelArg(*total, 1, sizeof(cl_long), &partials->end)))
        (call->defers ? kernlift_queue : kernlift_run)(call, *total, dispatch->local, dispatch->local);
    partials->host.size = partials->element_size;
}

static inline void kernlift_dispatch_job(kernlift_call *call, void *context) {
    const kernlift_dispatch *dispatch = (const kernlift_dispatch *)context;
    const cl_kernel kernel = dispatch->program->on[call->device].kernel;
    const uint64_t variant = kernlift_variant(dispatch);
    uint64_t *variants = dispatch->program->on[call->device].variants;
    const int takes_groups = kernlift_takes_groups(call, dispatch->program);
    int is_new = 1;
    kernlift_children children;
    for (int at = 0; at < KERNLIFT_MAX_VARIANTS; at++) is_new &= variants[at] != variant;
    for (size_t at = 0; at < dispatch->argument_count && kernlift_ok(call); at++)
        kernlift_check(call, "clSetKernelArg", clSetKernelArg(kernel, (cl_uint)at, dispatch->arguments[at].size, dispatch->arguments[at].value));
    if (takes_groups) kernlift_pass_cores(call, kernel, (cl_uint)dispatch->argument_count, &dispatch->program->on[call->device].race);
    if (!kernlift_ok(call) || (is_new && !kernlift_may_compile(call))) return;

    if (is_new) kernlift_allow_children(&children);
    call->launch_started = kernlift_now();
    (call->defers ? kernlift_queue : kernlift_run)(call, kernel, dispatch->global, dispatch->local);
    if (kernlift_ok(call) && dispatch->partials) kernlift_dispatch_total(call, dispatch);
    kernlift_report_launch(call);
    if (takes_groups) kernlift_end_turn(call);
    if (kernlift_ok(call)) KERNLIFT_STORE(dispatch->program->on[call->device].latest, (long)(variant & LONG_MAX));
    if (!is_new) return;
    /* The events of queued kernels report their failures. */
    if (call->defers) clFinish(kernlift_state(call->device)->queue);
    kernlift_restore_children(&children);
    if (kernlift_ok(call)) variants[dispatch->program->on[call->device].variant_count++ % KERNLIFT_MAX_VARIANTS] = variant;
}

/* A CPU pays for each check, so it gets a build without them if none can fail. */
static inline kernlift_program *kernlift_without_needless_checks(const kernlift_call *call, kernlift_program *program) {
    const kernlift_program fresh = KERNLIFT_PROGRAM(program->name, program->source, program->needs);
    kernlift_program *unchecked;
    int has_checks = 0;
    for (const kernlift_array *array = call->arrays; array; array = array->next) {
        if (array->device.misses) return program;
        has_checks |= array->has_checks;
    }
    if (!has_checks || !kernlift_device_driver()->shares_addresses) return program;
    kernlift_lock();
    if (!program->unchecked && (program->unchecked = (kernlift_program *)malloc(sizeof fresh)) != NULL) {
        *program->unchecked = fresh;
        program->unchecked->is_unchecked = 1;
    }
    unchecked = program->unchecked;
    kernlift_unlock();
    return unchecked ? unchecked : program;
}

KERNLIFT_API void kernlift_launch(kernlift_call *call, kernlift_program *generated, const kernlift_argument *arguments,
                                  size_t argument_count, long long x, long long y, long long z) {
    const kernlift_opencl *state = kernlift_state(call->device);
    kernlift_program *program = kernlift_without_needless_checks(call, generated);
    const long long counts[3] = {x, y, z};
    const double started = kernlift_now();
    kernlift_geometry grid = {{1, 1, 1}, {1, 1, 1}};
    size_t global[3], local[3];
    kernlift_dispatch dispatch = {program, arguments, argument_count, global, local, NULL};
    if (!kernlift_ok(call) || !kernlift_prepare(call, program)) return;

    if (state->is_cpu && (program->needs & KERNLIFT_BY_ANY)) {
        kernlift_choose_chunks(call, program->needs, counts, state->cores, &grid);
    } else {
        const long long limit = (long long)program->on[call->device].group_limit;
        const int group = call->unit.group;
        call->unit.group = program->on[call->device].group;
        kernlift_choose_grid(call, program->needs, counts, limit, state->group_limits, &grid);
        call->unit.group = group;
        dispatch.partials = kernlift_partials_to_total(call);
        /* The groups of a reduction or of tiles have one size, which will never fit. */
        if (!kernlift_ok(call) && grid.group[0] * grid.group[1] > limit) kernlift_drive(call, kernlift_give_up_job, program);
    }
    kernlift_offer_builds(call, program);
    call->setup_seconds += kernlift_now() - started;
    for (int at = 0; at < 3; at++) {
        const long long limit = state->address_bits < 64 || sizeof(size_t) < 8 ? 0xffffffffLL : LLONG_MAX;
        if (grid.groups[at] > limit / grid.group[at]) kernlift_fail(call, "%lld work items are too many", counts[at]);
        local[at] = (size_t)grid.group[at];
        global[at] = (size_t)grid.groups[at] * local[at];
    }
    if (kernlift_owner(call)->pending_count + 2 > KERNLIFT_MAX_PENDING) kernlift_synchronise(call);
    if (!kernlift_ok(call)) return;
    if (KERNLIFT_LOAD(program->on[call->device].latest) != (long)(kernlift_variant(&dispatch) & LONG_MAX))
        kernlift_drive(call, kernlift_dispatch_job, &dispatch);
    else
        (call->defers ? kernlift_drive_briefly : kernlift_drive_waiting)(call, kernlift_dispatch_job, &dispatch);
}

KERNLIFT_API void kernlift_launch_grid(kernlift_call *call, kernlift_program *program,
                                       const kernlift_argument *arguments, size_t argument_count,
                                       const kernlift_grid *grid, int in_groups) {
    size_t global[3], local[3];
    kernlift_dispatch dispatch = {program, arguments, argument_count, global, in_groups ? local : NULL, NULL};
    for (int at = 0; at < 3; at++) {
        const long long count = grid->groups[at] * grid->block[at];
        if (count > 0xffffffffLL && (kernlift_state(call->device)->address_bits < 64 || sizeof(size_t) < 8))
            kernlift_fail(call, "%lld work items are too many", count);
        global[at] = (size_t)count;
        local[at] = (size_t)grid->block[at];
    }
    if (!kernlift_ok(call) || !kernlift_prepare(call, program)) return;
    if (local[0] * local[1] * local[2] > program->on[call->device].group_limit) {
        kernlift_fail(call, "the device runs this kernel in groups of at most %lld", (long long)program->on[call->device].group_limit);
        return;
    }
    kernlift_trace_launch(call, grid->threads, grid->block);
    kernlift_drive(call, kernlift_dispatch_job, &dispatch);
}

static inline int kernlift_device_can_run(kernlift_call *call, void *kernel) { return kernlift_can_run(call, (kernlift_program *)kernel); }

static inline size_t kernlift_device_pass(const kernlift_array *array, int has_origin, kernlift_argument *arguments, void **pointer) {
    (void)pointer;
    kernlift_pass_value(arguments, &array->device.buffer, sizeof(cl_mem));
    return 1 + (has_origin ? kernlift_pass_value(arguments + 1, &array->device.origin, sizeof(cl_long)) : 0);
}

/* The program has its shape. */
static inline void kernlift_device_launch(kernlift_call *call, void *kernel, const kernlift_argument *arguments, size_t count,
                                          int shape, const long long threads[3]) {
    (void)shape;
    kernlift_launch(call, (kernlift_program *)kernel, arguments, count, threads[0], threads[1], threads[2]);
}

#endif
