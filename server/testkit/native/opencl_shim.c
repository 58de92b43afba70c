/* Sits between a test program and its OpenCL driver, by way of the linker's --wrap.
 *   TESTKIT_FLOAT_CONFIG=N  the device reports these CL_FP_* bits for single precision
 *   TESTKIT_PLAIN=NAME      the devices with this in their names report no extensions
 *   TESTKIT_REFUSING=NAME   those give no context
 *   TESTKIT_OLD=NAME        those report OpenCL C 1.1
 *   TESTKIT_DEVICE_TYPE=N   the device reports these CL_DEVICE_TYPE_* bits
 *   TESTKIT_GROUP_LIMIT=N   kernels report this largest work group */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>

#include "faults.h"

/* Wraps a function that returns its status, or one that returns an object and stores its status. */
#define STATUS(function, parameters, arguments) \
    __typeof__(function) __real_##function;     \
    cl_int __wrap_##function parameters { return fails(#function) ? CL_OUT_OF_RESOURCES : __real_##function arguments; }
#define OBJECT(type, function, parameters, arguments)               \
    __typeof__(function) __real_##function;                         \
    type __wrap_##function parameters {                             \
        if (!fails(#function)) return __real_##function arguments;  \
        *status = CL_OUT_OF_RESOURCES;                              \
        return NULL;                                                \
    }

#define EVENTS cl_uint count, const cl_event *events, cl_event *event

STATUS(clGetPlatformIDs, (cl_uint room, cl_platform_id *ids, cl_uint *found), (room, ids, found))
STATUS(clGetDeviceIDs, (cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *found),
       (platform, type, room, ids, found))
STATUS(clBuildProgram,
       (cl_program program, cl_uint count, const cl_device_id *ids, const char *options, void *notify, void *data),
       (program, count, ids, options, notify, data))
STATUS(clSetKernelArg, (cl_kernel kernel, cl_uint at, size_t size, const void *value), (kernel, at, size, value))
STATUS(clEnqueueWriteBuffer,
       (cl_command_queue queue, cl_mem buffer, cl_bool block, size_t offset, size_t size, const void *host, EVENTS),
       (queue, buffer, block, offset, size, host, count, events, event))
STATUS(clEnqueueNDRangeKernel,
       (cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global,
        const size_t *local, EVENTS),
       (queue, kernel, dimensions, offset, global, local, count, events, event))
STATUS(clWaitForEvents, (cl_uint count, const cl_event *events), (count, events))

OBJECT(cl_command_queue, clCreateCommandQueue,
       (cl_context context, cl_device_id id, cl_command_queue_properties properties, cl_int *status),
       (context, id, properties, status))
OBJECT(cl_program, clCreateProgramWithSource,
       (cl_context context, cl_uint count, const char **lines, const size_t *lengths, cl_int *status),
       (context, count, lines, lengths, status))
OBJECT(cl_kernel, clCreateKernel, (cl_program program, const char *name, cl_int *status), (program, name, status))

__typeof__(clGetDeviceInfo) __real_clGetDeviceInfo;
static int is_named(cl_device_id id, const char *variable) {
    char name[256] = "";
    __real_clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name, name, NULL);
    return getenv(variable) && strstr(name, getenv(variable));
}

__typeof__(clCreateContext) __real_clCreateContext;
cl_context __wrap_clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                  void *notify, void *data, cl_int *status) {
    *status = CL_OUT_OF_RESOURCES;
    if (fails("clCreateContext") || is_named(*ids, "TESTKIT_REFUSING")) return NULL;
    return __real_clCreateContext(properties, count, ids, notify, data, status);
}

/* The buffers that this thread has made over the host's memory. */
static __thread struct {
    cl_mem buffer;
    char *start, *end;
} shared[256];

/* OpenCL leaves open what a kernel does with two of them that overlap. */
static void note_shared(cl_mem buffer, char *start, size_t size) {
    int vacant = 0;
    for (int at = 0; at < 256; at++) {
        if (!shared[at].buffer) vacant = at;
        if (!shared[at].buffer || shared[at].end <= start || start + size <= shared[at].start) continue;
        fprintf(stderr, "testkit: two buffers lie over the same host memory\n");
        _exit(70);
    }
    shared[vacant] = (__typeof__(*shared)){buffer, start, start + size};
}

/* The runtime may keep a large buffer of the device's own for its next call. */
static int must_be_freed(cl_mem buffer) {
    size_t size = 0;
    void *host = NULL;
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
    return host || size < 1 << 20;
}

__typeof__(clCreateBuffer) __real_clCreateBuffer;
cl_mem __wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    cl_mem buffer = fails("clCreateBuffer") ? NULL : __real_clCreateBuffer(context, flags, size, host, status);
    if (buffer) count_buffers(must_be_freed(buffer));
    if (buffer && host) note_shared(buffer, host, size);
    return buffer;
}

__typeof__(clReleaseMemObject) __real_clReleaseMemObject;
cl_int __wrap_clReleaseMemObject(cl_mem buffer) {
    count_buffers(-must_be_freed(buffer));
    for (int at = 0; at < 256; at++)
        if (shared[at].buffer == buffer) shared[at].buffer = NULL;
    return __real_clReleaseMemObject(buffer);
}

/* A read that fails leaves garbage behind. */
__typeof__(clEnqueueReadBuffer) __real_clEnqueueReadBuffer;
cl_int __wrap_clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool block, size_t offset, size_t size,
                                  void *host, EVENTS) {
    memset(host, 0xa5, size);
    if (fails("clEnqueueReadBuffer")) return CL_OUT_OF_RESOURCES;
    return __real_clEnqueueReadBuffer(queue, buffer, block, offset, size, host, count, events, event);
}

cl_int __wrap_clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t size, void *value, size_t *needed) {
    const char *config = getenv("TESTKIT_FLOAT_CONFIG"), *type = getenv("TESTKIT_DEVICE_TYPE");
    if (fails("clGetDeviceInfo")) return CL_OUT_OF_RESOURCES;
    const cl_int status = __real_clGetDeviceInfo(id, what, size, value, needed);
    if (value && what == CL_DEVICE_SINGLE_FP_CONFIG && config) *(cl_device_fp_config *)value = atol(config);
    if (value && what == CL_DEVICE_TYPE && type) *(cl_device_type *)value = atol(type);
    if (value && what == CL_DEVICE_OPENCL_C_VERSION && is_named(id, "TESTKIT_OLD")) ((char *)value)[strlen("OpenCL C 1.")] = '1';
    if (value && what == CL_DEVICE_EXTENSIONS && is_named(id, "TESTKIT_PLAIN")) *(char *)value = '\0';
    return status;
}

__typeof__(clGetKernelWorkGroupInfo) __real_clGetKernelWorkGroupInfo;
cl_int __wrap_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info what, size_t size,
                                       void *value, size_t *needed) {
    const char *limit = getenv("TESTKIT_GROUP_LIMIT");
    if (fails("clGetKernelWorkGroupInfo")) return CL_OUT_OF_RESOURCES;
    const cl_int status = __real_clGetKernelWorkGroupInfo(kernel, id, what, size, value, needed);
    if (what == CL_KERNEL_WORK_GROUP_SIZE && limit) *(size_t *)value = atol(limit);
    return status;
}
