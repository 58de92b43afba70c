/* kernlift runtime: where the program's static variables and functions lie, for those that a block cannot name. */
#ifndef KERNLIFT_MODULES_H
#define KERNLIFT_MODULES_H

#include "namesakes.h"
#include "windows.h"

#ifdef KERNLIFT_LINUX
enum { KERNLIFT_LOCAL_OBJECT = 1, KERNLIFT_LOCAL_FUNCTION = 2 };

static inline int kernlift_add_static_storage(kernlift_loaded *module, size_t size, void *storage) {
    (void)size;
    for (const kernlift_elf_segment *at = module->segments; at < module->segments + module->segment_count; at++)
        if (at->type == KERNLIFT_LOADED_SEGMENT && (at->flags & KERNLIFT_WRITABLE))
            kernlift_add_interval((kernlift_intervals *)storage, kernlift_interval_at(module->base + at->address, at->size));
    return 0;
}

KERNLIFT_API void kernlift_other_statics(kernlift_block *block, int writes) {
    if (!kernlift_holds_any(block)) return;
    if (block->other_statics.count == 0) {
        const int saved_errno = errno;
        kernlift_each_loaded(kernlift_add_static_storage, &block->other_statics);
        kernlift_remove_all(&block->other_statics, &block->named_statics);
        errno = saved_errno;
    }
    for (int at = 0; at < block->other_statics.count; at++) kernlift_hand_over(block, block->other_statics.items[at], writes);
}

/* Whether a symbol's name is the wanted one. Within a function, gcc says `name.1` and clang `function.name`. */
static inline int kernlift_is_named(const char *name, const kernlift_symbol *wanted) {
    const size_t length = strlen(wanted->name), prefix = strlen(wanted->function);
    if (prefix == 0) return strcmp(name, wanted->name) == 0;
    if (strncmp(name, wanted->function, prefix) == 0 && name[prefix] == '.') return strcmp(name + prefix + 1, wanted->name) == 0;
    return strncmp(name, wanted->name, length) == 0 && name[length] == '.' && !name[length + 1 + strspn(name + length + 1, "0123456789")];
}

/* A string literal has no symbol, and is found if no other constant has its characters. */
static inline void kernlift_search_for_text(const kernlift_loaded *loaded, const kernlift_module *module, kernlift_symbol *wanted) {
    const char *constants = (const char *)(loaded->base + module->constants), *found = (const char *)wanted->initial;
    int matches = 0;
    if (!module->constants || !kernlift_lies_in(loaded, (uintptr_t)constants, 0)) return;
    for (size_t at = 0; at + wanted->size <= module->constants_size && matches < 2; at++)
        if (memcmp(constants + at, wanted->initial, wanted->size) == 0) found = constants + at, matches++;
    if (matches < 2) KERNLIFT_STORE(wanted->address, (uintptr_t)found);
}

/* Finds nothing in a module that has two files of the wanted name. */
static inline void kernlift_search_for_symbol(const kernlift_loaded *loaded, const kernlift_module *module, kernlift_symbol *wanted) {
    const size_t length = strlen(wanted->name);
    int is_in_file = 0, files = 0, matches = 0, relatives = 0;
    uintptr_t address = 0;
    for (size_t at = 0; module->symbols && module->names && at < module->symbols_size / sizeof(kernlift_elf_symbol); at++) {
        const kernlift_elf_symbol *symbol = (const kernlift_elf_symbol *)module->symbols + at;
        const char *name = module->names + (symbol->name < module->names_size ? symbol->name : module->names_size);
        if ((symbol->info & 15) == KERNLIFT_FILE_SYMBOL) {
            files += is_in_file = strcmp(strrchr(name, '/') ? strrchr(name, '/') + 1 : name, wanted->file) == 0;
        } else if (is_in_file && symbol->info == (wanted->size ? KERNLIFT_LOCAL_OBJECT : KERNLIFT_LOCAL_FUNCTION) &&
                   kernlift_is_named(name, wanted) && (!wanted->size || symbol->size == wanted->size)) {
            address = loaded->base + symbol->value;
            matches++;
        } else {
            /* A compiler may split a variable, or rename it and make it global. */
            relatives += strncmp(name, wanted->name, length) == 0 && (name[length] == '.' || (is_in_file && !name[length]));
        }
    }
    /* A compiler that has dropped every store may have made it read-only. */
    if (wanted->size && !wanted->initial && !kernlift_lies_in(loaded, address, KERNLIFT_WRITABLE)) address = 0;
    if (files == 1 && matches == 1) KERNLIFT_STORE(wanted->address, address);
    if (files == 1 && matches + relatives == 0) KERNLIFT_STORE(wanted->address, (uintptr_t)wanted->initial);
}

/* Looks in the module that holds the kernel's file, whose symbols are read once. */
static inline int kernlift_search_own_module(kernlift_loaded *loaded, size_t size, void *context) {
    static kernlift_module *own;
    kernlift_symbol *wanted = (kernlift_symbol *)context;
    (void)size;
    if (!kernlift_lies_in(loaded, (uintptr_t)wanted, 0)) return 0;
    if (own || (own = kernlift_read_module(loaded)) != NULL)
        (wanted->name ? kernlift_search_for_symbol : kernlift_search_for_text)(loaded, own, wanted);
    return 1;
}

KERNLIFT_API void kernlift_look_up(kernlift_symbol *symbol) {
    const int saved_errno = errno;
    kernlift_lock();
    if (!KERNLIFT_LOAD(symbol->address)) kernlift_each_loaded(kernlift_search_own_module, symbol);
    if (!KERNLIFT_LOAD(symbol->address)) KERNLIFT_STORE(symbol->address, (uintptr_t)1);
    kernlift_unlock();
    errno = saved_errno;
}
#else
KERNLIFT_API void kernlift_other_statics(kernlift_block *block, int writes) { (void)writes, kernlift_release(block); }

KERNLIFT_API void kernlift_look_up(kernlift_symbol *symbol) { KERNLIFT_STORE(symbol->address, (uintptr_t)1); }
#endif

KERNLIFT_API void kernlift_name_static(kernlift_block *block, const volatile void *address, size_t size) {
    kernlift_add_interval(&block->named_statics, kernlift_interval_at((uintptr_t)address, size));
}

#endif
