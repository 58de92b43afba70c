/* kernlift runtime: math functions on vectors, for a CPU device. They stand in where PoCL's are slower than the
 * C library's scalar ones, and where they are wrong: its sin, cos and tan of floats beside a lane with a large angle, and with
 * AVX-512 its fmod, which may also never end.
 *
 * Each is within OpenCL's error bound. A lane outside the range that it covers gets the driver's scalar result.
 * The series are Taylor's, but for erf and erfc, which are Chebyshev fits to within 1e-16. */
#ifndef KERNLIFT_OPENCL_MATH_H
#define KERNLIFT_OPENCL_MATH_H

#include <stddef.h>

/* The lines that define kernlift_NAME, and let it stand for NAME. */
#define KERNLIFT_REPLACE(name, definition) definition "\n#undef " #name "\n#define " #name " kernlift_" #name "\n"
#define KERNLIFT_OF_ONE(name) KERNLIFT_REPLACE(name, "KERNLIFT_FROM_LIBM(" #name ", KERNLIFT_ONE, (x))")
#define KERNLIFT_OF_TWO(name) KERNLIFT_REPLACE(name, "KERNLIFT_FROM_LIBM(" #name ", KERNLIFT_TWO, (x, y))")

static const char *const kernlift_math_prelude[] = {
/* PoCL's scalar functions take up to 25 times as long as the C library's, to which the compiler's own names lead.
 * It must not see the argument, or it might call another function, such as sincos, that the program has one of its own for. */
"#if defined(POCL_DEVICE_ADDRESS_BITS) && defined(__linux__) && defined(__x86_64__) && defined(cl_khr_fp64) && __clang_major__ >= 15\n",
KERNLIFT_DEFINE_CALL(KERNLIFT_FORM, (name, type, value, parameters),
    KERNLIFT_INLINE __attribute__((overloadable)) type name(parameters) { return value; }),
KERNLIFT_DEFINE_CALL(KERNLIFT_FORMS, (name, of_float, of_double, of_vector, parameters),
    KERNLIFT_FORM(name, float, of_float, parameters(float)) KERNLIFT_FORM(name, double, of_double, parameters(double))
    KERNLIFT_FORM(name, float8, of_vector, parameters(float8)) KERNLIFT_FORM(name, double8, of_vector, parameters(double8))
    KERNLIFT_FORM(name, float16, of_vector, parameters(float16)) KERNLIFT_FORM(name, double16, of_vector, parameters(double16))),
KERNLIFT_DEFINE_CALL(KERNLIFT_ONE, (type), type x),
KERNLIFT_DEFINE_CALL(KERNLIFT_TWO, (type), type x, type y),
KERNLIFT_DEFINE_CALL(KERNLIFT_HIDDEN, (text, call), ({ __asm__("# " text : "+x"(x)); call; })),
KERNLIFT_DEFINE_CALL(KERNLIFT_FROM_LIBM, (name, parameters, arguments),
    KERNLIFT_FORMS(kernlift_##name, KERNLIFT_HIDDEN(#name, __builtin_##name##f arguments), KERNLIFT_HIDDEN(#name, __builtin_##name arguments),
                   name arguments, parameters)),
KERNLIFT_DEFINE_CALL(KERNLIFT_ROUNDING, (name, builtin), KERNLIFT_FORMS(kernlift_##name, builtin(x), builtin(x), builtin(x), KERNLIFT_ONE)),
KERNLIFT_OF_ONE(exp), KERNLIFT_OF_ONE(exp2), KERNLIFT_OF_ONE(log), KERNLIFT_OF_ONE(log2), KERNLIFT_OF_ONE(log10),
KERNLIFT_OF_ONE(sin), KERNLIFT_OF_ONE(cos), KERNLIFT_OF_TWO(pow), KERNLIFT_OF_TWO(fmod),
KERNLIFT_REPLACE(floor, "KERNLIFT_ROUNDING(floor, __builtin_elementwise_floor)"),
KERNLIFT_REPLACE(ceil, "KERNLIFT_ROUNDING(ceil, __builtin_elementwise_ceil)"),
KERNLIFT_REPLACE(trunc, "KERNLIFT_ROUNDING(trunc, __builtin_elementwise_trunc)"),
KERNLIFT_REPLACE(rint, "KERNLIFT_ROUNDING(rint, __builtin_elementwise_roundeven)"),
"#endif\n",

/* Sets the lanes that are not `covered` to `scalar`. */
KERNLIFT_DEFINE_CALL(KERNLIFT_MEND, (result, covered, scalar),
    if (!KERNLIFT_ALL(covered))
        for (int lane = 0; lane < vec_step(result); lane++)
            if (!covered[lane]) result[lane] = scalar),
KERNLIFT_DEFINE_CALL(KERNLIFT_LANE_BY_LANE, (name, type),
    KERNLIFT_INLINE type kernlift_##name##_##type(type x, type y) {
        for (int lane = 0; lane < vec_step(x); lane++) x[lane] = name(x[lane], y[lane]);
        return x;
    }),
KERNLIFT_DEFINE_CALL(KERNLIFT_REMAINDERS, (type), KERNLIFT_LANE_BY_LANE(fmod, type) KERNLIFT_LANE_BY_LANE(remainder, type)),
KERNLIFT_CODE(KERNLIFT_REMAINDERS(float8) KERNLIFT_REMAINDERS(float16)),
/* A polynomial by Horner's rule, with its highest coefficient first. */
"#define KERNLIFT_SERIES(type, item, sum, x, ...) const item sum##_terms[] = {__VA_ARGS__}; type sum = sum##_terms[0]; \\\n",
"    KERNLIFT_UNROLL for KERNLIFT_UNEXPANDED (int at = 1; at < sizeof sum##_terms / sizeof(item); at++) sum = fma(sum, x, (type)sum##_terms[at])\n",

/* The sine of x plus some quarter turns. A quarter turn is the sum of the three parts. */
KERNLIFT_DEFINE_CALL(KERNLIFT_CIRCLE, (item, whole, width, limit, part_1, part_2, part_3, odd, even),
    KERNLIFT_INLINE item##width kernlift_turned_##item##width(item##width x, int quarters) {
        const item##width near = fabs(x) < limit ? x : 0;
        const int##width turns = convert_int##width(near * (1 / part_1) + (near < 0 ? (item##width)-0.5f : 0.5f));
        const item##width back = -convert_##item##width(turns);
        const item##width r = fma(back, (item##width)part_3, fma(back, (item##width)part_2, fma(back, (item##width)part_1, near)));
        const item##width square = r * r;
        const whole##width quarter = convert_##whole##width(turns + quarters);
        KERNLIFT_SERIES(item##width, item, sine, square, odd);
        KERNLIFT_SERIES(item##width, item, cosine, square, even);
        const item##width size = (quarter & 1) != 0 ? 1 + square * cosine : near == 0 ? near : r + r * square * sine;
        return (quarter & 2) != 0 ? -size : size;
    }
    KERNLIFT_ON_CIRCLE(sin, item##width, whole##width, limit, kernlift_turned_##item##width(x, 0))
    KERNLIFT_ON_CIRCLE(cos, item##width, whole##width, limit, kernlift_turned_##item##width(x, 1))
    KERNLIFT_ON_CIRCLE(tan, item##width, whole##width, limit, kernlift_turned_##item##width(x, 0) / kernlift_turned_##item##width(x, 1))),
KERNLIFT_DEFINE_CALL(KERNLIFT_ON_CIRCLE, (name, type, mask, limit, value),
    KERNLIFT_INLINE type kernlift_##name##_##type(type x) {
        const mask covered = fabs(x) < limit;
        type result = value;
        KERNLIFT_MEND(result, covered, name(x[lane]));
        return result;
    }),
KERNLIFT_DEFINE(KERNLIFT_SINE_FLOAT, 2.7557319e-6f, -1.9841270e-4f, 8.3333333e-3f, -0.16666667f),
KERNLIFT_DEFINE(KERNLIFT_COSINE_FLOAT, -2.7557319e-7f, 2.4801587e-5f, -1.3888889e-3f, 4.1666667e-2f, -0.5f),
KERNLIFT_CODE(
KERNLIFT_CIRCLE(float, int, 8, 32768, 0x1.921fb6p0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f, KERNLIFT_SINE_FLOAT, KERNLIFT_COSINE_FLOAT)
KERNLIFT_CIRCLE(float, int, 16, 32768, 0x1.921fb6p0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f, KERNLIFT_SINE_FLOAT, KERNLIFT_COSINE_FLOAT)
),

"#ifdef cl_khr_fp64\n",
/* Of integers of 32 bits. Half a step away from 0, no error of rounding reaches a whole number. */
KERNLIFT_DEFINE_CALL(KERNLIFT_QUOTIENT, (item, width, a, b),
    convert_##item##width((convert_double##width(a) + (convert_double##width(a) < 0 ? (double##width)-0.5 : 0.5)) * (1 / convert_double##width(b)))),
KERNLIFT_DEFINE(KERNLIFT_SINE_DOUBLE, 1 / 355687428096000.0, -1 / 1307674368000.0, 1 / 6227020800.0, -1 / 39916800.0,
    1 / 362880.0, -1 / 5040.0, 1 / 120.0, -1 / 6.0),
KERNLIFT_DEFINE(KERNLIFT_COSINE_DOUBLE, 1 / 20922789888000.0, -1 / 87178291200.0, 1 / 479001600.0, -1 / 3628800.0,
    1 / 40320.0, -1 / 720.0, 1 / 24.0, -0.5),
KERNLIFT_DEFINE_CALL(KERNLIFT_BY_DOUBLES, (name, drivers),
    KERNLIFT_INLINE float8 name##_float8(float8 x) { return convert_float8(name##_double8(convert_double8(x))); }),
KERNLIFT_CODE(
KERNLIFT_REMAINDERS(double8)
KERNLIFT_CIRCLE(double, long, 8, 1e6, 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110,
    KERNLIFT_SINE_DOUBLE, KERNLIFT_COSINE_DOUBLE)

/* The series gives (1 + 2x) exp(x * x) erfc(x). Beyond 28, erfc is 0. */
KERNLIFT_INLINE double8 kernlift_erfc_double8(double8 x) {
    const double8 size = fabs(x) > 28 ? 28 : fabs(x), t = (size - 4) / (size + 4), square = size * size;
    KERNLIFT_SERIES(double8, double, scaled, t, -8.906208663934622e-09, -9.456271524915692e-09, 1.0181247475149971e-07,
        5.883230632914435e-08, -8.187662562915786e-07, 3.0994402010831546e-07, 5.706827475068264e-06, -1.1232086023404734e-05,
        -2.4398609353512906e-05, 0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371,
        0.005031969952329153, -0.016197733895959854, 0.03716751554242076, -0.06633036582729279, 0.09373283499798463,
        -0.10103906603558063, 0.06809705425470212, 0.015379652102606133, -0.13962111684056255, 1.2329951186255526);
    const double8 tail = scaled * (1 - fma(size, size, -square)) / (1 + 2 * size) * exp(-square);
    return x < 0 ? 2 - tail : x == 0 ? 1 : tail;
}

KERNLIFT_INLINE double8 kernlift_erf_double8(double8 x) {
    const double8 square = x * x;
    KERNLIFT_SERIES(double8, double, ratio, square, -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
        1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692,
        0.0052239776071164225, -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, 1.1283791670955126);
    return fabs(x) < 1 ? x * ratio : copysign(1 - kernlift_erfc_double8(fabs(x)), x);
}
),
KERNLIFT_CODE(
/* Gives m, and sets the exponent, for a positive normal x = m * 2^exponent with m between the roots of 1/2 and 2. */
KERNLIFT_INLINE double8 kernlift_split(double8 x, double8 *exponent) {
    const ulong8 biased = (as_ulong8(x) + 0x00095f619980c433ul) >> 52;
    *exponent = as_double8(biased | 0x4330000000000000ul) - (0x1p52 + 1023);
    return as_double8(as_ulong8(x) - ((biased - 1023) << 52));
}

/* (2 atanh(s) - 2s) / s^3, by the square of s. */
KERNLIFT_INLINE double8 kernlift_atanh_rest(double8 square) {
    KERNLIFT_SERIES(double8, double, odd, square, 2 / 23.0, 2 / 21.0, 2 / 19.0, 2 / 17.0, 2 / 15.0, 2 / 13.0, 2 / 11.0, 2 / 9.0,
        2 / 7.0, 2 / 5.0, 2 / 3.0);
    return odd;
}

/* log(1 + f) = 2 atanh(s), where s = f / (2 + f), and so 2s = f - s f. */
KERNLIFT_INLINE double8 kernlift_log_double8(double8 x) {
    const long8 covered = (x >= DBL_MIN) & (x <= DBL_MAX);
    double8 exponent;
    const double8 f = kernlift_split(x, &exponent) - 1, s = f / (2 + f), square = s * s;
    const double8 low = fma(s, square * kernlift_atanh_rest(square) - f, exponent * 0x1.abc9e3b39803fp-56);
    double8 result = fma(exponent, (double8)0x1.62e42fefa39efp-1, f + low);
    KERNLIFT_MEND(result, covered, log(x[lane]));
    return result;
}

/* The logarithm of a power of two is exact. */
KERNLIFT_INLINE double8 kernlift_log2_double8(double8 x) {
    const long8 covered = (x >= DBL_MIN) & (x <= DBL_MAX);
    double8 exponent;
    const double8 near_one = kernlift_split(covered ? x : 1, &exponent);
    double8 result = fma(kernlift_log_double8(near_one), (double8)1.4426950408889634, exponent);
    KERNLIFT_MEND(result, covered, log2(x[lane]));
    return result;
}

KERNLIFT_INLINE double8 kernlift_log10_double8(double8 x) { return log10(x); }

/* exp(y log x), with a second double for the error of each step. So a power that a double can hold comes out exactly. */
KERNLIFT_INLINE double8 kernlift_pow_double8(double8 x, double8 y) {
    const double8 log_2 = 0x1.62e42fefa39efp-1, log_2_low = 0x1.abc9e3b39803fp-56;
    const long8 is_in_range = (fabs(x) > 0x1p-60) & (fabs(x) < 0x1p60) & (fabs(y) <= 16);
    const double8 base = is_in_range ? fabs(x) : 1, power = is_in_range ? y : 0;
    const int8 whole = convert_int8(power);
    const long8 covered = is_in_range & ((x > 0) | (convert_double8(whole) == y));

    /* log(base) = exponent * log(2) + 2 atanh(s) */
    double8 exponent;
    const double8 m = kernlift_split(base, &exponent);
    const double8 sum = m + 1, inverse = 1 / sum, s = (m - 1) * inverse, square = s * s;
    const double8 s_low = (fma(-s, sum, m - 1) - s * (m - (sum - 1))) * inverse;
    const double8 scaled = exponent * log_2, high = scaled + 2 * s;
    const double8 low = (scaled - high + 2 * s) + fma(exponent, log_2, -scaled) + exponent * log_2_low +
        2 * s_low * (1 + square) + s * square * kernlift_atanh_rest(square);
    const double8 logarithm = high + low, product = power * logarithm;
    const double8 product_low = fma(power, logarithm, -product) + power * (high - logarithm + low);

    /* The result is 2^shift * exp(r). */
    const int8 shift = convert_int8(product * 1.4426950408889634 + (product < 0 ? (double8)-0.5 : 0.5));
    const double8 back = -convert_double8(shift), r = fma(back, log_2, product), r_low = product_low + back * log_2_low;
    KERNLIFT_SERIES(double8, double, rest, r, 1 / 87178291200.0, 1 / 6227020800.0, 1 / 479001600.0, 1 / 39916800.0, 1 / 3628800.0,
        1 / 362880.0, 1 / 40320.0, 1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 0.5);
    const double8 first = 1 + r, tail = r * r * rest;
    double8 result = (first + (tail + (1 - first + r + r_low * (first + tail)))) * as_double8(convert_long8(shift + 1023) << 52);
    result = (x < 0) & (convert_long8(whole & 1) != 0) ? -result : result;
    KERNLIFT_MEND(result, covered, pow(x[lane], y[lane]));
    return result;
}

KERNLIFT_INLINE float8 kernlift_pow_float8(float8 x, float8 y) {
    return convert_float8(kernlift_pow_double8(convert_double8(x), convert_double8(y)));
}

KERNLIFT_INLINE float16 kernlift_pow_float16(float16 x, float16 y) {
    return (float16)(kernlift_pow_float8(x.lo, y.lo), kernlift_pow_float8(x.hi, y.hi));
}
),
"#else\n",
KERNLIFT_DEFINE_CALL(KERNLIFT_BY_DOUBLES, (name, drivers), KERNLIFT_INLINE float8 name##_float8(float8 x) { return drivers(x); }),
KERNLIFT_DEFINE_CALL(KERNLIFT_QUOTIENT, (item, width, a, b), a / b),
KERNLIFT_DEFINE(kernlift_pow_float8, pow),
KERNLIFT_DEFINE(kernlift_pow_float16, pow),
"#endif\n",
KERNLIFT_DEFINE_CALL(KERNLIFT_OF_FLOATS, (name),
    KERNLIFT_BY_DOUBLES(kernlift_##name, name)
    KERNLIFT_INLINE float16 kernlift_##name##_float16(float16 x) { return (float16)(kernlift_##name##_float8(x.lo), kernlift_##name##_float8(x.hi)); }),
KERNLIFT_CODE(KERNLIFT_OF_FLOATS(log) KERNLIFT_OF_FLOATS(log2) KERNLIFT_OF_FLOATS(log10)),
KERNLIFT_DEFINE_CALL(KERNLIFT_DIVISION, (item, width),
    KERNLIFT_INLINE item##width kernlift_quotient_##item##width(item##width a, item##width b) { return KERNLIFT_QUOTIENT(item, width, a, b); }
    KERNLIFT_INLINE item##width kernlift_remainder_##item##width(item##width a, item##width b) { return a - b * kernlift_quotient_##item##width(a, b); }),
KERNLIFT_CODE(KERNLIFT_DIVISION(int, 8) KERNLIFT_DIVISION(int, 16) KERNLIFT_DIVISION(uint, 8) KERNLIFT_DIVISION(uint, 16)),
"#line 1\n",
NULL,
};

#endif
