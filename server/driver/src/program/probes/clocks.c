/* Gives the project's own code clocks that are far ahead and run fast, so that all of its output changes which
 * depends on one, however few digits it has. With KERNLIFT_PROBE_INSTANT they stand still, ahead of that date, so that
 * none of it does. Libraries keep the true ones. */
#include "probe.h"
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

#define SPEED 1237
/* Changes each field of a date: a year, a month, two days, an hour, a minute and a second. */
#define AHEAD ((365 + 33) * 86400L + 3661)

static int is_for_project(void *caller) {
    static __thread void *last;
    static __thread int answer;
    const int saved_errno = errno;
    Dl_info module;
    if (caller != last) {
        /* The executable has the name that it was started by, which may have been relative. */
        const int is_known = dladdr(caller, &module) && module.dli_fname;
        answer = is_known && is_in_copy(module.dli_fname == program_invocation_name ? "/proc/self/exe" : module.dli_fname);
    }
    last = caller;
    errno = saved_errno;
    return answer;
}

#define IS_FOR_PROJECT is_for_project(__builtin_return_address(0))

/* The seconds at which the clocks stand, or 0 if they run. */
static time_t frozen;

/* Each reading also skips some seconds, so that the parts of a run change their shares of its time. */
static void hasten(struct timespec *now, const struct timespec *start) {
    static long long skipped;
    if (frozen) {
        *now = (struct timespec){frozen, 0};
        return;
    }
    const long long passed = ((now->tv_sec - start->tv_sec) * 1000000000LL + now->tv_nsec - start->tv_nsec) * SPEED;
    const long long ahead = AHEAD + __atomic_add_fetch(&skipped, 1 + now->tv_nsec / 1000 % 23, __ATOMIC_RELAXED);
    now->tv_sec = start->tv_sec + ahead + passed / 1000000000;
    now->tv_nsec = passed % 1000000000;
}

static struct timespec starts[CLOCK_TAI + 1];

REPLACE(int, clock_gettime, (clockid_t clock, struct timespec *now)) {
    const int status = NEXT(clock_gettime)(clock, now);
    if (status == 0 && clock >= 0 && clock <= CLOCK_TAI && IS_FOR_PROJECT) hasten(now, &starts[clock]);
    return status;
}

__attribute__((constructor)) static void start(void) {
    const char *instant = getenv("KERNLIFT_PROBE_INSTANT");
    /* The runtime takes its deadlines from this clock, and they must not have passed. */
    if (instant) frozen = atoll(instant) + AHEAD;
    for (clockid_t clock = 0; clock <= CLOCK_TAI; clock++)
        if (clock != CLOCK_THREAD_CPUTIME_ID) NEXT(clock_gettime)(clock, &starts[clock]);
    errno = 0;
}

static struct timespec date(int is_hastened) {
    struct timespec now;
    NEXT(clock_gettime)(CLOCK_REALTIME, &now);
    if (is_hastened) hasten(&now, &starts[CLOCK_REALTIME]);
    return now;
}

REPLACE(time_t, time, (time_t *kept)) {
    const time_t now = date(IS_FOR_PROJECT).tv_sec;
    return kept ? *kept = now : now;
}

REPLACE(int, gettimeofday, (struct timeval *now, void *zone)) {
    const int status = NEXT(gettimeofday)(now, zone);
    const struct timespec exact = date(IS_FOR_PROJECT);
    if (now) *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return status;
}

REPLACE(int, timespec_get, (struct timespec *now, int base)) {
    return base == 1 /* TIME_UTC */ ? (*now = date(IS_FOR_PROJECT), base) : NEXT(timespec_get)(now, base);
}

REPLACE(double, omp_get_wtime, (void)) {
    const struct timespec now = date(1);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define PACE (!IS_FOR_PROJECT ? 1 : frozen ? 0 : SPEED)

/* Grows at each reading, so that the time between two changes even where it is less than a tick, as the system's may be. */
static long readings(void) {
    static long count;
    return __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
}

REPLACE(clock_t, clock, (void)) { return NEXT(clock)() * PACE; }

REPLACE(clock_t, times, (struct tms *used)) {
    const clock_t now = NEXT(times)(used), speed = PACE;
    if (used && speed > 1) used->tms_utime = (used->tms_utime + readings()) * speed, used->tms_stime = (used->tms_stime + readings()) * speed;
    if (used && speed == 0) *used = (struct tms){0};
    return now * speed;
}

/* A driver takes memory too, so that differs here as well. */
REPLACE(int, getrusage, (int who, struct rusage *used)) {
    const int status = NEXT(getrusage)(who, used);
    if (status != 0 || !IS_FOR_PROJECT) return status;
    if (frozen) return *used = (struct rusage){0}, status;
    struct timeval *const both[] = {&used->ru_utime, &used->ru_stime};
    for (int at = 0; at < 2; at++) {
        const long long spent = (both[at]->tv_sec * 1000000LL + both[at]->tv_usec + 1000 * readings()) * SPEED;
        *both[at] = (struct timeval){spent / 1000000, spent % 1000000};
    }
    used->ru_maxrss *= SPEED, used->ru_minflt *= SPEED;
    return status;
}
