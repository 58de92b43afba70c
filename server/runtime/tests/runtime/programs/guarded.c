/* Pins that hold unless a -D changes them, among macros that the guard must not trip over. */
#include <stdio.h>

#ifndef SCALE
#define SCALE 0.1f
#endif
#ifndef REAL
#define REAL float
#endif
#ifndef COUNT
#define COUNT long
#endif
#ifndef FIRST
#define FIRST char
#endif
#ifndef OPERATOR
#define MIX(a, b) ((a) + (b))
#else
#define MIX(a, b) ((a) - (b))
#endif

#define n 1
#define ok )
#define check )
#define type )
#define call )
#define condition )
#define launcher )
#include "kernlift_runtime/guard.h"

struct item {
    FIRST tag[3];
    int value;
};

int scale_launch(const REAL *x);
KERNLIFT_DECLARE_HOOK(scale_launch)

#define scale_on_device(x, count, items)                                                          \
    KERNLIFT_GUARD(scale_launch,                                                                  \
                   KERNLIFT_PIN(SCALE == 0.1f, "SCALE") &&                                        \
                   KERNLIFT_PIN(KERNLIFT_HAS_TYPE(*(x), float), "the type of x") &&               \
                   KERNLIFT_PIN(KERNLIFT_HAS_TYPE(count, long long), "the type of count") &&      \
                   KERNLIFT_PIN(KERNLIFT_OFFSET(*(items), value) == 4, "the layout of item") &&   \
                   KERNLIFT_PIN(KERNLIFT_EXPANDS_TO(MIX(a, b), "((a) + (b))"), "MIX") &&          \
                   KERNLIFT_PIN(!KERNLIFT_HAS_TYPE((_Bool)0, unsigned char), "bool") && scale_launch(x))

void scale(const REAL *x, COUNT const count, const struct item *items) {
    if (!scale_on_device(x, count, items)) {
        printf("%d %d\n", items->value, count != 0);
    }
}
