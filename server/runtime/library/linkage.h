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
    int is_system, is_replaced;      /* the name is the library's; that module has a function of its own for it */
} kernlift_link;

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

enum { KERNLIFT_SYMBOL_TABLE = 2, KERNLIFT_FILE_SYMBOL = 4, KERNLIFT_GLOBAL_FUNCTION = 0x12 };

/* Some bytes of a file, followed by a zero, or NULL. The caller frees them. */
static inline void *kernlift_read_part(FILE *file, uintptr_t offset, size_t size) {
    void *part = size < SIZE_MAX && fseek(file, (long)offset, SEEK_SET) == 0 ? calloc(size + 1, 1) : NULL;
    if (part && fread(part, 1, size, file) == size) return part;
    free(part);
    return NULL;
}

static inline void kernlift_search_symbols(kernlift_link *link, FILE *module, const kernlift_elf_section *table,
                                           const kernlift_elf_section *strings) {
    kernlift_elf_symbol *symbols = (kernlift_elf_symbol *)kernlift_read_part(module, table->offset, table->size);
    char *names = (char *)kernlift_read_part(module, strings->offset, strings->size);
    int has_file = 0, has_source = 0, defines = 0, wraps = 0, exports = 0;
    for (size_t at = 0; symbols && names && at < table->size / sizeof *symbols; at++) {
        const char *name = names + (symbols[at].name < strings->size ? symbols[at].name : strings->size);
        if ((symbols[at].info & 15) == KERNLIFT_FILE_SYMBOL) {
            if (strrchr(name, '/')) name = strrchr(name, '/') + 1;
            has_file |= strcmp(name, link->file) == 0;
            has_source |= strcmp(name, link->source) == 0;
        } else if (symbols[at].section != 0) {
            defines |= strcmp(name, link->name) == 0;
            exports |= symbols[at].info == KERNLIFT_GLOBAL_FUNCTION && strcmp(name, link->name) == 0;
            wraps |= strncmp(name, "__wrap_", 7) == 0 && strcmp(name + 7, link->name) == 0;
        }
    }
    link->is_linked |= defines && has_file;
    link->is_legible |= has_source;
    link->has_other |= has_source && (wraps || (defines && !has_file));
    link->is_replaced |= has_source && (wraps || exports);
    free(symbols);
    free(names);
}

static inline void kernlift_search_module(kernlift_link *link, const char *path) {
    FILE *module = fopen(path, "rbe");
    kernlift_elf_header header;
    kernlift_elf_section *sections = NULL;
    if (!module) return;
    if (fread(&header, sizeof header, 1, module) == 1 && memcmp(header.magic, "\177ELF", 4) == 0 &&
        header.section_size == sizeof *sections)
        sections = (kernlift_elf_section *)kernlift_read_part(module, header.sections, header.section_count * sizeof *sections);
    for (int at = 0; sections && at < header.section_count; at++)
        if (sections[at].type == KERNLIFT_SYMBOL_TABLE && sections[at].link < header.section_count)
            kernlift_search_symbols(link, module, &sections[at], &sections[sections[at].link]);
    free(sections);
    fclose(module);
}

/* Searches the executable and its libraries. */
static inline void kernlift_search_program(kernlift_link *link) {
    enum { line_size = 4352 };
    FILE *maps = fopen("/proc/thread-self/maps", "re"); /* the process's own is empty once main's thread has ended */
    char *line = (char *)malloc(line_size);
    while (maps && line && !((link->is_linked || link->is_system) && link->is_legible) && fgets(line, line_size, maps)) {
        line[strcspn(line, "\n")] = '\0';
        if (strstr(line, " r-xp ") && strchr(line, '/')) kernlift_search_module(link, strchr(line, '/'));
    }
    free(line);
    if (maps) fclose(maps);
}
#else
static inline void kernlift_search_program(kernlift_link *link) { (void)link; }
#endif

/* Judges "PROVENANCE NAME FILE/SOURCE", and writes why the kernel may not run, if that is so. The kernel has the name
 * from a file that is `evident` or `presumed` to be linked, or from the `library`, whose function the file replaces,
 * or from the `system`'s library with no such file. */
static inline void kernlift_judge_link(const char *line, char *objection, size_t size) {
    const char *cure = "list the program's sources in compile_commands.json, and run `kernlift sync`";
    char provenance[16] = "";
    kernlift_link link;
    memset(&link, 0, sizeof link);
    link.is_system = strncmp(line, "system ", 7) == 0;
#if defined(__INTEL_COMPILER) || defined(__INTEL_LLVM_COMPILER)
    if (link.is_system) return; /* their math library is part of the program */
#endif
    if (sscanf(line, "%15s %255s %255[^/]/%255[^\n]", provenance, link.name, link.file, link.source) == 4)
        kernlift_search_program(&link);
    if (link.is_system) {
        if (link.is_replaced)
            snprintf(objection, size, "the program has a %.100s of its own, and its kernel the library's; rename that function", link.name);
    } else if (strcmp(provenance, "library") == 0) {
        if (link.is_linked || !link.is_legible)
            snprintf(objection, size, "%.100s may replace the library's %.100s, which the kernel uses; rename that function",
                     link.file, link.name);
    } else if (link.has_other) {
        snprintf(objection, size, "its kernel has %.100s from %.100s, but the program has another; %s", link.name, link.file, cure);
    } else if (!link.is_linked && strcmp(provenance, "evident") != 0) {
        snprintf(objection, size, "the program's symbols do not show that it has %.100s from %.100s, as its kernel does; %s",
                 link.name, link.file, cure);
    }
}

/* Judges each link of a manifest, until there is an objection. */
#ifdef __GNUC__
__attribute__((__cold__))
#endif
static inline void kernlift_judge_links(const char *manifest, char *objection, size_t size) {
    const char *keyword = "\nlink ";
    for (const char *at = strstr(manifest, keyword); at && !*objection; at = strstr(at + 1, keyword))
        kernlift_judge_link(at + strlen(keyword), objection, size);
}

#endif
