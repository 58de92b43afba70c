/* Runs the tests in the headers beside it, each of which is named after its part of the library. Prints their names. */
static double mock_clock = 1;
#define KERNLIFT_CLOCK mock_clock
#include "../../include/opencl.h"

static int failures;
static kernlift_call call;

/* Each test starts with a call that has no arrays. */
#define TEST(test)                                              \
    static void test(void);                                     \
    __attribute__((constructor)) static void run_##test(void) { \
        memset(&call, 0, sizeof call);                          \
        call.unit = KERNLIFT_UNIT;                              \
        call.name = call.launcher = #test;                      \
        puts(#test);                                            \
        test();                                                 \
    }                                                           \
    static void test(void)

#define CHECK(...) \
    ((__VA_ARGS__) ? (void)0 : (void)(failures++, fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #__VA_ARGS__)))

static int has_failed_with(const char *reason) { return !kernlift_ok(&call) && strstr(call.reason, reason); }

static void declare(kernlift_array *array, const char *name, const void *base, size_t size, int direction, long long end) {
    kernlift_declare(&call, array, name, base, size, direction, NULL);
    kernlift_cover(array, 0, end);
}

#include "arrays.h"
#include "conflicts.h"
#include "decisions.h"
#include "intervals.h"
#include "owners.h"
#include "races.h"
#include "rows.h"
#include "settings.h"
#include "shapes.h"
#include "spares.h"

int main(void) { return failures > 0; }
