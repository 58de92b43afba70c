/* kernlift runtime: how a kernel's file gets the library's functions.
 *
 * By default it compiles a copy of its own. With -DKERNLIFT_LINKED it only declares them, and one object that is
 * compiled with -DKERNLIFT_LIBRARY defines them for all files. No setting of a kernel's file affects that object.
 * Its symbols end in the release, so that a file never calls those of another, and several such objects may be linked.
 *
 * KERNLIFT_LINKED may give the release that is there to be linked. A file of any other then keeps to its own copy. */
#ifndef KERNLIFT_EXPORT_H
#define KERNLIFT_EXPORT_H

#if defined(KERNLIFT_RELEASE) && defined(__GNUC__) && !defined(_WIN32) && !defined(__CYGWIN__)
#if defined(KERNLIFT_LIBRARY)
#undef KERNLIFT_SYNCED
#undef KERNLIFT_VERIFY
#define KERNLIFT_API __attribute__((__weak__, __visibility__("hidden")))
#elif defined(KERNLIFT_LINKED) && !defined(KERNLIFT_VERIFY)
#if KERNLIFT_LINKED == 1 || KERNLIFT_LINKED == KERNLIFT_RELEASE
#define KERNLIFT_API __attribute__((__visibility__("hidden")))
#define KERNLIFT_ONLY_DECLARES
#endif
#endif
#endif

#ifdef KERNLIFT_API
/* Keeps apart libraries of one release that cannot stand for each other, as they are for different processors. */
#ifndef KERNLIFT_VARIANT
#define KERNLIFT_VARIANT 0
#endif
#define KERNLIFT_SPELL(name, release, variant) __asm__(name "_" #release "_" #variant)
#define KERNLIFT_LABEL(name, release, variant) KERNLIFT_SPELL(name, release, variant)
#define KERNLIFT_SYMBOL(name) KERNLIFT_LABEL("kernlift_" #name, KERNLIFT_RELEASE, KERNLIFT_VARIANT)
#else
#define KERNLIFT_API static inline
#define KERNLIFT_SYMBOL(name)
#endif

#endif
