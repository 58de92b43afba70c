/* kernlift runtime: the OpenCL devices and their memory. Each has one context and one queue in a
 * process, and every call to the driver is made under the lock. */
#ifndef KERNLIFT_OPENCL_DEVICE_H
#define KERNLIFT_OPENCL_DEVICE_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#ifdef __APPLE__
#ifndef CL_SILENCE_DEPRECATION
#define CL_SILENCE_DEPRECATION
#endif
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include "names.h"
#include "opencl_signals.h"
#include "windows.h"

/* What a kernel needs from its device. */
enum {
    KERNLIFT_NEEDS_DOUBLE = 1,
    KERNLIFT_NEEDS_FLOAT = 2,                /* with denormals, infinities and NaNs */
    KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION = 4, /* and square root */
    KERNLIFT_NEEDS_ATOMICS_64 = 8,
    KERNLIFT_FAST_MATH = 16 /* not a need, but leave to trade accuracy for speed */
};

typedef struct {
    kernlift_driver driver;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    int features; /* the needs that it meets */
    int is_cpu;
    cl_uint address_bits, cores;
    long long group_limits[3];
    kernlift_action sigfpe; /* the driver's handler, if it has one */
} kernlift_opencl;

typedef struct {
    kernlift_team team;
    kernlift_opencl others[KERNLIFT_MAX_TEAM - 1];
} kernlift_opencl_team;

KERNLIFT_SHARED(kernlift_opencl, kernlift_opencl_1);
KERNLIFT_SHARED(kernlift_opencl_team, kernlift_opencl_team_1);

static inline kernlift_opencl *kernlift_state(int device) {
    return device > 0 ? &kernlift_opencl_team_1.others[device - 1] : &kernlift_opencl_1;
}

/* Fails the call if an OpenCL function did. Returns whether the call is still good. */
static inline int kernlift_check(kernlift_call *call, const char *function, cl_int status) {
    const int no_room = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE;
    if (status == CL_SUCCESS) return kernlift_ok(call);
    return kernlift_fail(call, "%s failed with error %d%s", function, (int)status,
                         no_room ? " (not enough device memory)" : "");
}

static inline void kernlift_query(kernlift_call *call, cl_device_id device, cl_device_info what, void *value,
                                  size_t size) {
    memset(value, 0, size);
    if (kernlift_ok(call)) kernlift_check(call, "clGetDeviceInfo", clGetDeviceInfo(device, what, size, value, NULL));
}

/* A property that is a string, for the caller to free. NULL after a failure. */
static inline char *kernlift_query_text(kernlift_call *call, cl_device_id device, cl_device_info what) {
    size_t size = 0;
    char *text;
    if (!kernlift_check(call, "clGetDeviceInfo", clGetDeviceInfo(device, what, 0, NULL, &size))) return NULL;
    text = (char *)kernlift_allocated(call, calloc(size + 1, 1));
    if (text) kernlift_query(call, device, what, text, size);
    return text;
}

/* Lists the devices of all platforms. A platform that does not answer is passed over. */
static inline cl_uint kernlift_list_devices(cl_device_id devices[KERNLIFT_MAX_DEVICES]) {
    cl_platform_id platforms[KERNLIFT_MAX_DEVICES];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(KERNLIFT_MAX_DEVICES, platforms, &platform_count) != CL_SUCCESS) return 0;
    for (cl_uint at = 0; at < platform_count && at < KERNLIFT_MAX_DEVICES && count < KERNLIFT_MAX_DEVICES; at++) {
        const cl_uint room = KERNLIFT_MAX_DEVICES - count;
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, room, devices + count, &found) == CL_SUCCESS)
            count += found < room ? found : room;
    }
    return count;
}

/* Why no kernel can be built for a device, or NULL. */
static inline const char *kernlift_unfitness(kernlift_call *call, cl_device_id device) {
    char *version = kernlift_query_text(call, device, CL_DEVICE_OPENCL_C_VERSION);
    const int is_old = version && (strncmp(version, "OpenCL C 1.0", 12) == 0 || strncmp(version, "OpenCL C 1.1", 12) == 0);
    cl_bool is_available, has_compiler;
    free(version);
    kernlift_query(call, device, CL_DEVICE_AVAILABLE, &is_available, sizeof is_available);
    kernlift_query(call, device, CL_DEVICE_COMPILER_AVAILABLE, &has_compiler, sizeof has_compiler);
    return is_old ? "is older than OpenCL 1.2" : !is_available ? "is not available" : !has_compiler ? "has no compiler" : NULL;
}

/* The call's device: one that KERNLIFT_DEVICE names, or else the first GPU or the first device that is fit, and
 * then those of its kind and platform. NULL if there are not that many. */
static inline cl_device_id kernlift_choose_device(kernlift_call *call) {
    const char *wanted = kernlift_variable("KERNLIFT_DEVICE");
    cl_device_id devices[KERNLIFT_MAX_DEVICES];
    cl_device_type types[KERNLIFT_MAX_DEVICES] = {0};
    cl_platform_id platforms[KERNLIFT_MAX_DEVICES] = {0};
    kernlift_choice choice;
    int first = 0;
    choice.count = (int)kernlift_list_devices(devices);
    choice.chosen_count = 0;
    for (int at = choice.count - 1; at >= 0; at--) {
        char *name = wanted ? kernlift_query_text(call, devices[at], CL_DEVICE_NAME) : NULL;
        snprintf(choice.names[at], sizeof *choice.names, "%s", name ? name : "");
        free(name);
        kernlift_query(call, devices[at], CL_DEVICE_TYPE, &types[at], sizeof *types);
        kernlift_query(call, devices[at], CL_DEVICE_PLATFORM, &platforms[at], sizeof(cl_platform_id));
        types[at] &= ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT;
        if (!wanted && kernlift_unfitness(call, devices[at])) types[at] = 0;
        if ((types[at] & CL_DEVICE_TYPE_GPU) || (types[at] && !(types[first] & CL_DEVICE_TYPE_GPU))) first = at;
    }
    if (wanted && kernlift_ok(call)) kernlift_choose_wanted(call, &choice, wanted);
    for (int at = first; at < choice.count && !wanted; at++)
        if (types[at] == types[first] && platforms[at] == platforms[first]) kernlift_choose(&choice, at);
    if (choice.count == 0) kernlift_fail(call, "there is no OpenCL device");
    return kernlift_ok(call) && call->device < choice.chosen_count ? devices[choice.chosen[call->device]] : NULL;
}

/* Finds out what the chosen device can do. */
static inline void kernlift_inspect_device(kernlift_call *call, kernlift_opencl *state) {
    const cl_device_fp_config ieee = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    const uint16_t one = 1;
    char *name = kernlift_query_text(call, state->device, CL_DEVICE_NAME);
    char *extensions = kernlift_query_text(call, state->device, CL_DEVICE_EXTENSIONS);
    const char *unfitness = kernlift_unfitness(call, state->device);
    cl_device_fp_config single;
    cl_device_type type;
    cl_bool little_endian;
    cl_ulong memory, largest_buffer;
    size_t group_limits[16];

    kernlift_query(call, state->device, CL_DEVICE_SINGLE_FP_CONFIG, &single, sizeof single);
    kernlift_query(call, state->device, CL_DEVICE_ENDIAN_LITTLE, &little_endian, sizeof little_endian);
    kernlift_query(call, state->device, CL_DEVICE_ADDRESS_BITS, &state->address_bits, sizeof state->address_bits);
    kernlift_query(call, state->device, CL_DEVICE_MAX_WORK_ITEM_SIZES, group_limits, sizeof group_limits);
    kernlift_query(call, state->device, CL_DEVICE_MAX_COMPUTE_UNITS, &state->cores, sizeof state->cores);
    kernlift_query(call, state->device, CL_DEVICE_TYPE, &type, sizeof type);
    kernlift_query(call, state->device, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory);
    kernlift_query(call, state->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &largest_buffer, sizeof largest_buffer);
    /* OpenCL does not say how much of it is free. */
    state->driver.memory = 0.8 * (double)memory;
    state->driver.largest_buffer = (double)largest_buffer;
    /* A simulator claims to be of every type. */
    state->is_cpu = (type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU;
    if (name && extensions && kernlift_ok(call)) {
        kernlift_trace(call, "device %s", name);
        kernlift_append(state->driver.device, "%s", name);
        if (unfitness) kernlift_fail(call, "%s %s", name, unfitness);
        for (int at = 0; at < 3; at++) state->group_limits[at] = kernlift_max(1, (long long)group_limits[at]);
        if (strstr(extensions, "cl_khr_fp64")) state->features |= KERNLIFT_NEEDS_DOUBLE;
        if ((single & ieee) == ieee) state->features |= KERNLIFT_NEEDS_FLOAT;
        if (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) state->features |= KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION;
        if (strstr(extensions, "cl_khr_int64_base_atomics") && strstr(extensions, "cl_khr_int64_extended_atomics"))
            state->features |= KERNLIFT_NEEDS_ATOMICS_64;
        if (!little_endian != !*(const unsigned char *)&one) kernlift_fail(call, "the device's byte order differs");
    }
    free(name);
    free(extensions);
}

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

static inline kernlift_driver *kernlift_device_driver(void) { return &kernlift_opencl_1.driver; }

static inline kernlift_team *kernlift_device_team(void) { return &kernlift_opencl_team_1.team; }

static inline void kernlift_device_open(kernlift_call *call) {
    const cl_command_queue_properties properties = call->trial ? CL_QUEUE_PROFILING_ENABLE : 0;
    kernlift_opencl *state = kernlift_state(call->device);
    kernlift_signals signals;
    cl_platform_id platform;
    cl_int status = CL_SUCCESS;

#ifdef KERNLIFT_BEFORE_DRIVER
    if (call->device == 0) KERNLIFT_BEFORE_DRIVER();
#endif
    kernlift_save_signals(&signals);
    if (call->device == 0) state->device = kernlift_choose_device(call);
    if (kernlift_ok(call)) kernlift_inspect_device(call, state);
    if (kernlift_opencl_1.features & ~state->features) kernlift_fail(call, "%s can do less than the first", state->driver.device);
    kernlift_query(call, state->device, CL_DEVICE_PLATFORM, &platform, sizeof(cl_platform_id));
    if (kernlift_ok(call)) {
        const cl_context_properties on_platform[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
        state->context = clCreateContext(on_platform, 1, &state->device, NULL, NULL, &status);
    }
    if (kernlift_check(call, "clCreateContext", status)) {
        state->queue = clCreateCommandQueue(state->context, state->device, properties, &status);
        if (!kernlift_check(call, "clCreateCommandQueue", status)) clReleaseContext(state->context);
    }
    state->driver.shares_memory = kernlift_ok(call) && state->is_cpu && kernlift_probe_sharing(state);
    kernlift_restore_signals(&signals, &state->sigfpe);
}

static inline int kernlift_device_join(kernlift_call *call) {
    const cl_device_id device = kernlift_choose_device(call);
    if (!device) return 0;
    kernlift_state(call->device)->device = device;
    kernlift_device_open(call);
    return kernlift_ok(call) && kernlift_admit(&kernlift_state(call->device)->driver);
}

static inline void kernlift_device_enter(kernlift_call *call) { (void)call; }

static inline void kernlift_device_leave(void) {}

static inline void *kernlift_device_allocate(kernlift_call *call, size_t size) {
    cl_int status = CL_SUCCESS;
    cl_mem buffer;
    kernlift_lock();
    buffer = clCreateBuffer(kernlift_state(call->device)->context, CL_MEM_READ_WRITE, size, NULL, &status);
    kernlift_unlock();
    kernlift_check(call, "clCreateBuffer", status);
    return buffer;
}

static inline void kernlift_device_write(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                         size_t size) {
    cl_int status;
    kernlift_lock();
    status = clEnqueueWriteBuffer(kernlift_state(call->device)->queue, (cl_mem)buffer, CL_TRUE, offset, size, host, 0, NULL, NULL);
    kernlift_unlock();
    kernlift_check(call, "clEnqueueWriteBuffer", status);
}

static inline void kernlift_device_read(kernlift_call *call, void *buffer, size_t offset, void *host, size_t size) {
    cl_int status;
    kernlift_lock();
    status = clEnqueueReadBuffer(kernlift_state(call->device)->queue, (cl_mem)buffer, CL_TRUE, offset, size, host, 0, NULL, NULL);
    kernlift_unlock();
    kernlift_check(call, "clEnqueueReadBuffer", status);
}

static inline void kernlift_device_write_strips(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                                kernlift_strips strips) {
    const size_t origin[3] = {offset % strips.pitch, offset / strips.pitch, 0}, start[3] = {0, 0, 0};
    const size_t region[3] = {strips.width, (size_t)strips.count, 1};
    cl_int status;
    kernlift_lock();
    status = clEnqueueWriteBufferRect(kernlift_state(call->device)->queue, (cl_mem)buffer, CL_TRUE, origin, start, region,
                                      strips.pitch, 0, strips.pitch, 0, host, 0, NULL, NULL);
    kernlift_unlock();
    kernlift_check(call, "clEnqueueWriteBufferRect", status);
}

static inline void kernlift_device_read_strips(kernlift_call *call, void *buffer, size_t offset, void *host,
                                               kernlift_strips strips) {
    const size_t origin[3] = {offset % strips.pitch, offset / strips.pitch, 0}, start[3] = {0, 0, 0};
    const size_t region[3] = {strips.width, (size_t)strips.count, 1};
    cl_int status;
    kernlift_lock();
    status = clEnqueueReadBufferRect(kernlift_state(call->device)->queue, (cl_mem)buffer, CL_TRUE, origin, start, region,
                                     strips.pitch, 0, strips.width, 0, host, 0, NULL, NULL);
    kernlift_unlock();
    kernlift_check(call, "clEnqueueReadBufferRect", status);
}

static inline void kernlift_device_copy(kernlift_call *call, void *target, size_t to, void *source, size_t from,
                                        size_t size) {
    cl_int status;
    kernlift_lock();
    status = clEnqueueCopyBuffer(kernlift_state(call->device)->queue, (cl_mem)source, (cl_mem)target, from, to, size, 0, NULL, NULL);
    if (status == CL_SUCCESS) status = clFinish(kernlift_state(call->device)->queue);
    kernlift_unlock();
    kernlift_check(call, "clEnqueueCopyBuffer", status);
}

static inline void *kernlift_device_share(kernlift_call *call, void *host, size_t size, int is_written) {
    const cl_mem_flags flags = CL_MEM_USE_HOST_PTR | (is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
    cl_int status = CL_SUCCESS;
    cl_mem buffer;
    kernlift_lock();
    buffer = clCreateBuffer(kernlift_state(call->device)->context, flags, size, host, &status);
    kernlift_unlock();
    kernlift_check(call, "clCreateBuffer", status);
    return buffer;
}

static inline void kernlift_device_wait(kernlift_call *call) {
    const int devices = call->block ? call->block->team_size : 1;
    /* One wait cannot have the events of several contexts. */
    const int batch = devices > 1 ? 1 : call->pending_count;
    cl_event events[KERNLIFT_MAX_PENDING];
    cl_int status = CL_SUCCESS;
    for (int at = 0; at < call->pending_count; at++) events[at] = (cl_event)call->pending[at];
    for (int at = 0; at < call->pending_count && status == CL_SUCCESS; at += batch) status = clWaitForEvents((cl_uint)batch, events + at);
    for (int device = 0; device < devices && status != CL_SUCCESS; device++) clFinish(kernlift_state(device)->queue);
    kernlift_check(call, "clWaitForEvents", status);
    for (int at = 0; at < call->pending_count; at++) clReleaseEvent(events[at]);
}

/* A failure here can only leak memory, so the results stand. */
static inline void kernlift_device_free(void *buffer) {
    kernlift_lock();
    clReleaseMemObject((cl_mem)buffer);
    kernlift_unlock();
}

#endif
