/* kernlift runtime: the memory of OpenCL devices. Each function has a job that calls the driver. */
#ifndef KERNLIFT_OPENCL_DEVICE_H
#define KERNLIFT_OPENCL_DEVICE_H

#include "opencl_start.h"
#include "windows.h"

/* A new buffer, over `host` unless that is NULL. */
typedef struct {
    cl_mem_flags flags;
    size_t size;
    void *host;
    cl_mem buffer;
} kernlift_allocation;

static inline void kernlift_allocate_job(kernlift_call *call, void *context) {
    kernlift_allocation *wanted = (kernlift_allocation *)context;
    cl_int status = CL_SUCCESS;
    wanted->buffer = clCreateBuffer(kernlift_state(call->device)->context, wanted->flags, wanted->size, wanted->host, &status);
    kernlift_check(call, "clCreateBuffer", status);
}

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_spares, kernlift_spare_buffers_1);
#ifdef __cplusplus
}
#endif

static inline void *kernlift_device_allocate(kernlift_call *call, size_t size) {
    kernlift_allocation wanted = {CL_MEM_READ_WRITE, size, NULL, NULL};
    void *evicted = NULL;
    kernlift_spare *spare = kernlift_take_spare(&kernlift_spare_buffers_1, kernlift_state(call->device), size, &evicted);
    if (evicted) kernlift_device_free(evicted);
    if (spare && spare->item) return spare->item;
    kernlift_drive_briefly(call, kernlift_allocate_job, &wanted);
    if (spare) kernlift_fill_spare(&kernlift_spare_buffers_1, spare, wanted.buffer);
    return wanted.buffer;
}

static inline void *kernlift_device_share(kernlift_call *call, void *host, size_t size, int is_written) {
    kernlift_allocation wanted = {CL_MEM_USE_HOST_PTR, size, host, NULL};
    wanted.flags |= is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
    kernlift_drive_briefly(call, kernlift_allocate_job, &wanted);
    return wanted.buffer;
}

static inline void kernlift_free_job(kernlift_call *call, void *buffer) {
    (void)call;
    clReleaseMemObject((cl_mem)buffer);
}

/* A failure here can only leak memory, so the results stand. */
static inline void kernlift_device_free(void *buffer) {
    kernlift_call call;
    if (kernlift_leave_spare(&kernlift_spare_buffers_1, buffer)) return;
    call.failed = call.is_driven = 0;
    kernlift_drive_briefly(&call, kernlift_free_job, buffer);
}

/* Strips that travel between a buffer and the host. A plain range is one strip. */
typedef struct {
    cl_mem buffer;
    size_t offset;
    void *host;
    kernlift_strips strips;
    int is_upload;
} kernlift_transfer;

static inline void kernlift_transfer_job(kernlift_call *call, void *context) {
    const kernlift_transfer *transfer = (const kernlift_transfer *)context;
    const cl_command_queue queue = kernlift_state(call->device)->queue;
    const cl_mem buffer = transfer->buffer;
    const size_t offset = transfer->offset, width = transfer->strips.width, pitch = transfer->strips.pitch;
    const size_t origin[3] = {pitch ? offset % pitch : 0, pitch ? offset / pitch : 0, 0}, start[3] = {0, 0, 0};
    const size_t region[3] = {width, (size_t)transfer->strips.count, 1};
    void *host = transfer->host;
    /* A driver's own wait would sleep. */
    const cl_bool blocks = !kernlift_state(call->device)->has_workers;
    cl_event event = NULL, *awaited = blocks ? NULL : &event;
    if (region[1] == 1 && transfer->is_upload)
        kernlift_check(call, "clEnqueueWriteBuffer", clEnqueueWriteBuffer(queue, buffer, blocks, offset, width, host, 0, NULL, awaited));
    else if (region[1] == 1)
        kernlift_check(call, "clEnqueueReadBuffer", clEnqueueReadBuffer(queue, buffer, blocks, offset, width, host, 0, NULL, awaited));
    else if (transfer->is_upload)
        kernlift_check(call, "clEnqueueWriteBufferRect",
                       clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, origin, start, region, pitch, 0, pitch, 0, host, 0, NULL, NULL));
    else
        kernlift_check(call, "clEnqueueReadBufferRect",
                       clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, start, region, pitch, 0, width, 0, host, 0, NULL, NULL));
    if (!event) return;
    kernlift_check(call, "clWaitForEvents", kernlift_await(call, event));
    clReleaseEvent(event);
}

static inline void kernlift_device_write_strips(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                                kernlift_strips strips) {
    kernlift_transfer transfer = {(cl_mem)buffer, offset, (void *)(uintptr_t)host, strips, 1};
    kernlift_drive_briefly(call, kernlift_transfer_job, &transfer);
}

static inline void kernlift_device_read_strips(kernlift_call *call, void *buffer, size_t offset, void *host,
                                               kernlift_strips strips) {
    kernlift_transfer transfer = {(cl_mem)buffer, offset, host, strips, 0};
    kernlift_drive_briefly(call, kernlift_transfer_job, &transfer);
}

static inline kernlift_strips kernlift_one_strip(size_t size) {
    kernlift_strips strips;
    strips.width = strips.pitch = size;
    strips.count = 1;
    return strips;
}

static inline void kernlift_device_write(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                         size_t size) {
    kernlift_device_write_strips(call, buffer, offset, host, kernlift_one_strip(size));
}

/* OpenCL has no way to pin memory of the program's own. */
static inline void kernlift_device_pin(void *pages, size_t size) { (void)pages, (void)size; }
static inline void kernlift_device_unpin(void *pages) { (void)pages; }

static inline void kernlift_device_start_write(kernlift_call *call, void *buffer, size_t offset, const void *host, size_t size) {
    kernlift_device_write(call, buffer, offset, host, size);
}

static inline void kernlift_device_read(kernlift_call *call, void *buffer, size_t offset, void *host, size_t size) {
    kernlift_device_read_strips(call, buffer, offset, host, kernlift_one_strip(size));
}

typedef struct {
    cl_mem source, target;
    size_t from, to, size;
} kernlift_device_copying;

static inline void kernlift_copy_job(kernlift_call *call, void *context) {
    const kernlift_device_copying *copy = (const kernlift_device_copying *)context;
    const cl_command_queue queue = kernlift_state(call->device)->queue;
    const cl_int status = clEnqueueCopyBuffer(queue, copy->source, copy->target, copy->from, copy->to, copy->size, 0, NULL, NULL);
    kernlift_check(call, "clEnqueueCopyBuffer", status == CL_SUCCESS ? clFinish(queue) : status);
}

static inline void kernlift_device_copy(kernlift_call *call, void *target, size_t to, void *source, size_t from,
                                        size_t size) {
    kernlift_device_copying copy = {(cl_mem)source, (cl_mem)target, from, to, size};
    kernlift_drive_briefly(call, kernlift_copy_job, &copy);
}

static inline void kernlift_wait_job(kernlift_call *call, void *nothing) {
    const int devices = call->block ? call->block->device_count : 1;
    /* One wait cannot have the events of several contexts. */
    const int batch = devices > 1 ? 1 : call->pending_count;
    cl_event events[KERNLIFT_MAX_PENDING];
    cl_int status = CL_SUCCESS;
    (void)nothing;
    for (int at = 0; at < call->pending_count; at++) events[at] = (cl_event)call->pending[at];
    /* A wait for all would wake up for each. */
    if (devices == 1) status = kernlift_await(call, events[call->pending_count - 1]);
    for (int at = 0; at < call->pending_count && status == CL_SUCCESS; at += batch) status = clWaitForEvents((cl_uint)batch, events + at);
    for (int device = 0; device < devices && status != CL_SUCCESS; device++) clFinish(kernlift_state(device)->queue);
    kernlift_check(call, "clWaitForEvents", status);
    for (int at = 0; at < call->pending_count; at++) clReleaseEvent(events[at]);
}

static inline void kernlift_device_wait(kernlift_call *call) {
    (call->block && call->block->device_count > 1 ? kernlift_drive : kernlift_drive_waiting)(call, kernlift_wait_job, NULL);
}

#endif
