/* kernlift runtime: linkage, the process-wide locks, and the settings from the environment.
 *
 * A program may have many copies of the runtime's functions (export.h). What they share is a few
 * objects that the linker merges. The number in such an object's name changes with its layout. */
#ifndef KERNLIFT_PLATFORM_H
#define KERNLIFT_PLATFORM_H

#include "export.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#define KERNLIFT_WEAK
#define KERNLIFT_SHARED(type, name) __declspec(selectany) type name = {0}
#define KERNLIFT_PRINTF(format, first)
#else
#include <pthread.h>
#define KERNLIFT_WEAK __attribute__((__weak__))
#define KERNLIFT_SHARED(type, name) KERNLIFT_WEAK type name
#define KERNLIFT_PRINTF(format, first) __attribute__((__format__(__printf__, format, first)))
#endif

#ifdef _MSC_VER
#define KERNLIFT_THREAD_LOCAL __declspec(thread)
#define KERNLIFT_LOAD(flag) InterlockedOr(&(flag), 0)
#define KERNLIFT_STORE(flag, value) InterlockedExchange(&(flag), value)
#else
#define KERNLIFT_THREAD_LOCAL __thread
#define KERNLIFT_LOAD(flag) __atomic_load_n(&(flag), __ATOMIC_ACQUIRE)
#define KERNLIFT_STORE(flag, value) __atomic_store_n(&(flag), value, __ATOMIC_RELEASE)
#endif

#ifdef __cplusplus
#define KERNLIFT_LAUNCHER extern "C" KERNLIFT_WEAK
#else
#define KERNLIFT_LAUNCHER KERNLIFT_WEAK
#endif

#if defined(__GNUC__) || defined(__clang__)
#define KERNLIFT_FALL_THROUGH __attribute__((fallthrough))
#else
#define KERNLIFT_FALL_THROUGH
#endif

#define KERNLIFT_REASON_SIZE 256
/* The devices that are looked at, and those over which a block is spread. */
#define KERNLIFT_MAX_DEVICES 64
#define KERNLIFT_MAX_CHOSEN 16

enum { KERNLIFT_MODE_AUTO, KERNLIFT_MODE_DEVICE, KERNLIFT_MODE_CPU };
enum { KERNLIFT_TRACE_LINES = 1, KERNLIFT_TRACE_SUMMARY };

typedef struct {
    long known; /* atomic; the other fields are fixed once it is set */
    int mode;
    int trace;
    double memory; /* the most bytes to use on a device, or 0 */
} kernlift_settings;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_settings, kernlift_settings_1);
#ifdef _WIN32
KERNLIFT_SHARED(SRWLOCK, kernlift_lock_1);
KERNLIFT_SHARED(SRWLOCK, kernlift_driver_lock_1);
#else
KERNLIFT_SHARED(pthread_mutex_t, kernlift_lock_1) = PTHREAD_MUTEX_INITIALIZER;
KERNLIFT_SHARED(pthread_mutex_t, kernlift_driver_lock_1) = PTHREAD_MUTEX_INITIALIZER;
#endif
#ifdef __cplusplus
}
#endif

#ifdef _WIN32
#define KERNLIFT_LOCK AcquireSRWLockExclusive
#define KERNLIFT_UNLOCK ReleaseSRWLockExclusive
#define KERNLIFT_TRY_LOCK TryAcquireSRWLockExclusive
static inline void kernlift_after_fork(void (*in_child)(void)) { (void)in_child; }
#else
#define KERNLIFT_LOCK pthread_mutex_lock
#define KERNLIFT_UNLOCK pthread_mutex_unlock
#define KERNLIFT_TRY_LOCK(lock) (pthread_mutex_trylock(lock) == 0)
static inline void kernlift_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
#endif

static inline void kernlift_lock(void) { KERNLIFT_LOCK(&kernlift_lock_1); }
static inline void kernlift_unlock(void) { KERNLIFT_UNLOCK(&kernlift_lock_1); }

/* An environment variable's value, or NULL if it is unset or empty. */
static inline const char *kernlift_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

KERNLIFT_API void kernlift_load_settings(void) KERNLIFT_SYMBOL(load_settings);

static inline const kernlift_settings *kernlift_get_settings(void) {
    if (!KERNLIFT_LOAD(kernlift_settings_1.known)) kernlift_load_settings();
    return &kernlift_settings_1;
}

#endif
