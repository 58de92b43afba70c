/* kernlift runtime: keeps an OpenCL driver away from the program's random numbers.
 *
 * Some drivers seed and call rand(), so they are lent a generator of their own. But a process has only one at a time,
 * so another thread would draw from that too. While there is one, only a driver that can seed gets it. */
#ifndef KERNLIFT_GENERATOR_H
#define KERNLIFT_GENERATOR_H

#include "children.h"
#include "loaded.h"

#if defined(__GLIBC__) && defined(KERNLIFT_LINUX)
/* Whether a shared library, other than the C library, has the name of a function that seeds among its symbols. */
static inline int kernlift_can_seed(kernlift_loaded *library, size_t size, void *nothing) {
    (void)size, (void)nothing;
    if (!*library->path || strstr(library->path, "/libc.so")) return 0;
    return kernlift_links_name(library, "srand", sizeof "srand") || kernlift_links_name(library, "srandom", sizeof "srandom");
}

static inline int kernlift_needs_generator(void) { return kernlift_count_threads(NULL) <= 1 || kernlift_each_loaded(kernlift_can_seed, NULL); }
#else
static inline int kernlift_needs_generator(void) { return 1; }
#endif

#ifdef __GLIBC__
extern char *kernlift_initstate(unsigned seed, char *state, size_t size) __asm__("initstate");
extern char *kernlift_setstate(char *state) __asm__("setstate");

/* The state of the program's generator, while a driver has another. Only a job on the drivers' thread uses it. */
static inline char **kernlift_own_generator(void) {
    static char *state;
    return &state;
}

/* This is called again once further drivers may have been loaded. */
static inline void kernlift_lend_generator(void) {
    static int32_t state[32];
    if (!*kernlift_own_generator() && kernlift_needs_generator()) *kernlift_own_generator() = kernlift_initstate(1, (char *)state, sizeof state);
}

static inline void kernlift_restore_generator(void) {
    if (*kernlift_own_generator()) kernlift_setstate(*kernlift_own_generator());
    *kernlift_own_generator() = NULL;
}
#else
static inline void kernlift_lend_generator(void) {}
static inline void kernlift_restore_generator(void) {}
#endif

#endif
