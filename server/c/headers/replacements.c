/* Math functions with a second result, in terms of those that every device has. */
#define REPLACEMENTS(real)                                                              \
    static void sincos_##real(real angle, real *sine, real *cosine) {                   \
        *sine = __generic_sin(angle);                                                   \
        *cosine = __generic_cos(angle);                                                 \
    }                                                                                   \
    static real modf_##real(real x, real *whole) {                                      \
        *whole = __generic_trunc(x);                                                    \
        return __generic_copysign(isinf(x) ? 0 : x - __generic_trunc(x), x);            \
    }                                                                                   \
    static real frexp_##real(real x, int *exponent) {                                   \
        int power = x != 0 && isfinite(x) ? (int)__generic_logb(x) + 1 : 0;             \
        *exponent = power;                                                              \
        return __generic_ldexp(x, -power);                                              \
    }

REPLACEMENTS(float)
REPLACEMENTS(double)

/* Generators whose state the caller holds. A guard tests that the library's give the same numbers. */
static int rand_r_step(unsigned *seed) {
    unsigned first = *seed * 1103515245u + 12345u;
    unsigned second = first * 1103515245u + 12345u;
    unsigned third = second * 1103515245u + 12345u;
    *seed = third;
    return (first >> 16 & 0x7ff) << 20 | (second >> 16 & 0x3ff) << 10 | (third >> 16 & 0x3ff);
}

static unsigned long long rand48_step(unsigned short *state) {
    unsigned long long bits = (unsigned long long)state[2] << 32 | (unsigned)state[1] << 16 | state[0];
    bits = (bits * 0x5deece66du + 11) & 0xffffffffffffu;
    state[0] = (unsigned short)bits;
    state[1] = (unsigned short)(bits >> 16);
    state[2] = (unsigned short)(bits >> 32);
    return bits;
}

static double erand48_step(unsigned short *state) { return (long long)rand48_step(state) * 0x1p-48; }
static long nrand48_step(unsigned short *state) { return (long)(rand48_step(state) >> 17); }
static long jrand48_step(unsigned short *state) { return (int)(rand48_step(state) >> 16); }

/* The order of two different numbers as memcmp sees them, from their lowest bytes up. */
static int order_of_bytes(unsigned long long left, unsigned long long right) {
    unsigned long long different = left ^ right, lowest = different & (~different + 1);
    int shift = __builtin_popcountll(lowest - 1) & 56;
    return (left >> shift & 0xff) < (right >> shift & 0xff) ? -1 : 1;
}

/* Complex numbers, which are structs here, with the infinities of annex G of the C standard.
 * `f` ends the names for float. Below `tiny` and above `huge`, a number is scaled by `lift` or a quarter.
 * A quotient is left to the host where a step of some compiler's method would leave the range of normal numbers. */
#define PAIR __builtin_complex
#define COMPLEX(real, f, tiny, huge, lift)                                                                           \
    static real _Complex complex_add##f(real _Complex a, real _Complex b) { return PAIR(a.re + b.re, a.im + b.im); } \
    static real _Complex complex_subtract##f(real _Complex a, real _Complex b) {                                     \
        return PAIR(a.re - b.re, a.im - b.im);                                                                       \
    }                                                                                                                \
    static real _Complex complex_add_real##f(real _Complex z, real x) { return PAIR(z.re + x, z.im); }               \
    static real _Complex complex_subtract_real##f(real _Complex z, real x) { return PAIR(z.re - x, z.im); }          \
    static real _Complex complex_subtract_from##f(real _Complex z, real x) { return PAIR(x - z.re, -z.im); }         \
    static real _Complex complex_multiply_real##f(real _Complex z, real x) { return PAIR(z.re * x, z.im * x); }      \
    static real _Complex complex_divide_real##f(real _Complex z, real x) { return PAIR(z.re / x, z.im / x); }        \
    static real _Complex complex_negate##f(real _Complex z) { return PAIR(-z.re, -z.im); }                           \
    static real _Complex complex_conj##f(real _Complex z) { return PAIR(z.re, -z.im); }                              \
    static int complex_equal##f(real _Complex a, real _Complex b) { return a.re == b.re && a.im == b.im; }           \
    static real complex_abs##f(real _Complex z) { return __generic_hypot(z.re, z.im); }                              \
    static real complex_arg##f(real _Complex z) { return __generic_atan2(z.im, z.re); }                              \
    static int complex_is_infinite##f(real _Complex z) { return isinf(z.re) || isinf(z.im); }                        \
    static real complex_sign_of_infinity##f(real x) { return !isinf(x) ? 0 : x < 0 ? -1 : 1; }                       \
    static real _Complex complex_direction##f(real _Complex z) {                                                     \
        if (complex_is_infinite##f(z))                                                                               \
            return PAIR(complex_sign_of_infinity##f(z.re), complex_sign_of_infinity##f(z.im));                       \
        return PAIR(isnan(z.re) ? 0 : z.re, isnan(z.im) ? 0 : z.im);                                                 \
    }                                                                                                                \
    static real _Complex complex_multiply##f(real _Complex a, real _Complex b) {                                     \
        real re = a.re * b.re - a.im * b.im, im = a.re * b.im + a.im * b.re;                                         \
        if (isnan(re) && isnan(im))                                                                                  \
            if (complex_is_infinite##f(a) || complex_is_infinite##f(b) || isinf(a.re * b.re) ||                      \
                isinf(a.im * b.im) || isinf(a.re * b.im) || isinf(a.im * b.re)) {                                    \
                a = complex_direction##f(a);                                                                         \
                b = complex_direction##f(b);                                                                         \
                re = __builtin_inff() * (a.re * b.re - a.im * b.im);                                                 \
                im = __builtin_inff() * (a.re * b.im + a.im * b.re);                                                 \
            }                                                                                                        \
        return PAIR(re, im);                                                                                         \
    }                                                                                                                \
    static real complex_size##f(real _Complex z) {                                                                   \
        real re = __generic_fabs(z.re), im = __generic_fabs(z.im);                                                   \
        return re > im ? re : im;                                                                                    \
    }                                                                                                                \
    static int complex_is_finite##f(real _Complex z) { return isfinite(z.re) && isfinite(z.im); }                    \
    static int complex_is_moderate##f(real x) { return x >= tiny * lift && x <= huge; }                              \
    static int complex_loses_term##f(real part, real ratio, real sum) {                                              \
        return part != 0 && ratio != 0 && __generic_fabs(part * ratio) < tiny && __generic_fabs(sum) < tiny * lift;  \
    }                                                                                                                \
    static real _Complex complex_divide##f(real _Complex a, real _Complex b) {                                       \
        if (b.re == 0 && b.im == 0) return PAIR(a.re / b.re, a.im / b.re);                                           \
        if (__generic_fabs(b.re) < __generic_fabs(b.im)) {                                                           \
            a = PAIR(a.im, -a.re);                                                                                   \
            b = PAIR(b.im, -b.re);                                                                                   \
        }                                                                                                            \
        real ratio = b.im / b.re, divisor = b.im * ratio + b.re;                                                     \
        real re = a.im * ratio + a.re, im = a.im - a.re * ratio;                                                     \
        real above = complex_size##f(a), below = __generic_fabs(b.re);                                               \
        int is_sure = complex_is_moderate##f(below * below) && above / below <= huge &&                              \
                      (above == 0 || complex_is_moderate##f(above * below)) &&                                       \
                      (b.im == 0 || __generic_fabs(ratio) >= tiny) &&                                                \
                      !complex_loses_term##f(a.im, ratio, re) && !complex_loses_term##f(a.re, ratio, im);            \
        if (!complex_is_finite##f(a)) is_sure = !complex_is_infinite##f(a) || !complex_is_finite##f(b);              \
        else if (!complex_is_finite##f(b)) is_sure = !complex_is_infinite##f(b);                                     \
        if (!is_sure) __compilers_may_differ();                                                                      \
        return PAIR(re / divisor, im / divisor);                                                                     \
    }                                                                                                                \
    static real _Complex complex_exp##f(real _Complex z) {                                                           \
        real size = __generic_exp(z.re), rest = 1;                                                                   \
        if (z.im == 0) return PAIR(size, z.im);                                                                      \
        if (isinf(z.re) && !isfinite(z.im)) return PAIR(size, z.re < 0 ? 0 : z.im - z.im);                           \
        if (isinf(size)) size = rest = __generic_exp(z.re / 2);                                                      \
        return PAIR(size * __generic_cos(z.im) * rest, size * __generic_sin(z.im) * rest);                           \
    }                                                                                                                \
    static real _Complex complex_log##f(real _Complex z) {                                                           \
        real size = complex_size##f(z), scale = size > huge ? 0.25f : size < tiny * lift ? lift : 1;                 \
        real re = __generic_log(complex_abs##f(complex_multiply_real##f(z, scale))) - __generic_log(scale);          \
        if (size > 0.5f && size < 2) {                                                                               \
            real other = size == __generic_fabs(z.re) ? z.im : z.re;                                                 \
            re = __generic_log1p((size - 1) * (size + 1) + other * other) / 2;                                       \
        }                                                                                                            \
        return PAIR(re, complex_arg##f(z));                                                                          \
    }                                                                                                                \
    static real _Complex complex_pow##f(real _Complex z, real _Complex power) {                                      \
        return complex_exp##f(complex_multiply##f(power, complex_log##f(z)));                                        \
    }                                                                                                                \
    static real complex_times_half_exp##f(real factor, real x) {                                                     \
        real root = __generic_exp(__generic_fabs(x) / 4);                                                            \
        return factor * root * root * (root / 2) * root;                                                             \
    }                                                                                                                \
    static real _Complex complex_sinh##f(real _Complex z) {                                                          \
        real cosine = __generic_cos(z.im), sine = __generic_sin(z.im), even = __generic_cosh(z.re);                  \
        if (z.im == 0) return PAIR(__generic_sinh(z.re), z.im);                                                      \
        if (!isfinite(z.im) && (z.re == 0 || isinf(z.re))) return PAIR(z.re == 0 ? z.re : even, sine);               \
        if (!isinf(even)) return PAIR(__generic_sinh(z.re) * cosine, even * sine);                                   \
        return PAIR(complex_times_half_exp##f(z.re < 0 ? -cosine : cosine, z.re),                                    \
                    complex_times_half_exp##f(sine, z.re));                                                          \
    }                                                                                                                \
    static real _Complex complex_cosh##f(real _Complex z) {                                                          \
        real cosine = __generic_cos(z.im), sine = __generic_sin(z.im), even = __generic_cosh(z.re);                  \
        if (z.im == 0) return PAIR(even, signbit(z.re) ? -z.im : z.im);                                              \
        if (!isfinite(z.im) && z.re == 0) return PAIR(cosine, (real)0);                                              \
        if (!isfinite(z.im) && isinf(z.re)) return PAIR(even, sine);                                                 \
        if (!isinf(even)) return PAIR(even * cosine, __generic_sinh(z.re) * sine);                                   \
        return PAIR(complex_times_half_exp##f(cosine, z.re),                                                         \
                    complex_times_half_exp##f(z.re < 0 ? -sine : sine, z.re));                                       \
    }                                                                                                                \
    static real _Complex complex_tanh##f(real _Complex z) {                                                          \
        real cosine = __generic_cos(z.im), sine = __generic_sin(z.im), one = __generic_copysign((real)1, z.re);      \
        if (z.im == 0) return PAIR(__generic_tanh(z.re), z.im);                                                      \
        if (!isfinite(z.im) && z.re == 0) return PAIR(z.re, sine);                                                   \
        if (!isfinite(z.im) && isinf(z.re)) return PAIR(one, __generic_copysign((real)0, z.im));                     \
        if (__generic_fabs(z.re) > 30 && isfinite(z.im))                                                             \
            return PAIR(one, 4 * sine * cosine * __generic_exp(-2 * __generic_fabs(z.re)));                          \
        real odd = __generic_sinh(z.re), divisor = odd * odd + cosine * cosine;                                      \
        return PAIR(odd * __generic_cosh(z.re) / divisor, sine * cosine / divisor);                                  \
    }                                                                                                                \
    static real _Complex complex_sin##f(real _Complex z) {                                                           \
        real _Complex swapped = complex_sinh##f(PAIR(z.im, z.re));                                                   \
        return PAIR(swapped.im, swapped.re);                                                                         \
    }                                                                                                                \
    static real _Complex complex_cos##f(real _Complex z) { return complex_cosh##f(PAIR(-z.im, z.re)); }              \
    static real _Complex complex_tan##f(real _Complex z) {                                                           \
        real _Complex swapped = complex_tanh##f(PAIR(z.im, z.re));                                                   \
        return PAIR(swapped.im, swapped.re);                                                                         \
    }                                                                                                                \
    static real _Complex complex_sqrt##f(real _Complex z) {                                                          \
        if (isinf(z.im)) return PAIR(__generic_fabs(z.im), z.im);                                                    \
        if (z.re == 0 && z.im == 0) return PAIR((real)0, z.im);                                                      \
        real size = complex_size##f(z), root = size > huge ? 0.5f : size < tiny * lift ? lift : 1;                   \
        real _Complex scaled = complex_multiply_real##f(z, root * root);                                             \
        real larger = __generic_sqrt((__generic_fabs(scaled.re) + complex_abs##f(scaled)) / 2) / root;               \
        real smaller = __generic_fabs(z.im) / (2 * larger);                                                          \
        return PAIR(z.re < 0 ? smaller : larger, __generic_copysign(z.re < 0 ? larger : smaller, z.im));             \
    }

COMPLEX(float, f, 0x1p-126f, 0x1p126f, 0x1p24f)
COMPLEX(double, , 0x1p-1022, 0x1p1022, 0x1p54)
static double _Complex complex_widen(float _Complex z) { return PAIR((double)z.re, (double)z.im); }
static float _Complex complex_narrowf(double _Complex z) { return PAIR((float)z.re, (float)z.im); }
