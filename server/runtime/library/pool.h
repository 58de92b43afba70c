/* kernlift runtime: buffers that last for one call. A block's steps ask for the same sizes again and again. */
#ifndef KERNLIFT_POOL_H
#define KERNLIFT_POOL_H

#include "device.h"

/* No system's pages are larger. */
#define KERNLIFT_STAGING_ALIGNMENT ((size_t)1 << 16)

/* Memory of the host's for an array on its way. That which is kept is pinned, and has its pages to itself: the pointer
 * that malloc gave lies just before them. NULL after a failure. */
static inline unsigned char *kernlift_take_staging(kernlift_call *call, size_t size) {
    void *evicted = NULL, *allocation, **pages = NULL;
    kernlift_spare *spare = kernlift_take_spare(&kernlift_spare_staging_1, kernlift_device_driver(), size, &evicted);
    if (evicted) {
        kernlift_device_unpin(evicted);
        free(((void **)evicted)[-1]);
    }
    if (!spare) return (unsigned char *)kernlift_allocated(call, malloc(size));
    if (spare->item) return (unsigned char *)spare->item;
    if ((allocation = kernlift_allocated(call, malloc(size + 2 * KERNLIFT_STAGING_ALIGNMENT))) != NULL) {
        pages = (void **)(((uintptr_t)allocation | (KERNLIFT_STAGING_ALIGNMENT - 1)) + 1);
        pages[-1] = allocation;
        kernlift_device_pin(pages, ((size - 1) | (KERNLIFT_STAGING_ALIGNMENT - 1)) + 1);
    }
    kernlift_fill_spare(&kernlift_spare_staging_1, spare, pages);
    return (unsigned char *)pages;
}

static inline void *kernlift_take_buffer(kernlift_call *call, size_t size) {
    kernlift_block *block = call->block;
    for (int at = 0; block && at < block->pool_size; at++) {
        void *buffer = block->pool[at].buffer;
        if (block->pool[at].size != size || block->pool[at].device != call->device) continue;
        block->pool[at] = block->pool[--block->pool_size];
        return buffer;
    }
    return kernlift_device_allocate(call, size);
}

static inline void kernlift_pool_buffer(kernlift_block *block, void *buffer, size_t size, int device) {
    if (block->pool_size == KERNLIFT_MAX_POOLED) {
        kernlift_device_free(block->pool[0].buffer);
        memmove(block->pool, block->pool + 1, (size_t)--block->pool_size * sizeof *block->pool);
    }
    block->pool[block->pool_size].buffer = buffer;
    block->pool[block->pool_size].device = device;
    block->pool[block->pool_size++].size = size;
}

static inline void kernlift_return_buffer(const kernlift_call *call, void *buffer, size_t size) {
    if (!call->block || kernlift_is_split(call))
        kernlift_device_free(buffer);
    else
        kernlift_pool_buffer(call->block, buffer, size, call->device);
}

/* Gives an array a buffer of its own. */
static inline void kernlift_allocate(kernlift_array *array, size_t size) {
    array->device.allocated = size;
    array->device.buffer = kernlift_take_buffer(array->call, size);
}

static inline void kernlift_deallocate(const kernlift_array *array) {
    if (array->device.in_place)
        kernlift_device_free(array->device.buffer);
    else
        kernlift_return_buffer(array->call, array->device.buffer, array->device.allocated);
}

#endif
