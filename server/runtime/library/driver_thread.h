/* kernlift runtime: the thread on which drivers run.
 *
 * A driver compiles on its caller's stack, and starts threads that inherit its caller's signal mask and
 * floating-point modes. So it is called from a thread of the runtime's own, with a large stack, default
 * modes, and every signal blocked that is meant for the program. */
#ifndef KERNLIFT_DRIVER_THREAD_H
#define KERNLIFT_DRIVER_THREAD_H

#include <time.h>

#include "arrays.h"
#include "last_thread.h"

typedef void (*kernlift_job)(kernlift_call *call, void *context);

#define KERNLIFT_FORKED "the process has forked since the driver started"

#ifdef KERNLIFT_LINUX
#define KERNLIFT_DRIVER_STACK (32 << 20)
/* What a brief job may need of its caller's stack. */
#define KERNLIFT_BRIEF_STACK (512 << 10)

enum { KERNLIFT_ABSENT, KERNLIFT_STARTING, KERNLIFT_IDLE, KERNLIFT_BUSY, KERNLIFT_LOST };

/* On Linux, zeros are a mutex's and a condition's initial value. */
typedef struct {
    long state; /* atomic */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    kernlift_job job;
    kernlift_call *call;
    void *context;
} kernlift_driver_thread;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_driver_thread, kernlift_driver_thread_1);
#ifdef __cplusplus
}
#endif

static inline void kernlift_set_thread_state(long state) {
    kernlift_driver_thread *thread = &kernlift_driver_thread_1;
    pthread_mutex_lock(&thread->mutex);
    KERNLIFT_STORE(thread->state, state);
    pthread_mutex_unlock(&thread->mutex);
    pthread_cond_broadcast(&thread->changed);
}

/* Waits for a state, for about `seconds`. Returns whether it has come. */
static inline int kernlift_await_thread_state(long state, int seconds) {
    kernlift_driver_thread *thread = &kernlift_driver_thread_1;
    struct timespec deadline;
    memset(&deadline, 0, sizeof deadline);
    deadline.tv_sec = time(NULL) + seconds;
    /* time() lags a little behind the clock of the wait. */
    deadline.tv_nsec = 50000000;
    pthread_mutex_lock(&thread->mutex);
    while (KERNLIFT_LOAD(thread->state) != state && pthread_cond_timedwait(&thread->changed, &thread->mutex, &deadline) == 0) {}
    pthread_mutex_unlock(&thread->mutex);
    return KERNLIFT_LOAD(thread->state) == state;
}

/* glibc unloads no library in which a living thread has a destructor. This waits for the loader's lock. */
#ifdef __GLIBC__
extern int kernlift_at_thread_exit(void (*destructor)(void *), void *object, void *in_library) __asm__("__cxa_thread_atexit_impl");

static inline void kernlift_stay_loaded(void) {
    static char in_library;
    kernlift_at_thread_exit(free, NULL, &in_library);
}
#else
static inline void kernlift_stay_loaded(void) {}
#endif

static inline void *kernlift_serve(void *nothing) {
    kernlift_driver_thread *thread = &kernlift_driver_thread_1;
    const kernlift_floats floats = KERNLIFT_DEFAULT_FLOATS;
    kernlift_set_floats(floats);
    kernlift_prctl(15 /* PR_SET_NAME */, KERNLIFT_THREAD_NAME);
    kernlift_stay_loaded();
    for (;;) {
        kernlift_set_thread_state(KERNLIFT_IDLE);
        while (!kernlift_await_thread_state(KERNLIFT_BUSY, 1)) kernlift_exit_if_last();
        thread->job(thread->call, thread->context);
    }
    return nothing;
}

static inline void kernlift_lose_thread(void) { KERNLIFT_STORE(kernlift_driver_thread_1.state, KERNLIFT_LOST); }

/* Starts a thread with a large stack, which takes none of the program's signals. Returns whether it could. */
static inline int kernlift_create_thread(pthread_t *thread, void *(*run)(void *), void *context) {
    const kernlift_mask mask = {KERNLIFT_DRIVER_MASK, {0}};
    kernlift_mask before;
    pthread_attr_t attributes;
    int error;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, KERNLIFT_DRIVER_STACK);
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &mask, &before);
    error = pthread_create(thread, &attributes, run, context);
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static inline void kernlift_start_thread(void) {
    pthread_t thread;
    kernlift_set_thread_state(KERNLIFT_STARTING);
    if (!kernlift_create_thread(&thread, kernlift_serve, NULL)) {
        kernlift_set_thread_state(KERNLIFT_ABSENT);
        return;
    }
    pthread_detach(thread);
    kernlift_after_fork(kernlift_lose_thread);
    /* It never comes while the caller is a constructor that dlopen runs. */
    kernlift_await_thread_state(KERNLIFT_IDLE, 5);
}

static inline int kernlift_has_lost_thread(void) { return KERNLIFT_LOAD(kernlift_driver_thread_1.state) == KERNLIFT_LOST; }

static inline void kernlift_hand_to_thread(kernlift_call *call, kernlift_job job, void *context) {
    kernlift_driver_thread *thread = &kernlift_driver_thread_1;
    if (KERNLIFT_LOAD(thread->state) == KERNLIFT_ABSENT) kernlift_start_thread();
    if (KERNLIFT_LOAD(thread->state) != KERNLIFT_IDLE) {
        kernlift_fail(call, "no thread can be started for the driver");
        return;
    }
    thread->job = job;
    thread->call = call;
    thread->context = context;
    kernlift_set_thread_state(KERNLIFT_BUSY);
    while (!kernlift_await_thread_state(KERNLIFT_IDLE, 3600)) {}
}

/* A coroutine's stack is not its thread's, and counts as small. */
static inline int kernlift_has_stack(void) {
    static KERNLIFT_THREAD_LOCAL void *bottom;
    static KERNLIFT_THREAD_LOCAL size_t size;
    pthread_attr_t attributes;
    uintptr_t left;
    if (!bottom && kernlift_get_thread_attributes(pthread_self(), &attributes) == 0) {
        kernlift_get_stack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
    return left >= KERNLIFT_BRIEF_STACK && left < size;
}

/* The mask that the thread had before a brief job, while that runs on it. */
static KERNLIFT_THREAD_LOCAL const kernlift_mask *kernlift_callers_mask;

/* Lets the program's signals in for the rest of a brief job, which turns out to have to sleep. */
static inline void kernlift_admit_signals(void) {
    if (kernlift_callers_mask) kernlift_sigmask(KERNLIFT_SIG_SETMASK, kernlift_callers_mask, NULL);
}

static inline void kernlift_run_here(kernlift_call *call, kernlift_job job, void *context) {
    const kernlift_floats floats = KERNLIFT_DEFAULT_FLOATS;
    const kernlift_mask mask = {~KERNLIFT_FAULTS, {0}};
    kernlift_mask before;
    if (!kernlift_has_stack()) {
        kernlift_hand_to_thread(call, job, context);
        return;
    }
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &mask, &before);
    kernlift_set_floats(floats);
    kernlift_callers_mask = &before;
    job(call, context);
    kernlift_callers_mask = NULL;
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &before, NULL);
}
#else
static inline int kernlift_has_lost_thread(void) { return 0; }

static inline void kernlift_run_here(kernlift_call *call, kernlift_job job, void *context) {
    const kernlift_floats floats = KERNLIFT_DEFAULT_FLOATS;
    kernlift_set_floats(floats);
    job(call, context);
}

/* Elsewhere the caller's thread has to do. */
#define kernlift_hand_to_thread kernlift_run_here
#endif

static inline void kernlift_take_turn(kernlift_call *call, kernlift_job job, void *context, int is_brief) {
    const int saved_errno = errno;
    kernlift_caller caller;
    if (call->is_driven) {
        job(call, context);
    } else if (kernlift_has_lost_thread()) {
        kernlift_fail(call, KERNLIFT_FORKED);
    } else {
        kernlift_save_caller(&caller);
        KERNLIFT_LOCK(&kernlift_driver_lock_1);
        call->is_driven = 1;
        if (is_brief)
            kernlift_run_here(call, job, context);
        else
            kernlift_hand_to_thread(call, job, context);
        call->is_driven = 0;
        KERNLIFT_UNLOCK(&kernlift_driver_lock_1);
        kernlift_restore_caller(&caller);
    }
    errno = saved_errno;
}

/* Runs a job on the drivers' thread, one at a time, and waits for it. If that is impossible it fails the call.
 * A job may drive another with the same call. */
static inline void kernlift_drive(kernlift_call *call, kernlift_job job, void *context) { kernlift_take_turn(call, job, context, 0); }

/* The same for a job that neither compiles nor runs a kernel. It would take less time than waking a thread,
 * so a caller with stack to spare runs it, in that thread's modes and with signals blocked. */
static inline void kernlift_drive_briefly(kernlift_call *call, kernlift_job job, void *context) { kernlift_take_turn(call, job, context, 1); }

/* kernlift_drive for a job that starts a driver or compiles. It may replace the program's signal handlers for a while,
 * so signals wait for its end, unless they only end the program. */
static inline void kernlift_drive_setup(kernlift_call *call, kernlift_job job, void *context) {
#ifdef KERNLIFT_LINUX
    const int endings[] = {KERNLIFT_SIGINT, KERNLIFT_SIGTERM};
    kernlift_mask mask = {~KERNLIFT_FAULTS, {0}}, before;
    kernlift_action action;
    for (int at = 0; at < 2; at++)
        if (kernlift_sigaction(endings[at], NULL, &action) == 0 && !action.handler) mask.bits &= ~KERNLIFT_BIT(endings[at]);
    kernlift_sigmask(KERNLIFT_SIG_BLOCK, &mask, &before);
    kernlift_drive(call, job, context);
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &before, NULL);
#else
    kernlift_drive(call, job, context);
#endif
}

#endif
