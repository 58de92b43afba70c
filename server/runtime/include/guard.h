/* kernlift runtime: the macros behind a guard such as `if (!saxpy_on_device(n, a, x, y))`.
 *
 * This is the only part of the runtime that reaches the user's own source files. It includes
 * nothing, and every name that it uses is a keyword, reserved, or starts with kernlift. */
#ifndef KERNLIFT_GUARD_H
#define KERNLIFT_GUARD_H

/* Before C11 the C library may replace this keyword by a macro that drops the message. */
#if defined(__GNUC__) && !defined(__cplusplus) && defined(__STRICT_ANSI__) && __STDC_VERSION__ < 201112L
#undef _Static_assert
#define _Static_assert _Static_assert
#endif

#define KERNLIFT_CHANGED(what) "kernlift: " what " has changed since the kernel was generated"
#define KERNLIFT_QUOTE(...) #__VA_ARGS__

/* KERNLIFT_PIN(condition, "what") is 1, or a compile error if the constant condition is false.
 * KERNLIFT_EXPANDS_TO(MACRO, "text") tells whether a macro still has that expansion.
 * KERNLIFT_OFFSET(lvalue, member) is offsetof for a struct whose type has no name at hand. */
#if defined(__GNUC__) || defined(__clang__)
#define KERNLIFT_EXTENSION __extension__
/* In this form the compiler folds what standard C does not count as an integer constant. */
#define KERNLIFT_FOLD(condition) (__builtin_constant_p(condition) ? !!(condition) : 0)
#define KERNLIFT_PIN(condition, what) \
    (__extension__({ _Static_assert(KERNLIFT_FOLD(condition), KERNLIFT_CHANGED(what)); 1; }))
#define KERNLIFT_EXPANDS_TO(macro, text) (__builtin_strcmp(KERNLIFT_QUOTE(macro), text) == 0)
#define KERNLIFT_OFFSET(lvalue, member) __builtin_offsetof(__typeof__(lvalue), member)
#else
#define KERNLIFT_EXTENSION
#define KERNLIFT_PIN(condition, what) \
    (sizeof(struct { _Static_assert(condition, KERNLIFT_CHANGED(what)); int kernlift_unused; }) != 0)
/* Standard C cannot compare strings while compiling, only their lengths. */
#define KERNLIFT_EXPANDS_TO(macro, text) (sizeof(KERNLIFT_QUOTE(macro)) == sizeof(text))
#define KERNLIFT_OFFSET(lvalue, member) ((unsigned long long)&((__typeof__(lvalue) *)0)->member)
#endif

/* One number for each representation of an arithmetic type, and 0 for any other type. */
#define KERNLIFT_INTEGER(type) type: 4 * sizeof(type) + ((type)-1 > 0)
#define KERNLIFT_FLOATING(type) type: 4 * sizeof(type) + 2
#define KERNLIFT_REPRESENTATION(expression)                                                                \
    (KERNLIFT_EXTENSION _Generic((expression), _Bool: 3, KERNLIFT_INTEGER(char),                           \
        KERNLIFT_INTEGER(signed char), KERNLIFT_INTEGER(unsigned char), KERNLIFT_INTEGER(short),           \
        KERNLIFT_INTEGER(unsigned short), KERNLIFT_INTEGER(int), KERNLIFT_INTEGER(unsigned),               \
        KERNLIFT_INTEGER(long), KERNLIFT_INTEGER(unsigned long), KERNLIFT_INTEGER(long long),              \
        KERNLIFT_INTEGER(unsigned long long), KERNLIFT_FLOATING(float), KERNLIFT_FLOATING(double),         \
        KERNLIFT_FLOATING(long double), default: 0))

/* Whether an expression, which is not evaluated, is represented like an arithmetic type. */
#define KERNLIFT_HAS_TYPE(expression, type) (KERNLIFT_REPRESENTATION(expression) == KERNLIFT_REPRESENTATION((type)0))

#ifdef KERNLIFT_VERIFY
/* Turns `if (!GUARD) { loop }` into `if (!0) for (hook; once; hook) if (!(call)) { loop }`, so that
 * the launcher's hook runs before the call and again after the original loop. */
#define KERNLIFT_GUARD(launcher, call)                                                                     \
    0) for (int kernlift_once_##launcher = kernlift_hook_##launcher(0); kernlift_once_##launcher;          \
            kernlift_once_##launcher = kernlift_hook_##launcher(1)) if (!(call)
#ifdef __cplusplus
#define KERNLIFT_DECLARE_HOOK(launcher) extern "C" int kernlift_hook_##launcher(int);
#else
#define KERNLIFT_DECLARE_HOOK(launcher) int kernlift_hook_##launcher(int);
#endif
#else
#define KERNLIFT_GUARD(launcher, call) (call)
#define KERNLIFT_DECLARE_HOOK(launcher)
#endif

#endif

/* A source may also include the guard.h of an earlier release, which has only the part above. */
#ifndef KERNLIFT_GUARD_2_H
#define KERNLIFT_GUARD_2_H

/* Declares a launcher that has parameters of these types, and what goes with it. */
#define KERNLIFT_DECLARE(launcher, ...) \
    int launcher(__VA_ARGS__);          \
    KERNLIFT_DECLARE_HOOK(launcher) int kernlift_guard_##launcher(const char *, const char *);

/* The pins of a variable's type, and of that of its items. */
#define KERNLIFT_PIN_TYPE(variable, type) KERNLIFT_PIN(KERNLIFT_HAS_TYPE(variable, type), "the type of " #variable)
#define KERNLIFT_PIN_ITEMS(variable, type) KERNLIFT_PIN(KERNLIFT_HAS_TYPE(variable[0], type), "the type of " #variable)

/* The parts of a complex number, as places, and whether they have a type. */
#define KERNLIFT_REAL(number) (__real__(number))
#define KERNLIFT_IMAGINARY(number) (__imag__(number))
#define KERNLIFT_IS_COMPLEX(number, type) (KERNLIFT_EXTENSION _Generic((number), type _Complex: 1, default: 0))

/* Whether the source is compiled as the kernel takes for granted. If not, the trace says so. */
#define KERNLIFT_GIVEN_THAT(launcher, name, condition) ((condition) || kernlift_guard_##launcher(0, name))

/* Tells launchers, which may be compiled with other flags, why the program flushes denormals. */
#if defined(__ELF__) && !defined(__cplusplus) && (defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__))
extern int kernlift_fast_math_host;
__attribute__((__weak__)) int kernlift_fast_math_host = 1;
#endif

/* And whether it fuses a product and a sum, which no macro says. */
#if defined(__ELF__) && !defined(__cplusplus) && \
    (defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__FMA4__) || defined(__ARM_FEATURE_FMA))
int kernlift_source_fuses(void);
__attribute__((__weak__)) int kernlift_source_fuses(void) {
    const volatile double kernlift_root = 1 + (double)1 / (1 << 30), kernlift_square = 1 + (double)1 / (1 << 29);
    return kernlift_root * kernlift_root - kernlift_square > 0;
}
#endif

#endif

#include "flags.h"
#include "source_origin.h"
