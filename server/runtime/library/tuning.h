/* kernlift runtime: the launch shapes that `kernlift tune` stores, and the times that it chooses them by.
 *
 * A shape is `XxY`, `uN` or both. X and Y are a GPU's group, or the threads of a tile or the chunks for each core of a CPU,
 * and 1. N is how far loops are unrolled. No result depends on it, as reductions keep the shape that they were generated with. */
#ifndef KERNLIFT_TUNING_H
#define KERNLIFT_TUNING_H

#include "arrays.h"
#include "clock.h"
#include "driver.h"

typedef struct kernlift_tuned {
    struct kernlift_tuned *next;
    char launcher[KERNLIFT_REASON_SIZE], kernel[KERNLIFT_REASON_SIZE]; /* empty for all kernels */
    int x, y, rounds;                                                  /* 0 for the default */
} kernlift_tuned;

/* Passes over a word that is no shape. */
static inline void kernlift_add_shape(kernlift_driver *driver, kernlift_tuned shape, const char *word) {
    kernlift_tuned *kept;
    if (!kernlift_parse_shape(word, &shape.x, &shape.y, &shape.rounds)) return;
    if (!(kept = (kernlift_tuned *)malloc(sizeof *kept))) return;
    *kept = shape;
    kept->next = driver->tuned;
    driver->tuned = kept;
}

static inline FILE *kernlift_open_shapes(void) {
    const char *chosen = kernlift_variable("KERNLIFT_SHAPES"), *home = kernlift_variable("HOME");
    char path[4096];
    if (chosen) return fopen(chosen, "r");
    if (!home) home = kernlift_variable("USERPROFILE");
    if (!home || snprintf(path, sizeof path, "%s/.cache/kernlift/shapes", home) >= (int)sizeof path) return NULL;
    return fopen(path, "r");
}

/* Reads the shapes for the driver's device. Lines of any other form are passed over. */
static inline void kernlift_load_shapes(kernlift_driver *driver) {
    const char *forced = kernlift_variable("KERNLIFT_SHAPE");
    char line[4 * KERNLIFT_REASON_SIZE], word[16], device[KERNLIFT_REASON_SIZE];
    kernlift_tuned shape = {NULL, "", "", 0, 1, 0};
    FILE *file = forced ? NULL : kernlift_open_shapes();
#ifdef KERNLIFT_VERIFY
    driver->is_timed = kernlift_variable("KERNLIFT_TUNE_REPORT") != NULL;
#endif
    for (size_t end = strlen(driver->device); end > 0 && driver->device[end - 1] == ' ';) driver->device[--end] = '\0';
    if (forced) kernlift_add_shape(driver, shape, forced);
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "%255s %255s %15s %255[^\r\n]", shape.launcher, shape.kernel, word, device) == 4 &&
            strcmp(device, driver->device + strspn(driver->device, " ")) == 0)
            kernlift_add_shape(driver, shape, word);
    if (file) fclose(file);
}

/* NULL for a kernel that has not been tuned. */
static inline const kernlift_tuned *kernlift_find_shape(const kernlift_call *call) {
    const kernlift_tuned *shape = kernlift_device_driver()->tuned;
    while (shape && shape->kernel[0] && (strcmp(shape->kernel, call->name) || strcmp(shape->launcher, call->launcher)))
        shape = shape->next;
    return shape;
}

/* The shape that has been chosen for a launch, or NULL. `freedom` tells tuning which ones to try. */
static inline const kernlift_tuned *kernlift_tuned_shape(kernlift_call *call, const char *freedom) {
    const kernlift_tuned *shape = kernlift_find_shape(call);
    call->freedom = freedom;
    return shape && shape->x > 0 ? shape : NULL;
}

/* Appends a line on the kernel that has just ended to the report that tuning reads. */
static inline void kernlift_report_launch(const kernlift_call *call) {
    const kernlift_driver *driver = kernlift_device_driver();
    const double seconds = kernlift_now() - call->launch_started;
    FILE *report = driver->is_timed && kernlift_ok(call) ? fopen(getenv("KERNLIFT_TUNE_REPORT"), "a") : NULL;
    if (!report) return;
    fprintf(report, "%s %s %s%s %lld %s\n", call->launcher, call->name, call->freedom ? call->freedom : "fixed", call->may_unroll ? "+unrolling" : "",
            kernlift_max(0, (long long)(seconds * 1e9)), driver->device + strspn(driver->device, " "));
    fclose(report);
}

#endif
