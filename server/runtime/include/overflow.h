/* kernlift runtime: whether the launcher's formulas are exact, and whether a reordered sum or product may
 * differ from the loop's by more than rounding. `size` is that of a floating-point type in bytes. */
#ifndef KERNLIFT_OVERFLOW_H
#define KERNLIFT_OVERFLOW_H

#include <float.h>

#include "platform.h"

/* A term of a formula is small enough if the product of its factors' magnitudes is at most this. */
#define KERNLIFT_LARGEST_TERM 4e18

/* An integer's magnitude, but at least 1, as a product may overflow before it comes to a zero. */
static inline double kernlift_factor_size(long long value) { return value > 0 ? (double)value : value < 0 ? -(double)value : 1; }

static inline double kernlift_largest(size_t size) { return size == sizeof(float) ? FLT_MAX : DBL_MAX; }

static inline double kernlift_absolute(double value) { return value < 0 ? -value : value; }

/* Whether no order overflows, where `terms` is the sum of the finite terms' magnitudes. Less than
 * half of the largest number's last digit can be added to anything. */
static inline int kernlift_fits_any_sum(size_t size, double terms) {
    return terms < kernlift_largest(size) * ((size == sizeof(float) ? FLT_EPSILON : DBL_EPSILON) / 16);
}

static inline int kernlift_fits_sum(size_t size, double terms, double start) {
    const double largest = kernlift_largest(size);
    return kernlift_fits_any_sum(size, terms) || (terms < largest / 16 && kernlift_absolute(start) < largest / 2);
}

/* A factor's magnitude. Zero, infinity and NaN give the same in any order, and count as 1. */
static inline double kernlift_as_factor(double value) {
    const double magnitude = kernlift_absolute(value);
    return magnitude > 0 && magnitude <= DBL_MAX ? magnitude : 1;
}

/* Whether a product whose magnitude has gone from `lowest` to `highest` has kept all its digits. */
static inline int kernlift_fits_product(size_t size, double highest, double lowest) {
    return highest < kernlift_largest(size) / 4 && lowest > 4 * (size == sizeof(float) ? FLT_MIN : DBL_MIN);
}

/* The same in any order. All the factors together raise an exponent by `rise` and lower it by `fall`,
 * and none that a thread has seen was beyond `reach`. */
static inline int kernlift_fits_any_product(size_t size, double rise, double fall, double reach) {
    return reach + (rise < fall ? rise : fall) < (size == sizeof(float) ? FLT_MAX_EXP : DBL_MAX_EXP) - 4;
}

#endif
