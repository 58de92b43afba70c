/* kernlift runtime: starts the OpenCL driver. Each device has one context and one queue in a process. */
#ifndef KERNLIFT_OPENCL_START_H
#define KERNLIFT_OPENCL_START_H

#include "generator.h"
#include "opencl_cores.h"
#include "opencl_signals.h"
#include "shortages.h"

static inline kernlift_driver *kernlift_device_driver(void) { return &kernlift_state(0)->driver; }

static inline kernlift_device_set *kernlift_device_all(void) { return &kernlift_opencl_2.all; }

/* Whether a buffer over the host's memory is that memory, even at an address that is hardly aligned. */
static inline int kernlift_probe_sharing(const kernlift_opencl *state) {
    struct {
        double alignment;
        int before, words[2];
    } host = {0, 0, {0, 0}};
    const int sent = 2;
    int seen = 0;
    cl_int status;
    const cl_mem buffer = clCreateBuffer(state->context, CL_MEM_USE_HOST_PTR, sizeof host.words, host.words, &status);
    if (!buffer) return 0;
    if (clEnqueueWriteBuffer(state->queue, buffer, CL_TRUE, 0, sizeof sent, &sent, 0, NULL, NULL) == CL_SUCCESS) {
        host.words[1] = 1;
        if (clEnqueueReadBuffer(state->queue, buffer, CL_TRUE, sizeof sent, sizeof seen, &seen, 0, NULL, NULL)) seen = 0;
    }
    clReleaseMemObject(buffer);
    return seen == 1 && host.words[0] == sent;
}

static inline int kernlift_is_pocl(const kernlift_opencl *state) {
    char name[KERNLIFT_REASON_SIZE] = "";
    return state->is_cpu && clGetPlatformInfo(state->platform, CL_PLATFORM_NAME, sizeof name - 1, name, NULL) == CL_SUCCESS &&
           strstr(name, "Portable Computing Language");
}

/* Gives the call's device its context and queue. */
static inline int kernlift_connect(kernlift_call *call) {
    kernlift_opencl *state = kernlift_state(call->device);
    const cl_context_properties on_platform[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)state->platform, 0};
    cl_int status = CL_SUCCESS;
    if (state->driver.problem[0]) return kernlift_fail(call, "%s", state->driver.problem);
    state->context = clCreateContext(on_platform, 1, &state->device, NULL, NULL, &status);
    if (!kernlift_check(call, "clCreateContext", status)) return 0;
    state->queue = clCreateCommandQueue(state->context, state->device, call->verification ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    if (!kernlift_check(call, "clCreateCommandQueue", status)) {
        clReleaseContext(state->context);
        return 0;
    }
    kernlift_trace(call, "device %s", state->driver.device);
    state->driver.shares_memory = state->is_cpu && kernlift_probe_sharing(state);
    state->driver.shares_addresses = state->driver.shares_memory && kernlift_is_pocl(state);
    state->has_workers = state->driver.shares_addresses && state->cores > 1;
    return 1;
}

/* Copies what is known of a device, around the fields that other threads look at while the driver starts. */
static inline void kernlift_copy_description(kernlift_opencl *state, const kernlift_opencl *found) {
    const size_t start = offsetof(kernlift_driver, shares_memory);
    memcpy((char *)state + start, (const char *)found + start, sizeof *state - start);
}

/* Chooses the devices and connects to the first. One that refuses gives way to the next best. */
static inline void kernlift_connect_first(kernlift_call *call) {
    kernlift_opencl *found = (kernlift_opencl *)kernlift_allocated(call, malloc(KERNLIFT_MAX_DEVICES * sizeof *found));
    const int count = found ? kernlift_inspect_devices(found) : 0;
    kernlift_choice choice;
    kernlift_lend_generator();
    while (kernlift_ok(call)) {
        kernlift_choose_devices(call, found, count, &choice);
        if (!kernlift_ok(call)) break;
        kernlift_opencl_2.count = choice.chosen_count;
        for (int at = 0; at < choice.chosen_count; at++) kernlift_copy_description(kernlift_state(at), &found[choice.chosen[at]]);
        if (kernlift_connect(call) || found[choice.chosen[0]].driver.problem[0]) break;
        kernlift_append(found[choice.chosen[0]].driver.problem, "%s", call->reason);
        call->failed = 0;
    }
    free(found);
}

/* Starts the driver, and builds and runs a kernel that no cache has. It frees nothing, as the process ends next. */
static inline void kernlift_try_driver(kernlift_call *call, void *nothing) {
    const kernlift_opencl *state = kernlift_state(0);
    const size_t one = 1;
    char text[KERNLIFT_REASON_SIZE] = "";
    const char *source = text;
    cl_int status;
    cl_program program;
    cl_kernel kernel;
    cl_mem buffer;
    cl_event event;
#ifdef KERNLIFT_BEFORE_DRIVER
    KERNLIFT_BEFORE_DRIVER();
#endif
    kernlift_connect_first(call);
    if (!kernlift_ok(call)) return;
    kernlift_append(text, "kernel void probe(global uint *word) { *word = *word * %uu + %uu; }", (unsigned)time(NULL),
                    (unsigned)(uintptr_t)text ^ (unsigned)clock());
    program = clCreateProgramWithSource(state->context, 1, &source, NULL, &status);
    if (!status) status = clBuildProgram(program, 1, &state->device, "-cl-std=CL1.2", NULL, NULL);
    kernel = status ? NULL : clCreateKernel(program, "probe", &status);
    buffer = status ? NULL : clCreateBuffer(state->context, CL_MEM_READ_WRITE, sizeof(cl_uint), nothing, &status);
    if (!status) status = clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
    if (!status) status = clEnqueueNDRangeKernel(state->queue, kernel, 1, NULL, &one, &one, 0, NULL, &event);
    if (!status) status = clWaitForEvents(1, &event);
    kernlift_check(call, "the probe", status);
}

/* Exit handlers run last to first. Those that the program has had for longer would find the driver taken apart. */
static inline void kernlift_exiting(void) { kernlift_abandon_driver("the program is exiting"); }

/* What a driver may change while it starts or compiles. */
typedef struct {
    kernlift_children children;
    kernlift_signals signals;
} kernlift_process;

static inline void kernlift_save_process(kernlift_process *process) {
    kernlift_allow_children(&process->children);
    kernlift_save_signals(&process->signals);
    kernlift_lend_generator();
}

static inline void kernlift_restore_process(const kernlift_process *process, kernlift_action *driver_sigfpe) {
#ifdef KERNLIFT_BEFORE_DRIVER
    /* A JVM takes that signal on other threads at any time. */
    driver_sigfpe = NULL;
#endif
    kernlift_restore_generator();
    kernlift_restore_signals(&process->signals, driver_sigfpe);
    kernlift_restore_children(&process->children);
    atexit(kernlift_exiting);
}

static inline void kernlift_device_open(kernlift_call *call) {
    int shortages = kernlift_find_shortages(0);
    const int may_start_children = !kernlift_is_reaping();
    kernlift_process process;
    if (!shortages && may_start_children && kernlift_has_broken_linker()) shortages = KERNLIFT_SHORT_OF_LINKER;
    kernlift_opencl_2.shortages = shortages;
    kernlift_opencl_2.flushes = call->unit.is_fast_math && call->flushes;
    if (shortages) {
        kernlift_allow_children(&process.children);
        if (!may_start_children || !kernlift_survives(call, kernlift_try_driver))
            kernlift_fail(call, "no OpenCL device works in a process with %s", kernlift_describe_shortage(shortages));
        kernlift_restore_children(&process.children);
        if (!kernlift_ok(call)) return;
    }
#ifdef KERNLIFT_BEFORE_DRIVER
    kernlift_allow_children(&process.children);
    KERNLIFT_BEFORE_DRIVER();
    kernlift_restore_children(&process.children);
#endif
    kernlift_save_process(&process);
    kernlift_connect_first(call);
    kernlift_restore_process(&process, &kernlift_state(0)->sigfpe);
    if (kernlift_ok(call) && kernlift_state(0)->has_workers) kernlift_bind_workers(call);
}

static inline int kernlift_device_join(kernlift_call *call) {
    kernlift_opencl *state;
    kernlift_process process;
    if (call->device >= kernlift_opencl_2.count) return 0;
    state = kernlift_state(call->device);
    if (!state->driver.problem[0] && (kernlift_state(0)->features & ~state->features))
        return kernlift_fail(call, "%s can do less than the first", state->driver.device);
    kernlift_save_process(&process);
    kernlift_connect(call);
    kernlift_restore_process(&process, &state->sigfpe);
    return kernlift_ok(call) && kernlift_limit_device_set(&state->driver);
}

/* Fails the call if a compilation might abort for a shortage that has come about since the driver started. */
static inline int kernlift_may_compile(kernlift_call *call) {
    const int shortages = kernlift_find_shortages(1) & ~(kernlift_opencl_2.shortages & ~KERNLIFT_CONSUMABLES);
    if (shortages) kernlift_fail(call, "no kernel is compiled in a process that now has %s", kernlift_describe_shortage(shortages));
    if (kernlift_is_pocl(kernlift_state(call->device)) && kernlift_is_reaping())
        kernlift_fail(call, "no kernel is compiled while another thread waits for any child, as it would take the driver's linker");
    return kernlift_ok(call);
}

static inline void kernlift_device_enter(kernlift_call *call) {
    if (kernlift_opencl_2.flushes && !call->flushes && (call->needs & (KERNLIFT_NEEDS_FLOAT | KERNLIFT_NEEDS_DOUBLE)))
        kernlift_fail(call, "the program no longer flushes denormals to zero, as its kernels do");
    kernlift_check_needs(call, call->needs);
}

static inline void kernlift_device_leave(void) {}

static inline int kernlift_device_is_entered(void) { return 0; }

#endif
