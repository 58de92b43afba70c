/* What any standard header may bring. A program's own declaration of one of these names wins. */
#pragma once

#define NULL ((void *)0)
#define offsetof(type, member) __builtin_offsetof(type, member)

typedef __SIZE_TYPE__ size_t, uintptr_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t, ssize_t, intptr_t;
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t, u_char, u_int8_t;
typedef short int16_t, int_least16_t;
typedef unsigned short uint16_t, uint_least16_t, ushort, u_short, u_int16_t;
typedef int int32_t, int_least32_t, pid_t;
typedef unsigned uint32_t, uint_least32_t, uint, u_int, u_int32_t;
typedef __INT64_TYPE__ int64_t, int_least64_t, int_fast64_t, intmax_t;
typedef unsigned __INT64_TYPE__ uint64_t, uint_least64_t, uint_fast64_t, uintmax_t, u_int64_t;
typedef unsigned long ulong, u_long;
typedef long clock_t, time_t;
typedef float float_t;
typedef double double_t;
typedef _Atomic int atomic_int;
typedef _Atomic unsigned atomic_uint;
typedef _Atomic long atomic_long;

#ifdef __linux__
typedef __PTRDIFF_TYPE__ int_fast16_t, int_fast32_t;
typedef __SIZE_TYPE__ uint_fast16_t, uint_fast32_t;
#ifdef __LP64__
typedef long off_t;
#endif
#endif

struct timeval { time_t tv_sec; long tv_usec; };
struct timespec { time_t tv_sec; long tv_nsec; };

/* Where these are known, a block's host code is linked with them by name. */
#if defined(__linux__) && defined(__LP64__)
typedef int clockid_t;
struct timezone { int tz_minuteswest, tz_dsttime; };
struct rusage {
    struct timeval ru_utime, ru_stime;
    long ru_maxrss, ru_ixrss, ru_idrss, ru_isrss, ru_minflt, ru_majflt, ru_nswap;
    long ru_inblock, ru_oublock, ru_msgsnd, ru_msgrcv, ru_nsignals, ru_nvcsw, ru_nivcsw;
};
int gettimeofday(struct timeval *, void *), clock_gettime(clockid_t, struct timespec *);
int timespec_get(struct timespec *, int), getrusage(int, struct rusage *);
int nanosleep(const struct timespec *, struct timespec *), usleep(unsigned);
double drand48(void), omp_get_wtime(void);
long lrand48(void), mrand48(void);
int omp_get_num_procs(void), omp_get_max_threads(void), omp_in_parallel(void);
int omp_get_num_threads(void), omp_get_thread_num(void), omp_is_initial_device(void);
int omp_get_default_device(void), omp_get_initial_device(void), omp_get_num_devices(void);
void omp_set_num_threads(int), omp_set_dynamic(int), acc_wait(int), acc_wait_all(void);
void *omp_target_alloc(size_t, int), omp_target_free(void *, int);
int omp_target_memcpy(void *, const void *, size_t, size_t, size_t, int, int);
void *acc_malloc(size_t), acc_free(void *);
void acc_memcpy_to_device(void *, void *, size_t), acc_memcpy_from_device(void *, void *, size_t);
#endif

typedef __opaque FILE, DIR, fpos_t, va_list, jmp_buf, div_t, ldiv_t, wchar_t, max_align_t;
typedef __opaque pthread_t, pthread_attr_t, pthread_mutex_t, pthread_cond_t, pthread_barrier_t;
typedef __opaque sem_t, omp_lock_t;
