/* Interrupts a thread after each stretch of its own CPU time, so never while it sleeps or waits.
 *
 * The first word of the records counts the others. A sample is a word with its microseconds in the upper half and its
 * length in the lower one, and then that many words. */
#include "records.h"
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#define SAMPLE_SIGNAL (SIGRTMAX - 7)
#define INTERVAL_MICROSECONDS 2000
#define MOST_FRAMES 200
#define MOST_WORDS (1u << 25)
#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))

static uint64_t *samples;
static char samples_path[PATH_MAX];
PER_THREAD timer_t timer;
PER_THREAD int has_timer;

/* On the stack, the thread's own frames follow `handler_return`. */
static void take_sample(const siginfo_t *signal, void *context, void *handler_return);

static void on_signal(int number, siginfo_t *signal, void *context) {
    const int saved_errno = errno;
    (void)number;
    if (has_timer) take_sample(signal, context, __builtin_return_address(0));
    errno = saved_errno;
}

/* Room for a sample's words, or NULL. */
static uint64_t *add_sample(const siginfo_t *signal, size_t length) {
    const uint64_t at = 1 + __atomic_fetch_add(samples, length + 1, __ATOMIC_RELAXED);
    if (at + length >= MOST_WORDS) return NULL;
    samples[at] = (uint64_t)(signal->si_overrun + 1) * INTERVAL_MICROSECONDS << 32 | length;
    return &samples[at + 1];
}

static int start_sampling(const char *extension) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    samples = map_records(extension, MOST_WORDS, samples_path);
    return samples && sigaction(SAMPLE_SIGNAL, &action, NULL) == 0;
}

static void start_timer(void) {
    const struct itimerspec period = {{0, INTERVAL_MICROSECONDS * 1000}, {0, INTERVAL_MICROSECONDS * 1000}};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
    sigset_t ours;
#ifdef sigev_notify_thread_id
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
#else
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
#endif
    sigemptyset(&ours);
    sigaddset(&ours, SAMPLE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
    has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0;
    if (has_timer) timer_settime(timer, 0, &period, NULL);
}

static void stop_timer(void) {
    if (has_timer) timer_delete(timer);
    has_timer = 0;
}

/* Opens the text file that says what the samples' words stand for. */
static FILE *open_legend(void) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s-legend", samples_path);
    return fopen(path, "ae");
}
