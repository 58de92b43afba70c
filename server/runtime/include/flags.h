/* kernlift runtime: tests that C's types, operators and library mean in the user's file what a
 * kernel takes them to. Where one of them is 0, the guard leaves the work to the loop. */
#ifndef KERNLIFT_FLAGS_H
#define KERNLIFT_FLAGS_H

/* -fwrapv defines no macro, but only without it can a compiler tell that x + 1 > x. clang's
 * optimiser finds that out, unless it is off or has to check for overflow. */
#if defined(__clang__)
#if defined(__OPTIMIZE__) && !__has_feature(undefined_behavior_sanitizer)
#define KERNLIFT_SEES_WRAPPING
#endif
#elif defined(__GNUC__)
#define KERNLIFT_SEES_WRAPPING
#endif

#ifdef KERNLIFT_SEES_WRAPPING
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-overflow"
static __inline__ int kernlift_does_not_wrap(void) {
    volatile int kernlift_zero = 0;
    const int kernlift_any = kernlift_zero;
    return __builtin_constant_p(kernlift_any + 1 > kernlift_any);
}
#pragma GCC diagnostic pop
#define KERNLIFT_NO_WRAPPING kernlift_does_not_wrap()
#else
#define KERNLIFT_NO_WRAPPING 1
#endif

/* -fsingle-precision-constant, and the x87's extra digits. 16 is about _Float16 alone. */
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ != 0 && __FLT_EVAL_METHOD__ != 16
#define KERNLIFT_PLAIN_FLOATS 0
#else
#define KERNLIFT_PLAIN_FLOATS (sizeof(1.0) == sizeof(double))
#endif

/* -funsigned-char and -fsigned-char. */
#define KERNLIFT_SIGNED_CHAR ((int)(char)-1 < 0)

/* -fshort-enums. */
enum kernlift_enumeration { KERNLIFT_ENUMERATOR };
#define KERNLIFT_SHORT_ENUMS (sizeof(enum kernlift_enumeration) < sizeof(int))

/* -fexec-charset. */
#define KERNLIFT_ASCII ('A' == 65)
#define KERNLIFT_UTF8 (sizeof "\u00e9" == 3)

/* -fsso-struct. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 6 && !defined(__cplusplus)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wscalar-storage-order"
static __inline__ int kernlift_has_native_order(void) {
    const struct { int kernlift_member; } kernlift_struct = {1};
    const int kernlift_scalar = 1;
    return __builtin_memcmp(&kernlift_struct, &kernlift_scalar, sizeof kernlift_scalar) == 0;
}
#pragma GCC diagnostic pop
#define KERNLIFT_NATIVE_ORDER kernlift_has_native_order()
#else
#define KERNLIFT_NATIVE_ORDER 1
#endif

/* -mms-bitfields, -funsigned-bitfields, and machines that start at the highest bit. */
static __inline__ int kernlift_has_plain_bit_fields(void) {
    union {
        struct { KERNLIFT_EXTENSION unsigned char kernlift_low : 3; int kernlift_high : 9; } kernlift_parts;
        unsigned kernlift_word;
    } kernlift_both;
    kernlift_both.kernlift_word = 0xff9;
    return sizeof kernlift_both == 4 && kernlift_both.kernlift_parts.kernlift_low == 1 && kernlift_both.kernlift_parts.kernlift_high + 1 == 0;
}
#define KERNLIFT_PLAIN_BIT_FIELDS kernlift_has_plain_bit_fields()

/* Whether the library's generators give what a kernel's do. They have other names here, as the user's file need not declare them. */
#if defined(__GNUC__) && !defined(_WIN32)
#define KERNLIFT_LIBRARY_NAME(prefix, name) __asm__(KERNLIFT_QUOTE(prefix) name)
int kernlift_rand_r(unsigned *) KERNLIFT_LIBRARY_NAME(__USER_LABEL_PREFIX__, "rand_r");
double kernlift_erand48(unsigned short *) KERNLIFT_LIBRARY_NAME(__USER_LABEL_PREFIX__, "erand48");
static __inline__ int kernlift_knows_rand_r(void) {
    unsigned kernlift_seed = 2463534242u;
    return kernlift_rand_r(&kernlift_seed) == 938731286 && kernlift_seed == 3004599913u;
}
static __inline__ int kernlift_knows_rand48(void) {
    unsigned short kernlift_one[3] = {1, 0, 0}, kernlift_zero[3] = {0, 0, 0};
    kernlift_erand48(kernlift_one);
    kernlift_erand48(kernlift_zero);
    return kernlift_one[0] == 0xe678 && kernlift_one[1] == 0xdeec && kernlift_one[2] == 5 && kernlift_zero[0] == 11;
}
#define KERNLIFT_KNOWN_RAND_R kernlift_knows_rand_r()
#define KERNLIFT_KNOWN_RAND48 kernlift_knows_rand48()
#else
#define KERNLIFT_KNOWN_RAND_R 0
#define KERNLIFT_KNOWN_RAND48 0
#endif

#endif
