/* kernlift runtime: checks each kernel against its loop, in a program built with -DKERNLIFT_VERIFY.
 *
 * The guard calls a hook before the launcher and again after the original loop. If
 * KERNLIFT_VERIFY_REPORT names a file, the launcher sets the device's results aside and lets the
 * loop run. The second hook then compares the two, and appends one line of JSON to that file. */
#ifndef KERNLIFT_VERIFY_H
#define KERNLIFT_VERIFY_H

#include "compare.h"
#include "device.h"

/* One guarded loop under verification. */
typedef struct kernlift_verification {
    struct kernlift_verification *outer;
    const char *name; /* NULL until the launcher has begun */
    int exact;
    char declined[KERNLIFT_REASON_SIZE];
    double started, device_seconds, loop_started;
    kernlift_array *arrays;
    kernlift_scalar *scalars;
    size_t array_count, scalar_count;
} kernlift_verification;

static KERNLIFT_THREAD_LOCAL kernlift_verification *kernlift_current_verification;

static inline void kernlift_begin_verification(kernlift_call *call) {
    call->verification = kernlift_current_verification;
    if (!call->verification) return;
    call->verification->name = call->name;
    call->verification->exact = call->is_exact;
    call->verification->started = kernlift_now();
}

static inline size_t kernlift_position(const kernlift_call *call, const kernlift_array *wanted) {
    size_t position = 0;
    for (const kernlift_array *array = call->arrays; array != wanted; array = array->next) position++;
    return position;
}

/* Takes over a finished call's arrays and results, which must outlive the launcher's frame. */
static inline void kernlift_keep_verification(kernlift_call *call) {
    kernlift_verification *verification = call->verification;
    verification->device_seconds = kernlift_now() - verification->started - call->setup_seconds;
    verification->arrays = (kernlift_array *)calloc(kernlift_position(call, NULL) + 1, sizeof *verification->arrays);
    if (kernlift_allocated(call, verification->arrays) && kernlift_ok(call)) {
        for (const kernlift_array *array = call->arrays; array; array = array->next) {
            kernlift_array *kept = &verification->arrays[verification->array_count++];
            *kept = *array;
            kept->call = NULL;
            kept->next = NULL;
            if (array->table) kept->table = &verification->arrays[kernlift_position(call, array->table)];
        }
        verification->scalars = call->scalars;
        verification->scalar_count = call->scalar_count;
        call->arrays = NULL;
        call->scalars = NULL;
    } else {
        kernlift_append(verification->declined, "%s", call->reason);
    }
    verification->loop_started = kernlift_now();
}

/* A tolerance from the environment, written with a point in any locale. Negative if there is none. */
static inline double kernlift_tolerance(const char *variable) {
    const char *text = kernlift_variable(variable);
    char half[16], local[KERNLIFT_REASON_SIZE] = "";
    if (!text) return -1;
    snprintf(half, sizeof half, "%.1f", 0.5);
    for (; *text; text++) {
        if (*text == '.')
            kernlift_append(local, "%.*s", (int)strlen(half) - 2, half + 1);
        else
            kernlift_append(local, "%c", *text);
    }
    return strtod(local, NULL);
}

/* Writes `before` as it is, and then a JSON string, or null for an empty one. */
static inline void kernlift_write_string(FILE *report, const char *before, const char *text) {
    fprintf(report, *text ? "%s\"" : "%snull", before);
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ')
            fprintf(report, "\\u%04x", (unsigned)*at);
        else
            fputc(*at, report);
    }
    if (*text) fputc('"', report);
}

static inline void kernlift_write_number(FILE *report, const char *before, double value) {
    char text[KERNLIFT_REASON_SIZE] = "";
    kernlift_append_real(text, 9, value > 0 ? value : 0);
    fprintf(report, "%s%s", before, text);
}

static inline void kernlift_write_line(FILE *report, const kernlift_verification *verification,
                                       const kernlift_comparison *comparison, double loop_seconds) {
    kernlift_write_string(report, "{\"kernel\":", verification->name);
    kernlift_write_string(report, ",\"declined\":", verification->declined);
    if (!verification->declined[0]) {
        fprintf(report, ",\"exact\":%s", verification->exact ? "true" : "false");
        kernlift_write_number(report, ",\"device_seconds\":", verification->device_seconds);
        kernlift_write_number(report, ",\"loop_seconds\":", loop_seconds);
        fprintf(report, ",\"compared\":%llu,\"differing\":%llu", comparison->compared, comparison->differing);
        kernlift_write_number(report, ",\"largest_error\":", comparison->largest_error);
        kernlift_write_string(report, ",\"largest_at\":", comparison->largest_at);
        if (comparison->differing > 0) {
            kernlift_write_string(report, ",\"first\":{\"element\":", comparison->first_at);
            kernlift_write_string(report, ",\"device\":", comparison->first_device);
            kernlift_write_string(report, ",\"loop\":", comparison->first_loop);
        }
        fputs(comparison->differing > 0 ? "}" : ",\"first\":null", report);
    }
    fputs("}\n", report);
}

static inline void kernlift_report_verification(const kernlift_verification *verification, const char *path) {
    const double loop_seconds = kernlift_now() - verification->loop_started;
    kernlift_comparison comparison;
    FILE *report;
    memset(&comparison, 0, sizeof comparison);
    comparison.exact = verification->exact;
    comparison.relative = kernlift_tolerance("KERNLIFT_VERIFY_RELATIVE");
    comparison.absolute = kernlift_tolerance("KERNLIFT_VERIFY_ABSOLUTE");
    for (size_t at = 0; at < verification->array_count; at++)
        if (verification->arrays[at].host.staged) kernlift_compare_array(&comparison, &verification->arrays[at]);
    for (size_t at = 0; at < verification->scalar_count; at++) kernlift_compare_scalar(&comparison, &verification->scalars[at]);

    /* A line fits the stream's buffer, so closing appends it in one piece, whoever else writes. */
    report = fopen(path, "a");
    if (report) kernlift_write_line(report, verification, &comparison, loop_seconds);
    if (!report || fclose(report) != 0) fprintf(stderr, "kernlift: cannot write to %s: %s\n", path, strerror(errno));
}

/* Opens a verification and returns 1, or after the loop closes it and returns 0. */
static inline int kernlift_hook(int after_loop) {
    const int saved_errno = errno;
    const char *path = kernlift_variable("KERNLIFT_VERIFY_REPORT");
    kernlift_verification *verification = kernlift_current_verification;
    if (!after_loop && path && (verification = (kernlift_verification *)calloc(1, sizeof *verification)) != NULL) {
        verification->outer = kernlift_current_verification;
        kernlift_current_verification = verification;
    } else if (after_loop && verification) {
        if (path && verification->name) kernlift_report_verification(verification, path);
        kernlift_current_verification = verification->outer;
        for (size_t at = 0; at < verification->array_count; at++) kernlift_free_array(&verification->arrays[at]);
        free(verification->arrays);
        free(verification->scalars);
        free(verification);
    }
    errno = saved_errno;
    return !after_loop;
}

#define KERNLIFT_VERIFY_HOOK(launcher) \
    KERNLIFT_LAUNCHER int kernlift_hook_##launcher(int kernlift_after) { return kernlift_hook(kernlift_after); }

#endif
