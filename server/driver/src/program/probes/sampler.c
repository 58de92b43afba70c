/* Samples the stacks of the programs that have been built in the copy. A sample's words are code addresses, innermost
 * first, and each line of the legend is a stretch of a module: its start, its end, the module's base and its path. */
#include "sampling.h"
#include <execinfo.h>
#include <link.h>

typedef struct {
    void *(*start)(void *);
    void *argument;
    int depth;
    void *frames[MOST_FRAMES]; /* of the threads that have led to this one */
} ancestry;

PER_THREAD ancestry *origin;
static pthread_key_t ending;

/* Fills `frames` with the stack, and then with that of the thread's creation. */
static int whole_stack(void **frames) {
    int depth = backtrace(frames, MOST_FRAMES);
    for (int at = 0; origin && at < origin->depth && depth < MOST_FRAMES; at++) frames[depth++] = origin->frames[at];
    return depth;
}

static void take_sample(const siginfo_t *signal, void *context, void *handler_return) {
    void *frames[MOST_FRAMES];
    const int depth = whole_stack(frames);
    int first = 0;
    (void)context;
    while (first < depth && frames[first++] != handler_return) continue;
    uint64_t *words = add_sample(signal, (size_t)(depth - first));
    /* All but the first are the addresses after calls. */
    for (int at = first; words && at < depth; at++) *words++ = (uintptr_t)frames[at] - (at > first);
}

static int list_module(struct dl_phdr_info *module, size_t size, void *legend) {
    char path[PATH_MAX];
    (void)size;
    if (!realpath(*module->dlpi_name ? module->dlpi_name : "/proc/self/exe", path) || !is_in_copy(path)) return 0;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        const unsigned long long base = module->dlpi_addr, start = base + part->p_vaddr;
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) fprintf(legend, "%llu %llu %llu %s\n", start, start + part->p_memsz, base, path);
    }
    return 0;
}

/* Runs at the end too, for the modules that have been loaded meanwhile. */
__attribute__((destructor)) static void list_modules(void) {
    FILE *legend = samples ? open_legend() : NULL;
    if (!legend) return;
    dl_iterate_phdr(list_module, legend);
    fclose(legend);
}

static void end_thread(void *known) {
    stop_timer();
    origin = NULL;
    free(known);
}

static void *run_thread(void *known) {
    origin = known;
    pthread_setspecific(ending, known);
    start_timer();
    return origin->start(origin->argument);
}

/* The first thread of an OpenMP team takes as long as the others, and only it knows what has called the region. */
static int is_follower(void *start) {
    Dl_info module;
    return dladdr(start, &module) && module.dli_fname && strstr(module.dli_fname, "omp.so");
}

REPLACE(int, pthread_create, (pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument)) {
    ancestry *known = samples && !is_follower((void *)start) ? malloc(sizeof *known) : NULL;
    if (!known) return NEXT(pthread_create)(thread, attributes, start, argument);
    known->start = start, known->argument = argument, known->depth = whole_stack(known->frames);
    const int status = NEXT(pthread_create)(thread, attributes, run_thread, known);
    if (status != 0) free(known);
    return status;
}

__attribute__((constructor)) static void start(void) {
    void *frames[1];
    /* The first use loads the unwinder, which a handler could not. */
    if (is_in_copy("/proc/self/exe") && backtrace(frames, 1) && pthread_key_create(&ending, end_thread) == 0 && start_sampling("stacks")) {
        list_modules();
        pthread_atfork(NULL, NULL, start_timer);
        start_timer();
    }
    errno = 0;
}
