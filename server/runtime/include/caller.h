/* kernlift runtime: the state of the thread that calls a launcher, which the call has to leave as it is.
 *
 * Meanwhile the thread cannot be cancelled, as the loop has no cancellation point either, and no
 * arithmetic of the runtime or of a driver traps or leaves a flag. */
#ifndef KERNLIFT_CALLER_H
#define KERNLIFT_CALLER_H

#include "platform.h"

/* How a thread's floating-point arithmetic differs from a device's. */
enum { KERNLIFT_ROUNDS_OTHERWISE = 1, KERNLIFT_TRAPS = 2, KERNLIFT_FLUSHES = 4 };

#if defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
typedef struct {
    uint32_t sse;
    uint16_t x87_control, x87_status;
} kernlift_floats;

#define KERNLIFT_DEFAULT_FLOATS {0x1f80, 0x37f, 0}

static inline kernlift_floats kernlift_get_floats(void) {
    kernlift_floats floats;
    __asm__ __volatile__("stmxcsr %0\n\tfnstcw %1\n\tfnstsw %2" : "=m"(floats.sse), "=m"(floats.x87_control), "=m"(floats.x87_status) : : "memory");
    return floats;
}

static inline void kernlift_set_floats(kernlift_floats floats) {
    const kernlift_floats current = kernlift_get_floats();
    uint16_t x87[14] = {0};
    __asm__ __volatile__("ldmxcsr %0" : : "m"(floats.sse) : "memory");
    if (current.x87_control == floats.x87_control && ((current.x87_status ^ floats.x87_status) & 0xff) == 0) return;
    __asm__ __volatile__("fnstenv %0" : "=m"(x87) : : "memory");
    x87[0] = floats.x87_control;
    x87[2] = (uint16_t)((x87[2] & 0xff00) | (floats.x87_status & 0xff));
    __asm__ __volatile__("fldenv %0" : : "m"(x87) : "memory");
}

static inline kernlift_floats kernlift_without_traps(kernlift_floats floats) {
    floats.sse |= 0x1f80;
    floats.x87_control |= 0x3f;
    return floats;
}

/* An x87 unit that keeps only a float's digits counts as rounding otherwise. */
static inline int kernlift_deviations(kernlift_floats floats) {
    const int rounds = (floats.sse & 0x6000) || (floats.x87_control & 0xc00) || !(floats.x87_control & 0x200);
    const int traps = (~floats.sse & 0x1f80) || (~floats.x87_control & 0x3f);
    return rounds * KERNLIFT_ROUNDS_OTHERWISE | traps * KERNLIFT_TRAPS | (floats.sse & 0x8040 ? KERNLIFT_FLUSHES : 0);
}
#elif defined(__GNUC__) && defined(__aarch64__)
typedef struct {
    uint64_t control, status;
} kernlift_floats;

#define KERNLIFT_DEFAULT_FLOATS {0, 0}

static inline kernlift_floats kernlift_get_floats(void) {
    kernlift_floats floats;
    __asm__ __volatile__("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(floats.control), "=r"(floats.status) : : "memory");
    return floats;
}

static inline void kernlift_set_floats(kernlift_floats floats) {
    __asm__ __volatile__("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(floats.control), "r"(floats.status) : "memory");
}

static inline kernlift_floats kernlift_without_traps(kernlift_floats floats) {
    floats.control &= ~(uint64_t)0x9f00;
    return floats;
}

static inline int kernlift_deviations(kernlift_floats floats) {
    return (floats.control & 0xc00000 ? KERNLIFT_ROUNDS_OTHERWISE : 0) | (floats.control & 0x9f00 ? KERNLIFT_TRAPS : 0) |
           (floats.control & 0x1000001 ? KERNLIFT_FLUSHES : 0);
}
#else
#include <fenv.h>
#include <float.h>

typedef struct {
    fenv_t environment;
    int is_default, is_held;
} kernlift_floats;

#define KERNLIFT_DEFAULT_FLOATS {kernlift_get_floats().environment, 1, 0}

static inline kernlift_floats kernlift_get_floats(void) {
    kernlift_floats floats;
    memset(&floats, 0, sizeof floats);
    fegetenv(&floats.environment);
    return floats;
}

static inline void kernlift_set_floats(kernlift_floats floats) {
    fesetenv(floats.is_default ? FE_DFL_ENV : &floats.environment);
    if (floats.is_held) feholdexcept(&floats.environment);
}

static inline kernlift_floats kernlift_without_traps(kernlift_floats floats) {
    floats.is_held = 1;
    return floats;
}

/* Standard C shows a trap only in that holding exceptions changes more than the flags. */
static inline int kernlift_deviations(kernlift_floats floats) {
    const kernlift_floats current = kernlift_get_floats();
    const volatile float smallest = FLT_MIN;
    volatile float half;
    kernlift_floats cleared, held;
    int deviations;
    kernlift_set_floats(floats);
    feclearexcept(FE_ALL_EXCEPT);
    cleared = kernlift_get_floats();
    kernlift_set_floats(kernlift_without_traps(cleared));
    held = kernlift_get_floats();
    half = smallest / 2;
    deviations = (fegetround() != FE_TONEAREST ? KERNLIFT_ROUNDS_OTHERWISE : 0) | (half * 2 < smallest ? KERNLIFT_FLUSHES : 0) |
                 (memcmp(&cleared, &held, sizeof held) != 0 ? KERNLIFT_TRAPS : 0);
    kernlift_set_floats(current);
    return deviations;
}
#endif

/* guard.h defines this in a source that is compiled with -ffast-math. */
#ifdef __ELF__
#ifdef __cplusplus
extern "C" {
#endif
extern KERNLIFT_WEAK int kernlift_fast_math_host;
#ifdef __cplusplus
}
#endif
#endif

/* Whether this file, or one with a guard, is compiled with it. Such a program flushes from its start, and its compiler
 * promises no particular result. */
static inline int kernlift_is_fast_math_program(void) {
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
    return 1;
#elif defined(__ELF__)
    const int *volatile address = &kernlift_fast_math_host;
    return address != NULL;
#else
    return 0;
#endif
}

typedef struct {
    int is_saved;
    int cancel_state;
    kernlift_floats floats;
} kernlift_caller;

static inline void kernlift_save_caller(kernlift_caller *caller) {
    caller->is_saved = 1;
#ifndef _WIN32
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller->cancel_state);
#endif
    caller->floats = kernlift_get_floats();
    kernlift_set_floats(kernlift_without_traps(caller->floats));
}

static inline void kernlift_restore_caller(kernlift_caller *caller) {
    if (!caller->is_saved) return;
    caller->is_saved = 0;
    kernlift_set_floats(caller->floats);
#ifndef _WIN32
    pthread_setcancelstate(caller->cancel_state, &caller->cancel_state);
#endif
}

/* What pthread_cleanup_push and pthread_cleanup_pop do, for a stretch that is no pair of braces. */
typedef struct {
    int is_pushed;
    void *record[4];
} kernlift_cleanup;

#if defined(__linux__) && !defined(__ANDROID__)
extern void kernlift_cleanup_push(void **record, void (*handler)(void *), void *argument) __asm__("_pthread_cleanup_push");
extern void kernlift_cleanup_pop(void **record, int executes) __asm__("_pthread_cleanup_pop");
#else
static inline void kernlift_cleanup_push(void **record, void (*handler)(void *), void *argument) { (void)record, (void)handler, (void)argument; }
static inline void kernlift_cleanup_pop(void **record, int executes) { (void)record, (void)executes; }
#endif

#endif
