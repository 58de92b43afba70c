/* Faulty kernels, which the test devices must expose. */
#include "dialect.h"

/* Every thread writes its number to one element. */
KERNEL(collide, 0, (int n, int at, ARRAY(int, out)) {
    if (ID(x, 0) < n) AT(out, at) = ID(x, 0);
})

static int launch_collide(int n, int at, int *out) {
    BEGIN("collide", n);
    DECLARE(out, KERNLIFT_OUT, "i4", 0, 1);
    if (kernlift_upload(&call)) LAUNCH(collide, n, 1, 1, VALUE(n), VALUE(at), PASS(int, out_array));
    return kernlift_finish(&call);
}

CASE(racing) {
    int out;
    CHECK(launch_collide(300, 0, &out));
    printf("%d", out);
}

CASE(off_by_one) {
    int out;
    CHECK(launch_collide(1, 1, &out));
}
