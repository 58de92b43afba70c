/* kernlift runtime: what the OpenCL devices can do, and which of them a process uses. */
#ifndef KERNLIFT_OPENCL_CHOICE_H
#define KERNLIFT_OPENCL_CHOICE_H

#include "device.h"
#include "names.h"

/* OpenCL does not say what share of a device's memory is free. */
#define KERNLIFT_USABLE_MEMORY 0.8

typedef struct {
    kernlift_driver driver;
    cl_device_id device;
    cl_platform_id platform;
    cl_device_type type;
    cl_context context;
    cl_command_queue queue;
    int features; /* the needs that it meets */
    int is_cpu;
    int reorders; /* its compiler may reorder floating-point sums */
    cl_uint address_bits, cores;
    long long group_limits[3];
    kernlift_action sigfpe; /* the driver's handler, if it has one */
    int has_workers;        /* it is PoCL, and runs kernels on several threads of its own */
    cl_uint *core_table;    /* of those (opencl_cores.h) */
    cl_uint turn;
} kernlift_opencl;

typedef struct {
    kernlift_device_set all;
    kernlift_opencl devices[KERNLIFT_MAX_CHOSEN];
    int count;     /* of those that are chosen */
    int shortages; /* those with which the driver has been tried */
    int flushes;   /* the program is built with -ffast-math and flushes denormals, so kernels may too */
} kernlift_opencl_devices;

KERNLIFT_SHARED(kernlift_opencl_devices, kernlift_opencl_2);

static inline kernlift_opencl *kernlift_state(int device) { return &kernlift_opencl_2.devices[device]; }

/* Fails the call if an OpenCL function did. Returns whether the call is still good. */
static inline int kernlift_check(kernlift_call *call, const char *function, cl_int status) {
    const int no_room = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE;
    if (status == CL_SUCCESS) return kernlift_ok(call);
    /* What a context does after a kernel has ended abnormally is left to each driver. */
    if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) kernlift_abandon_driver("an earlier kernel ended abnormally");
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
    if (text) kernlift_check(call, "clGetDeviceInfo", clGetDeviceInfo(device, what, size, text, NULL));
    return text;
}

/* Lists the devices of all platforms. A platform that does not answer is passed over. */
static inline cl_uint kernlift_list_devices(cl_device_id devices[KERNLIFT_MAX_DEVICES]) {
    cl_platform_id platforms[KERNLIFT_MAX_DEVICES];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(KERNLIFT_MAX_DEVICES, platforms, &platform_count) != CL_SUCCESS) return 0;
    for (cl_uint at = 0; at < platform_count && at < KERNLIFT_MAX_DEVICES && count < KERNLIFT_MAX_DEVICES; at++) {
        const cl_uint left = KERNLIFT_MAX_DEVICES - count;
        cl_uint found = 0;
        if (clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, left, devices + count, &found) == CL_SUCCESS)
            count += found < left ? found : left;
    }
    return count;
}

/* Why no kernel can be built for a device, or NULL. */
static inline const char *kernlift_why_unusable(kernlift_call *call, cl_device_id device) {
    char *version = kernlift_query_text(call, device, CL_DEVICE_OPENCL_C_VERSION);
    const int is_old = version && (strncmp(version, "OpenCL C 1.0", 12) == 0 || strncmp(version, "OpenCL C 1.1", 12) == 0);
    cl_bool is_available, has_compiler;
    free(version);
    kernlift_query(call, device, CL_DEVICE_AVAILABLE, &is_available, sizeof is_available);
    kernlift_query(call, device, CL_DEVICE_COMPILER_AVAILABLE, &has_compiler, sizeof has_compiler);
    return is_old ? "is older than OpenCL 1.2" : !is_available ? "is not available" : !has_compiler ? "has no compiler" : NULL;
}

static inline int kernlift_is_intel(cl_platform_id platform) {
    char vendor[KERNLIFT_REASON_SIZE] = "";
    return clGetPlatformInfo(platform, CL_PLATFORM_VENDOR, sizeof vendor - 1, vendor, NULL) == CL_SUCCESS && strstr(vendor, "Intel");
}

/* The needs that a device meets. */
static inline int kernlift_features(const char *extensions, cl_device_fp_config single) {
    const cl_device_fp_config ieee = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | (kernlift_opencl_2.flushes ? 0 : CL_FP_DENORM);
    int features = 0;
    if (strstr(extensions, "cl_khr_fp64")) features |= KERNLIFT_NEEDS_DOUBLE | KERNLIFT_NEEDS_DIVISION_MACROS;
    if ((single & ieee) == ieee) features |= KERNLIFT_NEEDS_FLOAT;
    if (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) features |= KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION | KERNLIFT_NEEDS_DIVISION_MACROS;
    if (strstr(extensions, "cl_khr_int64_base_atomics") && strstr(extensions, "cl_khr_int64_extended_atomics"))
        features |= KERNLIFT_NEEDS_ATOMICS_64;
    return features;
}

/* Finds out what a device can do. Fails the call if it can run no kernel at all. */
static inline void kernlift_inspect_device(kernlift_call *call, kernlift_opencl *state) {
    const uint16_t one = 1;
    char *name = kernlift_query_text(call, state->device, CL_DEVICE_NAME);
    char *extensions = kernlift_query_text(call, state->device, CL_DEVICE_EXTENSIONS);
    const char *unfitness = kernlift_why_unusable(call, state->device);
    cl_device_fp_config single;
    cl_bool little_endian, has_watchdog = CL_FALSE;
    cl_ulong memory, largest_buffer;
    size_t group_limits[16];

    kernlift_query(call, state->device, CL_DEVICE_SINGLE_FP_CONFIG, &single, sizeof single);
    kernlift_query(call, state->device, CL_DEVICE_ENDIAN_LITTLE, &little_endian, sizeof little_endian);
    kernlift_query(call, state->device, CL_DEVICE_ADDRESS_BITS, &state->address_bits, sizeof state->address_bits);
    kernlift_query(call, state->device, CL_DEVICE_MAX_WORK_ITEM_SIZES, group_limits, sizeof group_limits);
    kernlift_query(call, state->device, CL_DEVICE_MAX_COMPUTE_UNITS, &state->cores, sizeof state->cores);
    kernlift_query(call, state->device, CL_DEVICE_TYPE, &state->type, sizeof state->type);
    kernlift_query(call, state->device, CL_DEVICE_PLATFORM, &state->platform, sizeof(cl_platform_id));
    kernlift_query(call, state->device, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory);
    kernlift_query(call, state->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &largest_buffer, sizeof largest_buffer);
    if (extensions && strstr(extensions, "cl_nv_device_attribute_query"))
        kernlift_query(call, state->device, 0x4005 /* CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV */, &has_watchdog, sizeof has_watchdog);
    state->driver.memory = KERNLIFT_USABLE_MEMORY * (double)memory;
    state->driver.largest_buffer = (double)largest_buffer;
    state->driver.launch_limit = has_watchdog ? 8e9 * state->cores : 0;
    state->type &= ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT;
    /* A simulator claims to be of every type. */
    state->is_cpu = state->type == CL_DEVICE_TYPE_CPU;
    if (name) kernlift_append(state->driver.device, "%s", name);
    if (name && extensions && kernlift_ok(call)) {
        if (unfitness) kernlift_fail(call, "%s %s", name, unfitness);
        for (int at = 0; at < 3; at++) state->group_limits[at] = kernlift_max(1, (long long)group_limits[at]);
        state->features = kernlift_features(extensions, single);
        state->reorders = kernlift_is_intel(state->platform);
        if (!little_endian != !*(const unsigned char *)&one) kernlift_fail(call, "the device's byte order differs");
    }
    free(name);
    free(extensions);
}

static inline int kernlift_lacking(const kernlift_opencl *state, int needs) {
    const int exactness = KERNLIFT_NEEDS_FLOAT | KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION;
    return needs & KERNLIFT_NEEDS_ANY & ~state->features & ~(needs & KERNLIFT_FAST_MATH ? exactness : 0);
}

static inline int kernlift_check_needs(kernlift_call *call, int needs) {
    const int lacking = kernlift_lacking(kernlift_state(call->device), needs);
    if (lacking & KERNLIFT_NEEDS_DOUBLE) kernlift_fail(call, "the device has no double precision");
    if (lacking & KERNLIFT_NEEDS_ATOMICS_64) kernlift_fail(call, "the device has no 64-bit atomics");
    if (lacking & KERNLIFT_NEEDS_FLOAT)
        kernlift_fail(call, "the device's floats lack denormals or IEEE rounding (the setting fast-math accepts that)");
    if (lacking)
        kernlift_fail(call, "the device does not round float division and square roots correctly (the setting fast-math accepts that)");
    return kernlift_ok(call);
}

/* First come the devices that can run the kernel at hand, of those the GPUs, and of those the ones that can run
 * most others. A device that has a problem has rank 0. */
static inline int kernlift_rank(const kernlift_opencl *state, int needs) {
    int rank = 1 + 16 * !kernlift_lacking(state, needs) + 8 * !!(state->type & CL_DEVICE_TYPE_GPU);
    for (int features = state->features & ~KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION; features; features >>= 1) rank += features & 1;
    return state->driver.problem[0] ? 0 : rank;
}

/* Inspects all devices, and notes what is wrong with each as its problem. Returns their number. */
static inline int kernlift_inspect_devices(kernlift_opencl found[KERNLIFT_MAX_DEVICES]) {
    cl_device_id devices[KERNLIFT_MAX_DEVICES];
    const int count = (int)kernlift_list_devices(devices);
    for (int at = 0; at < count; at++) {
        kernlift_call inspection;
        memset(&inspection, 0, sizeof inspection);
        memset(&found[at], 0, sizeof *found);
        found[at].device = devices[at];
        kernlift_inspect_device(&inspection, &found[at]);
        kernlift_append(found[at].driver.problem, "%s", inspection.reason);
    }
    return count;
}

/* Chooses the devices that KERNLIFT_DEVICE names, or else the first of the best rank and then the others of its
 * kind and platform. */
static inline void kernlift_choose_devices(kernlift_call *call, const kernlift_opencl *found, int count, kernlift_choice *choice) {
    const char *wanted = kernlift_variable("KERNLIFT_DEVICE");
    int best = 0;
    choice->count = count;
    choice->chosen_count = 0;
    for (int at = 0; at < count; at++) {
        memcpy(choice->names[at], found[at].driver.device, sizeof *choice->names);
        if (kernlift_rank(&found[at], call->needs) > kernlift_rank(&found[best], call->needs)) best = at;
    }
    if (wanted) kernlift_choose_wanted(call, choice, wanted);
    if (count == 0) kernlift_fail(call, "there is no OpenCL device");
    if (wanted || count == 0) return;
    kernlift_choose(choice, best);
    for (int at = 0; at < count; at++) {
        const int is_alike = found[at].type == found[best].type && found[at].platform == found[best].platform;
        if (at != best && is_alike && kernlift_rank(&found[at], call->needs) == kernlift_rank(&found[best], call->needs))
            kernlift_choose(choice, at);
    }
}

#endif
