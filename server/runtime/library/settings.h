/* kernlift runtime: reads the settings from the environment. */
#ifndef KERNLIFT_SETTINGS_H
#define KERNLIFT_SETTINGS_H

#include "../include/platform.h"

static inline int kernlift_lower_case(int letter) { return letter >= 'A' && letter <= 'Z' ? letter + 32 : letter; }

/* The bytes that a text such as "512M" stands for, or 0. */
static inline double kernlift_parse_bytes(const char *text) {
    const char *units = "kmg", *unit = text + strspn(text, "0123456789");
    const char *found = *unit ? strchr(units, kernlift_lower_case(*unit)) : NULL;
    if (*unit && (!found || unit[1])) return 0;
    return (double)strtoull(text, NULL, 10) * (found ? (double)(1L << 10 * (found - units + 1)) : 1);
}

/* Reads a word such as "64", "64x4", "64x1u4" or "u4". Returns whether it is a shape. What it leaves out keeps its value. */
static inline int kernlift_parse_shape(const char *word, int *x, int *y, int *rounds) {
    int end = 0, more = 0;
    const int sizes = sscanf(word, "%4d%nx%4d%n", x, &end, y, &end);
    if (sizes >= 1 && !(*x >= 1 && *x <= 1024 && *y >= 1 && *y <= 1024 / *x)) return 0;
    if (sscanf(word + end, "u%2d%n", rounds, &more) == 1 && *rounds < 1) return 0;
    return (sizes >= 1 || more > 0) && !word[end + more];
}

static inline void kernlift_read_settings(kernlift_settings *settings) {
    const char *mode = kernlift_variable("KERNLIFT_MODE");
    const char *trace = kernlift_variable("KERNLIFT_TRACE");
    const char *memory = kernlift_variable("KERNLIFT_MEMORY");
    const char *shape = kernlift_variable("KERNLIFT_SHAPE");
    int x = 0, y = 1, rounds = 0;
    if (shape && strcmp(shape, "default") != 0 && !kernlift_parse_shape(shape, &x, &y, &rounds))
        fprintf(stderr, "kernlift: KERNLIFT_SHAPE is \"%s\", not a shape such as 64x4 of up to 1024 threads; using default\n", shape);
    if (memory && !((settings->memory = kernlift_parse_bytes(memory)) > 0))
        fprintf(stderr, "kernlift: KERNLIFT_MEMORY is \"%s\", not a size such as 512M; ignoring it\n", memory);
    if (trace && strcmp(trace, "0") != 0) settings->trace = strcmp(trace, "summary") == 0 ? KERNLIFT_TRACE_SUMMARY : KERNLIFT_TRACE_LINES;
    if (!mode || strcmp(mode, "auto") == 0)
        settings->mode = KERNLIFT_MODE_AUTO;
    else if (strcmp(mode, "device") == 0)
        settings->mode = KERNLIFT_MODE_DEVICE;
    else if (strcmp(mode, "cpu") == 0)
        settings->mode = KERNLIFT_MODE_CPU;
    else
        fprintf(stderr, "kernlift: KERNLIFT_MODE is \"%s\", not auto, device or cpu; using auto\n", mode);
}

KERNLIFT_API void kernlift_load_settings(void) {
    const int saved_errno = errno;
    kernlift_lock();
    if (!KERNLIFT_LOAD(kernlift_settings_1.known)) kernlift_read_settings(&kernlift_settings_1);
    KERNLIFT_STORE(kernlift_settings_1.known, 1);
    kernlift_unlock();
    errno = saved_errno;
}

#endif
