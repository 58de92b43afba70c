/* kernlift runtime: linkage, the process-wide locks, and the settings from the environment.
 *
 * Every generated file carries its own copy of the runtime's functions. What they share is a few
 * objects that the linker merges. The number in such an object's name changes with its layout. */
#ifndef KERNLIFT_PLATFORM_H
#define KERNLIFT_PLATFORM_H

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
#define KERNLIFT_MAX_TEAM 16

enum { KERNLIFT_MODE_AUTO, KERNLIFT_MODE_DEVICE, KERNLIFT_MODE_CPU };

typedef struct {
    long known; /* atomic; the other fields are fixed once it is set */
    int mode;
    int trace;
    double memory; /* the most bytes to use on a device, or 0 */
} kernlift_settings;

/* Whether a back end's driver has been started, and how that went. */
enum { KERNLIFT_UNSTARTED, KERNLIFT_RUNNING, KERNLIFT_UNUSABLE };

typedef struct {
    long status;       /* atomic */
    long forgone;      /* atomic; the work that has stayed on the CPU because it had not started */
    int shares_memory; /* whether a kernel can work on the host's memory as it is */
    double memory, largest_buffer; /* in bytes */
    double launch_limit;           /* the operations of a launch that a watchdog is sure to let finish, or 0 */
    char device[KERNLIFT_REASON_SIZE];
    struct kernlift_tuned *tuned; /* the shapes that are stored for the device */
    int is_timed;
    char problem[KERNLIFT_REASON_SIZE];
} kernlift_driver;

/* The devices that distributed arrays are spread over. The first is the driver's own. */
typedef struct {
    long size;                     /* atomic; 0 until the others have been opened */
    double memory, largest_buffer; /* of the smallest */
} kernlift_team;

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
static inline void kernlift_after_fork(void (*in_child)(void)) { (void)in_child; }
#else
#define KERNLIFT_LOCK pthread_mutex_lock
#define KERNLIFT_UNLOCK pthread_mutex_unlock
static inline void kernlift_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
#endif

static inline void kernlift_lock(void) { KERNLIFT_LOCK(&kernlift_lock_1); }
static inline void kernlift_unlock(void) { KERNLIFT_UNLOCK(&kernlift_lock_1); }

/* After a failure that has lost data. Handlers that run at exit would see it. */
static inline void kernlift_end_program(const char *name, const char *reason) {
#ifdef KERNLIFT_RECOVER
    KERNLIFT_RECOVER(reason);
#endif
    fflush(NULL);
    fprintf(stderr, "kernlift: %s: %s, too late for the CPU to take over; KERNLIFT_MODE=cpu avoids the device\n", name, reason);
    _Exit(EXIT_FAILURE);
}

/* An environment variable's value, or NULL if it is unset or empty. */
static inline const char *kernlift_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static inline int kernlift_lower_case(int letter) { return letter >= 'A' && letter <= 'Z' ? letter + 32 : letter; }

/* The bytes that a text such as "512M" stands for, or 0. */
static inline double kernlift_parse_bytes(const char *text) {
    const char *units = "kmg", *unit = text + strspn(text, "0123456789");
    const char *found = *unit ? strchr(units, kernlift_lower_case(*unit)) : NULL;
    if (*unit && (!found || unit[1])) return 0;
    return (double)strtoull(text, NULL, 10) * (found ? (double)(1L << 10 * (found - units + 1)) : 1);
}

static inline void kernlift_read_settings(kernlift_settings *settings) {
    const char *mode = kernlift_variable("KERNLIFT_MODE");
    const char *trace = kernlift_variable("KERNLIFT_TRACE");
    const char *memory = kernlift_variable("KERNLIFT_MEMORY");
    if (memory && !((settings->memory = kernlift_parse_bytes(memory)) > 0))
        fprintf(stderr, "kernlift: KERNLIFT_MEMORY is \"%s\", not a size such as 512M; ignoring it\n", memory);
    settings->trace = trace && strcmp(trace, "0") != 0;
    if (!mode || strcmp(mode, "auto") == 0)
        settings->mode = KERNLIFT_MODE_AUTO;
    else if (strcmp(mode, "device") == 0)
        settings->mode = KERNLIFT_MODE_DEVICE;
    else if (strcmp(mode, "cpu") == 0)
        settings->mode = KERNLIFT_MODE_CPU;
    else
        fprintf(stderr, "kernlift: KERNLIFT_MODE is \"%s\", not auto, device or cpu; using auto\n", mode);
}

static inline const kernlift_settings *kernlift_get_settings(void) {
    if (!KERNLIFT_LOAD(kernlift_settings_1.known)) {
        kernlift_lock();
        if (!KERNLIFT_LOAD(kernlift_settings_1.known)) kernlift_read_settings(&kernlift_settings_1);
        KERNLIFT_STORE(kernlift_settings_1.known, 1);
        kernlift_unlock();
    }
    return &kernlift_settings_1;
}

#endif
