/* kernlift runtime: counts launches, bytes and fallbacks, for the table that KERNLIFT_TRACE=summary prints at exit. */
#ifndef KERNLIFT_SUMMARY_H
#define KERNLIFT_SUMMARY_H

#include "../include/launcher.h"

enum { KERNLIFT_LOOP_ROW, KERNLIFT_ARRAY_ROW, KERNLIFT_EVICTION_ROW, KERNLIFT_ROW_KINDS };
enum { KERNLIFT_TIMES, KERNLIFT_THREADS, KERNLIFT_TO_DEVICE, KERNLIFT_TO_HOST, KERNLIFT_FALLBACKS, KERNLIFT_COLUMNS };

typedef struct kernlift_summary_row {
    struct kernlift_summary_row *next;
    int kind;
    unsigned long long counts[KERNLIFT_COLUMNS];
    char label[KERNLIFT_REASON_SIZE];
    char reason[KERNLIFT_REASON_SIZE]; /* of the last fallback */
} kernlift_summary_row;

typedef kernlift_summary_row *kernlift_summary_rows;

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_summary_rows, kernlift_summary_rows_1);
#ifdef _WIN32
KERNLIFT_SHARED(SRWLOCK, kernlift_summary_lock_1);
#else
KERNLIFT_SHARED(pthread_mutex_t, kernlift_summary_lock_1) = PTHREAD_MUTEX_INITIALIZER;
#endif
#ifdef __cplusplus
}
#endif

static inline void kernlift_print_counts(const unsigned long long *counts, const char *indent, const char *label) {
    char line[2 * KERNLIFT_REASON_SIZE] = "kernlift:";
    for (int at = 0; at < KERNLIFT_COLUMNS; at++)
        if (counts[at])
            snprintf(line + strlen(line), 32, " %13llu", counts[at]);
        else
            snprintf(line + strlen(line), 32, " %13s", "-");
    snprintf(line + strlen(line), KERNLIFT_REASON_SIZE + 16, "  %s%s\n", indent, label);
    fputs(line, stderr);
}

static inline void kernlift_print_summary(void) {
    const char *const headings[KERNLIFT_ROW_KINDS] = {"loops", "arrays", "evictions, counted under launches"};
    unsigned long long total[KERNLIFT_COLUMNS] = {0, 0, 0, 0, 0};
    KERNLIFT_LOCK(&kernlift_summary_lock_1);
    fprintf(stderr, "kernlift: %13s %13s %13s %13s %13s\n", "launches", "threads", "bytes sent", "bytes fetched", "fallbacks");
    for (int kind = 0; kind < KERNLIFT_ROW_KINDS; kind++) {
        int count = 0;
        for (const kernlift_summary_row *row = kernlift_summary_rows_1; row; row = row->next) {
            if (row->kind != kind) continue;
            if (count++ == 0) fprintf(stderr, "kernlift: %69s  %s\n", "", headings[kind]);
            kernlift_print_counts(row->counts, "  ", row->label);
            if (*row->reason) fprintf(stderr, "kernlift: %69s      last fallback: %s\n", "", row->reason);
            for (int at = 0; at < KERNLIFT_COLUMNS; at++)
                if (kind == (at == KERNLIFT_TO_DEVICE || at == KERNLIFT_TO_HOST ? KERNLIFT_ARRAY_ROW : KERNLIFT_LOOP_ROW))
                    total[at] += row->counts[at];
        }
    }
    kernlift_print_counts(total, "", "total");
    KERNLIFT_UNLOCK(&kernlift_summary_lock_1);
}

/* Adds to the row whose label has these parts, of which any may be NULL. */
static inline void kernlift_count(int kind, const char *place, const char *name, int column, unsigned long long amount,
                                  const char *reason) {
    kernlift_summary_row *row, **link = &kernlift_summary_rows_1;
    char label[KERNLIFT_REASON_SIZE];
    const int saved_errno = errno;
    snprintf(label, sizeof label, "%s%s%s", place ? place : "", place && name ? ": " : "", name ? name : "");
    KERNLIFT_LOCK(&kernlift_summary_lock_1);
    while ((row = *link) != NULL && (row->kind != kind || strcmp(row->label, label) != 0)) link = &row->next;
    if (!row && (row = (kernlift_summary_row *)calloc(1, sizeof *row)) != NULL) {
        if (link == &kernlift_summary_rows_1) atexit(kernlift_print_summary);
        *link = row;
        row->kind = kind;
        memcpy(row->label, label, sizeof label);
    }
    if (row) row->counts[column] += amount;
    if (row && reason) snprintf(row->reason, sizeof row->reason, "%s", reason);
    KERNLIFT_UNLOCK(&kernlift_summary_lock_1);
    errno = saved_errno;
}

static inline int kernlift_is_summing(const kernlift_call *call) { return call->trace == KERNLIFT_TRACE_SUMMARY; }

/* Adds to the row of a loop, or of a block that has not started. */
static inline void kernlift_count_for_call(const kernlift_call *call, int column, unsigned long long amount, const char *reason) {
    const char *place = call->block && call != &call->block->call ? call->block->place : NULL;
    if (kernlift_is_summing(call)) kernlift_count(KERNLIFT_LOOP_ROW, place, call->name, column, amount, reason);
}

/* Adds to the row for what a block's host code is doing. */
static inline void kernlift_count_eviction(const kernlift_block *block, int column, unsigned long long amount) {
    const char *cause = block->cause ? block->cause : "the loop's launcher, or its fallback, needs it on the host";
    if (kernlift_is_summing(&block->call)) kernlift_count(KERNLIFT_EVICTION_ROW, block->place, cause, column, amount, NULL);
}

/* `column` says which way. */
static inline void kernlift_count_copy(const kernlift_call *call, const char *array, int column, size_t size) {
    if (!kernlift_is_summing(call)) return;
    kernlift_count(KERNLIFT_ARRAY_ROW, NULL, array, column, size, NULL);
    if (call->block && call == &call->block->call)
        kernlift_count_eviction(call->block, column, size);
    else
        kernlift_count_for_call(call, column, size, NULL);
}

#endif
