/* kernlift runtime: the calls to Linux that keep a driver from disturbing the program.
 *
 * They are declared under names of the runtime's own: the system's headers hide many of them unless a
 * feature-test macro is set, and would bring in names that the user's code may have. */
#ifndef KERNLIFT_SYSTEM_H
#define KERNLIFT_SYSTEM_H

#include "../include/platform.h"

/* The processors on which Linux has the numbers and layouts below. */
#if defined(__linux__) && !defined(__ANDROID__) && \
    (defined(__LP64__) ? defined(__x86_64__) || defined(__aarch64__) || defined(__powerpc64__) || defined(__riscv) \
                       : defined(__i386__) && defined(__GLIBC__))
#define KERNLIFT_LINUX
#endif

enum {
    KERNLIFT_SIGINT = 2, KERNLIFT_SIGILL = 4, KERNLIFT_SIGTRAP = 5, KERNLIFT_SIGABRT = 6, KERNLIFT_SIGBUS = 7, KERNLIFT_SIGFPE = 8,
    KERNLIFT_SIGSEGV = 11, KERNLIFT_SIGALRM = 14, KERNLIFT_SIGTERM = 15, KERNLIFT_SIGSTKFLT = 16,
    KERNLIFT_SIGCHLD = 17, KERNLIFT_SIGSYS = 31, KERNLIFT_SIGNALS = 32
};

/* Room for a struct sigaction. */
typedef struct {
    uintptr_t handler; /* 0 for the default action, 1 to ignore the signal */
    uint64_t rest[31];
} kernlift_action;

#ifdef KERNLIFT_LINUX
/* A sigset_t, of which the kernel reads the first word. */
typedef struct {
    uint64_t bits, rest[15];
} kernlift_mask;

#define KERNLIFT_BIT(signal) ((uint64_t)1 << ((signal) - 1))
enum { KERNLIFT_SIG_BLOCK = 0, KERNLIFT_SIG_SETMASK = 2 };

typedef struct {
    unsigned long soft, hard;
} kernlift_rlimit;

enum {
    KERNLIFT_RLIMIT_FSIZE = 1, KERNLIFT_RLIMIT_DATA = 2, KERNLIFT_RLIMIT_CORE = 4, KERNLIFT_RLIMIT_NPROC = 6,
    KERNLIFT_RLIMIT_NOFILE = 7, KERNLIFT_RLIMIT_AS = 9
};

typedef struct {
    uint64_t inode, offset;
    unsigned short length;
    unsigned char type;
    char name[256];
} kernlift_dirent;

typedef struct {
    int descriptor;
    short events, found;
} kernlift_pollfd;

extern int kernlift_sigaction(int number, const kernlift_action *action, kernlift_action *old) __asm__("sigaction");
extern int kernlift_sigmask(int how, const kernlift_mask *mask, kernlift_mask *old) __asm__("pthread_sigmask");
extern int kernlift_kill(int process, int number) __asm__("kill");
extern unsigned kernlift_alarm(unsigned seconds) __asm__("alarm");
extern int kernlift_clock_gettime(int clock, long *time) __asm__("clock_gettime");
extern long kernlift_syscall(long number, ...) __asm__("syscall");
extern int kernlift_getpriority(int kind, unsigned process) __asm__("getpriority");
extern int kernlift_setpriority(int kind, unsigned process, int niceness) __asm__("setpriority");
extern int kernlift_pipe2(int *ends, int flags) __asm__("pipe2");
extern int kernlift_putenv(char *setting) __asm__("putenv");
extern int kernlift_flock(int descriptor, int how) __asm__("flock");
extern int kernlift_fileno(FILE *stream) __asm__("fileno");
extern int kernlift_mkdir(const char *path, unsigned mode) __asm__("mkdir");
extern int kernlift_gethostname(char *name, size_t size) __asm__("gethostname");
extern int kernlift_get_affinity(int process, size_t size, unsigned long *cores) __asm__("sched_getaffinity");
extern int kernlift_getpid(void) __asm__("getpid");
extern int kernlift_fork(void) __asm__("fork");
extern int kernlift_waitpid(int process, int *status, int options) __asm__("waitpid");
extern int kernlift_waitid(int kind, int process, int *information, int options) __asm__("waitid");
extern FILE *kernlift_popen(const char *command, const char *mode) __asm__("popen");
extern int kernlift_pclose(FILE *stream) __asm__("pclose");
extern int kernlift_prctl(int option, ...) __asm__("prctl");
extern long kernlift_sysconf(int name) __asm__("sysconf");
extern unsigned long kernlift_getauxval(unsigned long name) __asm__("getauxval");
extern void *kernlift_sbrk(intptr_t increment) __asm__("sbrk");
extern int kernlift_getrlimit(int resource, kernlift_rlimit *limit) __asm__("getrlimit");
extern int kernlift_setrlimit(int resource, const kernlift_rlimit *limit) __asm__("setrlimit");
extern int kernlift_access(const char *path, int mode) __asm__("access");
extern long kernlift_readlink(const char *path, char *target, size_t size) __asm__("readlink");
extern int kernlift_statvfs(const char *path, unsigned long *figures) __asm__("statvfs");
extern int kernlift_fcntl(int descriptor, int command, ...) __asm__("fcntl");
extern int kernlift_close_descriptor(int descriptor) __asm__("close");
extern void *kernlift_opendir(const char *path) __asm__("opendir");
extern int kernlift_closedir(void *folder) __asm__("closedir");
#ifdef __GLIBC__
extern kernlift_dirent *kernlift_readdir(void *folder) __asm__("readdir64");
/* A program may well have functions of its own with the usual names of these. */
extern int kernlift_clone(int (*run)(void *), void *stack, int flags, void *context, ...) __asm__("__clone");
extern int kernlift_poll(kernlift_pollfd *descriptors, unsigned long count, int milliseconds) __asm__("__poll");
#else
extern int kernlift_clone(int (*run)(void *), void *stack, int flags, void *context, ...) __asm__("clone");
extern int kernlift_poll(kernlift_pollfd *descriptors, unsigned long count, int milliseconds) __asm__("poll");
extern kernlift_dirent *kernlift_readdir(void *folder) __asm__("readdir");
#endif
extern int kernlift_set_affinity(int thread, size_t size, const unsigned long *cores) __asm__("sched_setaffinity");
extern int kernlift_yield(void) __asm__("sched_yield");
extern int kernlift_get_thread_attributes(pthread_t thread, pthread_attr_t *attributes) __asm__("pthread_getattr_np");
extern int kernlift_get_stack(const pthread_attr_t *attributes, void **bottom, size_t *size) __asm__("pthread_attr_getstack");
extern int kernlift_get_thread_defaults(pthread_attr_t *attributes) __asm__("pthread_getattr_default_np");
extern int kernlift_set_thread_defaults(const pthread_attr_t *attributes) __asm__("pthread_setattr_default_np");

#define KERNLIFT_MAX_CORES 1024
#define KERNLIFT_LONG_BITS (8 * (int)sizeof(long))

/* A cpu_set_t. */
typedef struct {
    unsigned long bits[KERNLIFT_MAX_CORES / KERNLIFT_LONG_BITS];
} kernlift_cores;

static inline int kernlift_has_core(const kernlift_cores *cores, int core) {
    return cores->bits[core / KERNLIFT_LONG_BITS] >> core % KERNLIFT_LONG_BITS & 1;
}

/* Finds those on which the calling thread may run. Returns their number, or 0 if that is not known. */
static inline int kernlift_usable_cores(kernlift_cores *cores) {
    int count = 0;
    if (kernlift_get_affinity(0, sizeof cores->bits, cores->bits) != 0) return 0;
    for (int core = 0; core < KERNLIFT_MAX_CORES; core++) count += kernlift_has_core(cores, core);
    return count;
}

/* Reads the start of a file as a string, which is empty if that fails. */
static inline void kernlift_read_start(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file) fclose(file);
}
#else
static inline int kernlift_sigaction(int number, const kernlift_action *action, kernlift_action *old) {
    (void)number, (void)action, (void)old;
    return -1;
}
#endif

#endif
