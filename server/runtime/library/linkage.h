/* kernlift runtime: whether the program is linked with the files whose code a kernel has copied.
 *
 * An ELF symbol table names the source of each object, without its folder. A program that is stripped, optimised at
 * link time or not ELF tells nothing, and then only what the project shows counts. */
#ifndef KERNLIFT_LINKAGE_H
#define KERNLIFT_LINKAGE_H

#include "../include/platform.h"

#define KERNLIFT_NAME_SIZE 256

/* A name, the file that defines it in the project, and what the program says of them. */
typedef struct {
    char name[KERNLIFT_NAME_SIZE], file[KERNLIFT_NAME_SIZE];
    char source[KERNLIFT_NAME_SIZE]; /* the guard's file */
    int is_linked;                   /* the file is in a module that defines the name */
    int is_legible;                  /* a module names the guard's file, and so all its others */
    int has_other;                   /* that module has the name from elsewhere, or a wrapper of it */
    int is_replaced;                 /* that module, or the guard's, has a function of its own for it */
    int is_whole;                    /* that module has main too */
    int has_file;                    /* some module names the file */
    char provenance[16];
} kernlift_link;

/* The executable, or a library. */
typedef struct kernlift_module {
    struct kernlift_module *next;
    void *symbols;
    char *names;
    size_t symbols_size, names_size;
    uintptr_t constants, constants_size; /* of .rodata, from where the module is loaded */
    int holds_guard, is_read;
    char path[1];
} kernlift_module;

static inline kernlift_module *kernlift_new_module(const char *path) {
    kernlift_module *module = (kernlift_module *)calloc(1, sizeof *module + strlen(path));
    if (module) memcpy((char *)module + offsetof(kernlift_module, path), path, strlen(path));
    return module;
}

/* The modules of this process, whose symbols are read when they are first searched. Linux alone lists them. */
static inline kernlift_module *kernlift_list_modules(const void *in_guard) {
    enum { line_size = 4352 };
    FILE *maps = fopen("/proc/thread-self/maps", "re"); /* the process's own is empty once main's thread has ended */
    char *line = (char *)malloc(line_size), *rest;
    kernlift_module *modules = NULL;
    while (maps && line && fgets(line, line_size, maps)) {
        const unsigned long long low = strtoull(line, &rest, 16), high = strtoull(rest + 1, &rest, 16);
        const int holds_guard = low <= (uintptr_t)in_guard && (uintptr_t)in_guard < high;
        const char *path = strchr(line, '/');
        kernlift_module *module = modules;
        line[strcspn(line, "\n")] = '\0';
        if (!path || !(holds_guard || strncmp(rest, " r-xp", 5) == 0)) continue;
        while (module && strcmp(module->path, path) != 0) module = module->next;
        if (!module && (module = kernlift_new_module(path)) != NULL) {
            module->next = modules;
            modules = module;
        }
        if (module) module->holds_guard |= holds_guard;
    }
    free(line);
    if (maps) fclose(maps);
    return modules;
}

static inline void kernlift_free_modules(kernlift_module *module) {
    for (kernlift_module *next; module; module = next) {
        next = module->next;
        free(module->symbols);
        free(module->names);
        free(module);
    }
}

#ifdef __ELF__
typedef struct {
    unsigned char magic[16];
    uint32_t kind_and_machine, version;
    uintptr_t entry, segments, sections;
    uint32_t flags;
    uint16_t size, segment_size, segment_count, section_size, section_count, section_names;
} kernlift_elf_header;

typedef struct {
    uint32_t name, type;
    uintptr_t flags, address, offset, size;
    uint32_t link, info;
    uintptr_t alignment, entry_size;
} kernlift_elf_section;

typedef struct {
    uint32_t name;
#if UINTPTR_MAX == UINT32_MAX
    uint32_t value, size;
#endif
    unsigned char info, other;
    uint16_t section;
#if UINTPTR_MAX > UINT32_MAX
    uint64_t value, size;
#endif
} kernlift_elf_symbol;

enum { KERNLIFT_SYMBOL_TABLE = 2, KERNLIFT_DYNAMIC_TABLE = 11, KERNLIFT_FILE_SYMBOL = 4, KERNLIFT_GLOBAL_FUNCTION = 0x12 };

/* Some bytes of a file, followed by a zero, or NULL. The caller frees them. */
static inline void *kernlift_read_part(FILE *file, uintptr_t offset, size_t size) {
    void *part = size < SIZE_MAX && fseek(file, (long)offset, SEEK_SET) == 0 ? calloc(size + 1, 1) : NULL;
    if (part && fread(part, 1, size, file) == size) return part;
    free(part);
    return NULL;
}

/* Of a stripped module that holds the guard, it reads what that exports. */
static inline void kernlift_read_symbols(kernlift_module *module) {
    FILE *file = fopen(module->path, "rbe");
    kernlift_elf_header header;
    kernlift_elf_section *sections = NULL, *table = NULL;
    module->is_read = 1;
    if (!file) return;
    if (fread(&header, sizeof header, 1, file) == 1 && memcmp(header.magic, "\177ELF", 4) == 0 && header.section_size == sizeof *sections)
        sections = (kernlift_elf_section *)kernlift_read_part(file, header.sections, header.section_count * sizeof *sections);
    for (int at = 0; sections && at < header.section_count; at++)
        if (sections[at].type == KERNLIFT_SYMBOL_TABLE || (sections[at].type == KERNLIFT_DYNAMIC_TABLE && module->holds_guard && !table))
            table = &sections[at];
    if (table && table->link < header.section_count) {
        module->symbols = kernlift_read_part(file, table->offset, module->symbols_size = table->size);
        module->names = (char *)kernlift_read_part(file, sections[table->link].offset, module->names_size = sections[table->link].size);
    }
    if (sections && header.section_names < header.section_count) {
        const kernlift_elf_section *list = &sections[header.section_names];
        char *names = (char *)kernlift_read_part(file, list->offset, list->size);
        for (int at = 0; names && at < header.section_count; at++)
            if (sections[at].name < list->size && strcmp(names + sections[at].name, ".rodata") == 0)
                module->constants = sections[at].address, module->constants_size = sections[at].size;
        free(names);
    }
    free(sections);
    fclose(file);
}

static inline void kernlift_search_module(kernlift_link *link, kernlift_module *module) {
    int has_file = 0, has_source = 0, has_main = 0, defines = 0, wraps = 0, exports = 0;
    if (!module->is_read) kernlift_read_symbols(module);
    for (size_t at = 0; module->symbols && module->names && at < module->symbols_size / sizeof(kernlift_elf_symbol); at++) {
        const kernlift_elf_symbol *symbol = (const kernlift_elf_symbol *)module->symbols + at;
        const char *name = module->names + (symbol->name < module->names_size ? symbol->name : module->names_size);
        if ((symbol->info & 15) == KERNLIFT_FILE_SYMBOL) {
            if (strrchr(name, '/')) name = strrchr(name, '/') + 1;
            has_file |= strcmp(name, link->file) == 0;
            has_source |= strcmp(name, link->source) == 0;
        } else if (symbol->section != 0) {
            has_main |= strcmp(name, "main") == 0;
            defines |= strcmp(name, link->name) == 0;
            exports |= symbol->info == KERNLIFT_GLOBAL_FUNCTION && strcmp(name, link->name) == 0;
            wraps |= strncmp(name, "__wrap_", 7) == 0 && strcmp(name + 7, link->name) == 0;
        }
    }
    link->has_file |= has_file;
    link->is_linked |= defines && has_file;
    link->is_legible |= has_source;
    link->is_whole |= has_source && has_main;
    link->has_other |= has_source && (wraps || (defines && !has_file));
    link->is_replaced |= (has_source || module->holds_guard) && (wraps || exports);
}
#else
static inline void kernlift_search_module(kernlift_link *link, kernlift_module *module) { (void)link, (void)module; }
#endif

static inline void kernlift_search_program(kernlift_link *link, kernlift_module *modules) {
    for (; modules; modules = modules->next) kernlift_search_module(link, modules);
}

/* Copies the last part of a path that ends with its line. */
static inline void kernlift_copy_file_name(char name[KERNLIFT_NAME_SIZE], const char *path) {
    size_t start = strcspn(path, "\n");
    while (start > 0 && path[start - 1] != '/' && path[start - 1] != '\\') start--;
    snprintf(name, KERNLIFT_NAME_SIZE, "%.*s", (int)strcspn(path + start, "\n"), path + start);
}

/* Looks up the next `link PROVENANCE NAME FILE/SOURCE` after `at`, and gives its line or NULL. The kernel has the name
 * from a file that is `evident` or `presumed` to be linked, or from the `library`, whose function the file replaces,
 * or from the `system`'s library with no such file. `compiled` is the source that the compiler was given, or NULL. */
static inline const char *kernlift_next_link(kernlift_link *link, const char *at, const char *compiled, kernlift_module *modules) {
    if (!(at = strstr(at, "\nlink "))) return NULL;
    memset(link, 0, sizeof *link);
    sscanf(at, " link %15s %255s %255[^/]/%255[^\n]", link->provenance, link->name, link->file, link->source);
    if (compiled) kernlift_copy_file_name(link->source, compiled);
    kernlift_search_program(link, modules);
    return at + 1;
}

/* Writes why the kernel may not run, if that is so. */
static inline void kernlift_judge_link(const kernlift_link *link, char *objection, size_t size) {
    const char *cure = "list the program's sources in compile_commands.json, and run `kernlift sync`";
    if (strcmp(link->provenance, "system") == 0) {
#if !defined(__INTEL_COMPILER) && !defined(__INTEL_LLVM_COMPILER) /* their math library is part of the program */
        if (link->is_replaced)
            snprintf(objection, size, "the program has a %.100s of its own, and its kernel the library's; rename that function", link->name);
#endif
    } else if (strcmp(link->provenance, "library") == 0) {
        if (link->is_linked || !link->is_legible)
            snprintf(objection, size, "%.100s may replace the library's %.100s, which the kernel uses; rename that function",
                     link->file, link->name);
    } else if (link->has_other) {
        snprintf(objection, size, "its kernel has %.100s from %.100s, but the program has another; %s", link->name, link->file, cure);
    } else if (!link->is_linked && strcmp(link->provenance, "evident") != 0) {
        snprintf(objection, size, "the program's symbols do not show that it has %.100s from %.100s, as its kernel does; %s",
                 link->name, link->file, cure);
    }
}

#endif
