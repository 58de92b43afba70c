/* kernlift runtime: the executable and the libraries that the loader has mapped. */
#ifndef KERNLIFT_LOADED_H
#define KERNLIFT_LOADED_H

#include "system.h"

#ifdef KERNLIFT_LINUX
/* The starts of a struct dl_phdr_info, and of what it leads to. */
typedef struct {
#if UINTPTR_MAX > UINT32_MAX
    uint32_t type, flags;
    uint64_t offset, address, physical, file_size, size, alignment;
#else
    uint32_t type, offset, address, physical, file_size, size, flags, alignment;
#endif
} kernlift_elf_segment;

typedef struct {
    uintptr_t base;
    const char *path; /* empty for the executable */
    const kernlift_elf_segment *segments;
    uint16_t segment_count;
} kernlift_loaded;

extern int kernlift_each_loaded(int (*visit)(kernlift_loaded *, size_t, void *), void *context) __asm__("dl_iterate_phdr");

enum { KERNLIFT_LOADED_SEGMENT = 1, KERNLIFT_WRITABLE = 2 };

static inline int kernlift_lies_in(const kernlift_loaded *module, uintptr_t address, uint32_t flags) {
    for (const kernlift_elf_segment *at = module->segments; at < module->segments + module->segment_count; at++)
        if (at->type == KERNLIFT_LOADED_SEGMENT && address - module->base - at->address < at->size) return (at->flags & flags) == flags;
    return 0;
}

extern void *kernlift_find_bytes(const void *bytes, size_t size, const void *wanted, size_t length) __asm__("memmem");

/* Whether these bytes occur in the names of a module's dynamic symbols. */
static inline int kernlift_links_name(const kernlift_loaded *module, const char *wanted, size_t length) {
    enum { dynamic_segment = 2, names_tag = 5, size_tag = 10 };
    uintptr_t names = 0, size = 0;
    for (int at = 0; at < module->segment_count; at++) {
        if (module->segments[at].type != dynamic_segment) continue;
        for (const uintptr_t *entry = (const uintptr_t *)(module->base + module->segments[at].address); entry[0]; entry += 2) {
            /* The loader has relocated this unless the segment is read-only. */
            if (entry[0] == names_tag) names = entry[1] < module->base ? module->base + entry[1] : entry[1];
            if (entry[0] == size_tag) size = entry[1];
        }
    }
    return names && kernlift_find_bytes((const void *)names, size, wanted, length);
}
#endif

#endif
