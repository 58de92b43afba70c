/* Guarded loops, some of which differ from their kernel on purpose. */
#include <locale.h>
#include <math.h>

#include "dialect.h"
#include "kernlift_runtime/guard.h"

typedef struct {
    float v[3];
    int count;
} Body;

/* Sets every number of each body to the body's index. */
KERNEL(fill, 0, (int n, ARRAY(float, bodies)) {
    long i = ID(x, 0);
    if (i >= n) return;
    for (int j = 0; j < 3; j++) AT(bodies, 4 * i + j) = i == 1 ? NAN : i + 0.5f;
    AT(bodies, 4 * i + 3) = 0;
})

static int launch_fill(int n, int exactness, Body *bodies, int *i) {
    kernlift_call call;
    if (!kernlift_begin(&call, "fill", n, n, exactness)) return 0;
    kernlift_require(&call, n != 13, "name != \"13\"");
    DECLARE(bodies, KERNLIFT_OUT, "v:f4@0*3 count:i4@12", 0, n);
    kernlift_columns(&bodies_array, 4);
    if (kernlift_upload(&call)) LAUNCH(fill, n, 1, 1, VALUE(n), PASS(float, bodies_array));
    kernlift_result(&call, "i", i, &n, sizeof n, "i4");
    return kernlift_finish(&call);
}

KERNLIFT_DECLARE_HOOK(launch_fill)
KERNLIFT_VERIFY_HOOK(launch_fill)
#define fill_on_device(n, exactness, bodies, i) KERNLIFT_GUARD(launch_fill, launch_fill(n, exactness, bodies, &(i)))

/* The loop leaves `value` in bodies[1][2].v[1], where the kernel has 6.5, and `overshoot` in i. */
static void run_fill(int n, int exactness, float value, int count, int overshoot) {
    Body bodies[20];
    int i = -1, loops = 0;
    if (!fill_on_device(n, exactness, bodies, i)) {
        for (i = 0; i < n; i++) {
            for (int j = 0; j < 3; j++) bodies[i].v[j] = i == 1 ? -NAN : i == 6 && j == 1 ? value : i + 0.5f;
            bodies[i].count = i == 5 ? count : 0;
        }
        i += overshoot;
        loops++;
    }
    printf("%d", loops);
}

CASE(agreeing) { run_fill(8, KERNLIFT_EXACT, 6.5f, 0, 0); }

CASE(declined) { run_fill(13, KERNLIFT_EXACT, 6.5f, 0, 0), run_fill(0, KERNLIFT_EXACT, 6.5f, 0, 0); }

CASE(rounded) { run_fill(8, KERNLIFT_EXACT, 6.5001f, 0, 0), run_fill(8, KERNLIFT_INEXACT, 6.5001f, 0, 0); }

CASE(wrong) {
    run_fill(8, KERNLIFT_INEXACT, NAN, 0, 0);
    run_fill(8, KERNLIFT_INEXACT, 13, -2, 0);
    run_fill(8, KERNLIFT_INEXACT, 6.5f, 0, 1);
}

CASE(decimal_comma) {
    CHECK(setlocale(LC_ALL, "de_DE") && *localeconv()->decimal_point == ',');
    run_fill(8, KERNLIFT_EXACT, 6.75f, 0, 0);
    run_fill(8, KERNLIFT_EXACT, 8.25f, 0, 0);
}
