/* kernlift runtime: what a guard tells of the file that it is compiled in. */
#ifndef KERNLIFT_SOURCE_ORIGIN_H
#define KERNLIFT_SOURCE_ORIGIN_H

/* KERNLIFT_HERE is a string of up to three lines: the guard's file, the source that includes it or is
 * it, and when the former was saved. A checked build needs no time, and so stays reproducible.
 * KERNLIFT_HERE_IN_GUARD is the same for the argument of KERNLIFT_GUARD. */
#if defined(KERNLIFT_SYNCED) || !(defined(__GNUC__) || defined(__clang__))
#define KERNLIFT_HERE __FILE__
#elif defined(__clang__)
/* The pragmas work only once they are outside the arguments of macros. With SOURCE_DATE_EPOCH, clang
 * gives that for both times. */
#define KERNLIFT_LATER
#define KERNLIFT_HERE KERNLIFT_QUIETLY_HERE()
#define KERNLIFT_HERE_IN_GUARD KERNLIFT_QUIETLY_HERE KERNLIFT_LATER()
#define KERNLIFT_QUIETLY_HERE()                                                                               \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wdate-time\"")                      \
    _Pragma("clang diagnostic ignored \"-Wunreachable-code\"")                                                \
    (__builtin_strncmp(&__TIMESTAMP__[11], __TIME__, 8) != 0 ? __FILE__ "\n" __BASE_FILE__ "\n" __TIMESTAMP__ \
                                                             : __FILE__ "\n" __BASE_FILE__)                   \
    _Pragma("clang diagnostic pop")
#else
/* Nothing else keeps -Wdate-time quiet. It lasts to the end of the file. */
#if __INCLUDE_LEVEL__ > 0
#pragma GCC system_header
#endif
#define KERNLIFT_HERE __FILE__ "\n" __BASE_FILE__ "\n" __TIMESTAMP__
#endif
#ifndef KERNLIFT_HERE_IN_GUARD
#define KERNLIFT_HERE_IN_GUARD KERNLIFT_HERE
#endif

/* Hands a guard's file and its kernel's manifest to the launcher, in KERNLIFT_GUARD or outside it. */
#define KERNLIFT_BARE_SOURCES(launcher, manifest) kernlift_guard_##launcher(KERNLIFT_HERE, manifest)
#define KERNLIFT_SOURCES(launcher, manifest) kernlift_guard_##launcher(KERNLIFT_HERE_IN_GUARD, manifest)

#endif
