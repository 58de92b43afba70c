/* kernlift runtime: how a block's host code says which memory it touches, itself or through the C library. */
#ifndef KERNLIFT_HOST_CODE_H
#define KERNLIFT_HOST_CODE_H

#include "block.h"

/* Lets the host read `range`, and if `writes` also change it. */
KERNLIFT_API void kernlift_hand_over(kernlift_block *block, kernlift_interval range, int writes)
    KERNLIFT_SYMBOL(hand_over);

/* Lets the host do anything with any memory. Returns 0. */
KERNLIFT_API int kernlift_release(kernlift_block *block) KERNLIFT_SYMBOL(release);

/* Lets the host read any memory. Returns 1. */
KERNLIFT_API int kernlift_fetch(kernlift_block *block) KERNLIFT_SYMBOL(fetch);

/* Lets the host read the range that a step has declared of an array. */
KERNLIFT_API void kernlift_fetch_array(const kernlift_array *array) KERNLIFT_SYMBOL(fetch_array);

static inline void *kernlift_host_access(kernlift_block *block, const void *address, size_t size, int writes) {
    if (kernlift_holds_any(block)) kernlift_hand_over(block, kernlift_interval_at((uintptr_t)address, size), writes);
    return (void *)(uintptr_t)address;
}

/* Lets a launcher read a place, which an earlier step may have written through any name, and as any type. */
static inline void kernlift_will_inspect(const kernlift_call *call, uintptr_t start, size_t size) {
    if (kernlift_holds_any(call->block)) kernlift_hand_over(call->block, kernlift_interval_at(start, size), 0);
}

/* A place that the host reads, or writes and perhaps reads. */
#ifdef __cplusplus
#define KERNLIFT_AT(block, writes, ...) \
    (*(decltype(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#else
#define KERNLIFT_AT(block, writes, ...) \
    (*(__typeof__(&(__VA_ARGS__)))kernlift_host_access(block, &(__VA_ARGS__), sizeof(__VA_ARGS__), writes))
#endif
#define KERNLIFT_READ(block, ...) KERNLIFT_AT(block, 0, __VA_ARGS__)
#define KERNLIFT_WRITE(block, ...) KERNLIFT_AT(block, 1, __VA_ARGS__)

/* Conditions for calling a launcher: it reads or writes a scalar, or follows a pointer. */
#define KERNLIFT_READS(block, place) (kernlift_host_access(block, &(place), sizeof(place), 0), 1)
#define KERNLIFT_WRITES(block, place) (kernlift_host_access(block, &(place), sizeof(place), 1), 1)
#define KERNLIFT_FOLLOWS(block, pointer) ((pointer) != NULL || kernlift_release(block))

KERNLIFT_API const char *kernlift_string(kernlift_block *block, const void *text) KERNLIFT_SYMBOL(string);

/* Lets the library use a stream, or all if it is NULL. Reading stdin may flush stdout. */
KERNLIFT_API FILE *kernlift_stream(kernlift_block *block, void *given) KERNLIFT_SYMBOL(stream);

/* These do what the library's functions do, once the host has what they touch. */
KERNLIFT_PRINTF(3, 4) KERNLIFT_API int kernlift_fprintf(kernlift_block *block, void *stream, const char *format, ...)
    KERNLIFT_SYMBOL(fprintf);
KERNLIFT_PRINTF(3, 4) KERNLIFT_API int kernlift_sprintf(kernlift_block *block, char *text, const char *format, ...)
    KERNLIFT_SYMBOL(sprintf);
KERNLIFT_PRINTF(4, 5) KERNLIFT_API int kernlift_snprintf(kernlift_block *block, char *text, size_t size,
                                                         const char *format, ...) KERNLIFT_SYMBOL(snprintf);
KERNLIFT_API size_t kernlift_fwrite(kernlift_block *block, const void *items, size_t size, size_t count, void *stream)
    KERNLIFT_SYMBOL(fwrite);
#define kernlift_printf(block, ...) kernlift_fprintf(block, stdout, __VA_ARGS__)

#endif
