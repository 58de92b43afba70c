/* kernlift runtime: whether the program has given the name of a system call to something of its own.
 *
 * ISO C allows that, but the runtime and the drivers would then call the program's. */
#ifndef KERNLIFT_NAMESAKES_H
#define KERNLIFT_NAMESAKES_H

#include "linkage.h"
#include "loaded.h"

#ifdef KERNLIFT_LINUX
/* An older GNU library puts these into each program. */
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 33
#define KERNLIFT_STATUS_CALLS ""
#else
#define KERNLIFT_STATUS_CALLS "fstat lstat stat "
#endif
#define KERNLIFT_SYSTEM_CALLS \
    " access alarm chdir chmod clock_gettime close closedir dup dup2 fcntl fileno flock fork fsync ftruncate getauxval getcwd " \
    "gethostname getpid getpriority getrlimit gettimeofday getuid initstate ioctl isatty kill lseek madvise memmem mkdir mmap " \
    "mprotect munmap open opendir pclose pipe pipe2 poll popen prctl putenv read readdir readlink realpath rmdir sbrk " \
    "sched_getaffinity setenv setpriority setrlimit setstate sigaction socket statvfs syscall sysconf uname unlink waitid waitpid " \
    "write " \
    KERNLIFT_STATUS_CALLS

/* A loaded module with its symbols, or NULL. */
static inline kernlift_module *kernlift_read_module(const kernlift_loaded *loaded) {
    kernlift_module *module = kernlift_new_module(*loaded->path ? loaded->path : "/proc/thread-self/exe");
    if (module) module->holds_guard = 1, kernlift_read_symbols(module);
    return module;
}

/* Searches the executable, and the module that holds `context`, which gets the objection. A sanitizer's wrappers are weak. */
static inline int kernlift_search_for_namesake(kernlift_loaded *loaded, size_t size, void *context) {
    kernlift_module *module = !*loaded->path || kernlift_lies_in(loaded, (uintptr_t)context, 0) ? kernlift_read_module(loaded) : NULL;
    const char *found = NULL;
    int is_from_linker = 0;
    (void)size;
    for (size_t at = 0; module && module->symbols && module->names && !found && at < module->symbols_size / sizeof(kernlift_elf_symbol); at++) {
        const kernlift_elf_symbol *symbol = (const kernlift_elf_symbol *)module->symbols + at;
        const char *name = module->names + (symbol->name < module->names_size ? symbol->name : module->names_size);
        /* A linker makes a hidden symbol local, and keeps its visibility or lists it under no file. */
        const int is_hidden = symbol->info >> 4 == 0 && (is_from_linker || (symbol->other & 3) != 0);
        char word[24];
        if ((symbol->info & 15) == KERNLIFT_FILE_SYMBOL)
            is_from_linker = !*name;
        else if (symbol->section != 0 && (symbol->info >> 4 == 1 || is_hidden) && snprintf(word, sizeof word, " %s ", name) < (int)sizeof word)
            found = strstr(KERNLIFT_SYSTEM_CALLS, word);
    }
    kernlift_free_modules(module);
    if (found)
        snprintf((char *)context, KERNLIFT_REASON_SIZE,
                 "the program has its own %.*s, which a driver would take for the system's; rename it, or make it static",
                 (int)strcspn(found + 1, " "), found + 1);
    return found != NULL;
}

/* NULL if there is none. The symbols are read once. */
static inline const char *kernlift_objection_to_names(void) {
    static char objection[KERNLIFT_REASON_SIZE];
    static long is_known;
    if (!KERNLIFT_LOAD(is_known)) {
        kernlift_lock();
        if (!KERNLIFT_LOAD(is_known)) kernlift_each_loaded(kernlift_search_for_namesake, objection);
        KERNLIFT_STORE(is_known, 1);
        kernlift_unlock();
    }
    return *objection ? objection : NULL;
}
#else
static inline const char *kernlift_objection_to_names(void) { return NULL; }
#endif

#endif
