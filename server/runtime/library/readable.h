/* kernlift runtime: whether memory can be read that the loop itself may never touch.
 *
 * The system is asked to copy a byte of each page, and answers with an error where the program
 * would get a signal. */
#ifndef KERNLIFT_READABLE_H
#define KERNLIFT_READABLE_H

#include "row_packing.h"

#define KERNLIFT_PAGES_AT_ONCE 256

/* The same as a struct iovec. */
typedef struct {
    uintptr_t start;
    size_t size;
} kernlift_stretch;

typedef struct {
    kernlift_stretch waiting[KERNLIFT_PAGES_AT_ONCE];
    int count, is_readable, has_pipe, ends[2];
} kernlift_pages;

#ifdef _WIN32
static inline int kernlift_can_read_pages(kernlift_pages *pages) {
    MEMORY_BASIC_INFORMATION region;
    memset(&region, 0, sizeof region);
    for (int at = 0; at < pages->count; at++) {
        if (pages->waiting[at].start - (uintptr_t)region.BaseAddress < region.RegionSize) continue;
        if (!VirtualQuery((const void *)pages->waiting[at].start, &region, sizeof region)) return 0;
        if (region.State != MEM_COMMIT || (region.Protect & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD))) return 0;
    }
    return 1;
}

static inline void kernlift_close_pipe(kernlift_pages *pages) { (void)pages; }
#else
/* <unistd.h> would take many short names away from the user's code. */
#define KERNLIFT_PREFIXED(prefix, name) __asm__(#prefix name)
#define KERNLIFT_WITH_PREFIX(prefix, name) KERNLIFT_PREFIXED(prefix, name)
#define KERNLIFT_FROM_LIBC(name) KERNLIFT_WITH_PREFIX(__USER_LABEL_PREFIX__, name)
extern int kernlift_open_ends(int *ends) KERNLIFT_FROM_LIBC("pipe");
extern int kernlift_close_end(int end) KERNLIFT_FROM_LIBC("close");
extern long kernlift_fill_pipe(int end, const kernlift_stretch *stretches, int count) KERNLIFT_FROM_LIBC("writev");
extern long kernlift_drain_pipe(int end, void *bytes, size_t size) KERNLIFT_FROM_LIBC("read");

static inline int kernlift_can_read_pages(kernlift_pages *pages) {
    char bytes[KERNLIFT_PAGES_AT_ONCE];
    if (!pages->has_pipe) pages->has_pipe = kernlift_open_ends(pages->ends) == 0;
    return pages->has_pipe && kernlift_fill_pipe(pages->ends[1], pages->waiting, pages->count) == pages->count &&
           kernlift_drain_pipe(pages->ends[0], bytes, sizeof bytes) == pages->count;
}

static inline void kernlift_close_pipe(kernlift_pages *pages) {
    for (int at = 0; at < 2 && pages->has_pipe; at++) kernlift_close_end(pages->ends[at]);
}
#endif

static inline void kernlift_begin_pages(kernlift_pages *pages) {
    pages->count = pages->has_pipe = 0;
    pages->is_readable = 1;
}

static inline void kernlift_flush_pages(kernlift_pages *pages) {
    if (pages->is_readable && pages->count > 0) pages->is_readable = kernlift_can_read_pages(pages);
    pages->count = 0;
}

static inline void kernlift_add_pages(kernlift_pages *pages, uintptr_t start, size_t size) {
    while (size > 0 && pages->is_readable) {
        const size_t left = KERNLIFT_SMALLEST_PAGE - start % KERNLIFT_SMALLEST_PAGE, part = size < left ? size : left;
        if (start + part < start || KERNLIFT_IS_POISONED(start, part)) pages->is_readable = 0;
        pages->waiting[pages->count].start = start;
        pages->waiting[pages->count++].size = 1;
        if (pages->count == KERNLIFT_PAGES_AT_ONCE) kernlift_flush_pages(pages);
        start += part;
        size -= part;
    }
}

/* Fails the call unless all the pages can be read. Returns whether the call is still good. */
static inline int kernlift_end_pages(kernlift_pages *pages, kernlift_call *call, const char *name) {
    kernlift_flush_pages(pages);
    kernlift_close_pipe(pages);
    if (!pages->is_readable) kernlift_fail(call, "not all of %s that threads might read is known to exist", name);
    return kernlift_ok(call);
}

KERNLIFT_API int kernlift_exists(kernlift_call *call, const char *name, const volatile void *address, size_t size) {
    kernlift_pages pages;
    kernlift_begin_pages(&pages);
    kernlift_add_pages(&pages, (uintptr_t)address, size);
    return kernlift_end_pages(&pages, call, name);
}

KERNLIFT_API int kernlift_is_readable(const volatile void *address, size_t size) {
    const int saved = errno;
    kernlift_pages pages;
    kernlift_begin_pages(&pages);
    kernlift_add_pages(&pages, (uintptr_t)address, size);
    kernlift_flush_pages(&pages);
    kernlift_close_pipe(&pages);
    errno = saved;
    return pages.is_readable;
}

/* Whether a block has a range on a device, which it would not if the memory were gone. */
static inline int kernlift_is_held(const kernlift_block *block, kernlift_interval range) {
    for (const kernlift_window *window = block ? block->windows : NULL; window; window = window->next)
        if (kernlift_has_all(&window->valid, range)) return 1;
    return 0;
}

KERNLIFT_API void kernlift_range_exists(kernlift_array *array) {
    kernlift_pages pages;
    uintptr_t start;
    size_t size;
    kernlift_cover_noted(array);
    if (!kernlift_ok(array->call)) return;
    kernlift_begin_pages(&pages);
    if (!array->table && array->first < array->end && kernlift_locate(array, array->base, array->first, array->end, &start, &size) &&
        !kernlift_is_held(array->call->block, kernlift_interval_at(start, size)))
        kernlift_add_pages(&pages, start, size);
    for (size_t at = 0; at < array->rows.count; at++) {
        const kernlift_row *row = &array->rows.items[at];
        if (kernlift_locate(array, row->pointer, row->first, row->end, &start, &size) &&
            !kernlift_is_held(array->call->block, kernlift_interval_at(start, size)))
            kernlift_add_pages(&pages, start, size);
    }
    kernlift_end_pages(&pages, array->call, array->name);
}

#endif
