/* kernlift runtime: sets of host addresses. */
#ifndef KERNLIFT_INTERVALS_H
#define KERNLIFT_INTERVALS_H

#include "../include/call.h"
#include "failure.h"

KERNLIFT_END_COLD

static inline int kernlift_meet(kernlift_interval a, kernlift_interval b) { return a.start < b.end && b.start < a.end; }

static inline int kernlift_contains(kernlift_interval outer, kernlift_interval inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline kernlift_interval kernlift_common(kernlift_interval a, kernlift_interval b) {
    const kernlift_interval both = {a.start > b.start ? a.start : b.start, a.end < b.end ? a.end : b.end};
    return both;
}

static inline kernlift_interval kernlift_hull(kernlift_interval a, kernlift_interval b) {
    const kernlift_interval either = {a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
    return either;
}

/* A set of one interval, which is only to be read. */
static inline kernlift_intervals kernlift_set_of(kernlift_interval *only) {
    const kernlift_intervals set = {only, 1, 1};
    return set;
}

static inline void kernlift_clear(kernlift_intervals *set) {
    free(set->items);
    memset(set, 0, sizeof *set);
}

/* The position of the first item that ends above an address. */
static inline int kernlift_first_above(const kernlift_intervals *set, uintptr_t address) {
    int low = 0, high = set->count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (set->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static inline int kernlift_meets_any(const kernlift_intervals *set, kernlift_interval range) {
    const int at = kernlift_first_above(set, range.start);
    return at < set->count && set->items[at].start < range.end;
}

/* Narrows a stretch around an address so that it meets no item of a set. */
static inline void kernlift_keep_clear_of(kernlift_interval *stretch, const kernlift_intervals *set, uintptr_t address) {
    const int at = kernlift_first_above(set, address);
    if (at > 0 && set->items[at - 1].end > stretch->start) stretch->start = set->items[at - 1].end;
    if (at < set->count && set->items[at].start < stretch->end) stretch->end = set->items[at].start;
}

static inline int kernlift_has_all(const kernlift_intervals *set, kernlift_interval range) {
    const int at = kernlift_first_above(set, range.start);
    return at < set->count && kernlift_contains(set->items[at], range);
}

/* Puts `count` intervals in the place of the items [from, to), which is at most one more. A set
 * says where the results are, so the program cannot go on without the room. */
static inline void kernlift_splice(kernlift_intervals *set, int from, int to, const kernlift_interval *items, int count) {
    if (set->count == set->capacity) {
        const int saved_errno = errno;
        set->capacity = set->capacity < INT_MAX / 4 ? 2 * set->capacity + 4 : 0;
        set->items = set->capacity ? (kernlift_interval *)realloc(set->items, (size_t)set->capacity * sizeof *items) : NULL;
        if (!set->items) kernlift_end_program("a block", "the host is out of memory");
        errno = saved_errno;
    }
    if (count != to - from) memmove(set->items + from + count, set->items + to, (size_t)(set->count - to) * sizeof *items);
    memcpy(set->items + from, items, (size_t)count * sizeof *items);
    set->count += count - (to - from);
}

static inline void kernlift_add_interval(kernlift_intervals *set, kernlift_interval range) {
    const int is_last = set->count == 0 || set->items[set->count - 1].end < range.start;
    const int from = is_last ? set->count : kernlift_first_above(set, range.start - 1);
    int to = from;
    if (range.start >= range.end) return;
    for (; to < set->count && set->items[to].start <= range.end; to++) range = kernlift_hull(range, set->items[to]);
    kernlift_splice(set, from, to, &range, 1);
}

static inline void kernlift_remove_interval(kernlift_intervals *set, kernlift_interval range) {
    const int from = kernlift_first_above(set, range.start);
    kernlift_interval rests[2];
    int to = from, count = 0;
    while (to < set->count && set->items[to].start < range.end) to++;
    if (from == to) return;
    if (set->items[from].start < range.start) rests[count].start = set->items[from].start, rests[count++].end = range.start;
    if (set->items[to - 1].end > range.end) rests[count].start = range.end, rests[count++].end = set->items[to - 1].end;
    kernlift_splice(set, from, to, rests, count);
}

static inline void kernlift_add_all(kernlift_intervals *set, const kernlift_intervals *more) {
    kernlift_intervals both = {NULL, 0, 0};
    if (more->count <= 1) {
        if (more->count == 1) kernlift_add_interval(set, *more->items);
        return;
    }
    for (int ours = 0, theirs = 0; ours < set->count || theirs < more->count;) {
        const int is_ours = theirs == more->count || (ours < set->count && set->items[ours].start < more->items[theirs].start);
        kernlift_add_interval(&both, is_ours ? set->items[ours++] : more->items[theirs++]);
    }
    kernlift_clear(set);
    *set = both;
}

/* A new set of what of `wanted` is in `set`. */
static inline kernlift_intervals kernlift_within(const kernlift_intervals *wanted, const kernlift_intervals *set) {
    kernlift_intervals both = {NULL, 0, 0};
    for (int item = 0; item < wanted->count; item++) {
        const kernlift_interval range = wanted->items[item];
        for (int at = kernlift_first_above(set, range.start); at < set->count && set->items[at].start < range.end; at++)
            kernlift_add_interval(&both, kernlift_common(range, set->items[at]));
    }
    return both;
}

/* A new set of what of `wanted` is not in `set`. */
static inline kernlift_intervals kernlift_outside(const kernlift_intervals *wanted, const kernlift_intervals *set) {
    kernlift_intervals rest = {NULL, 0, 0};
    for (int item = 0; item < wanted->count; item++) {
        kernlift_interval range = wanted->items[item];
        for (int at = kernlift_first_above(set, range.start); at < set->count && set->items[at].start < range.end; at++) {
            const kernlift_interval gap = {range.start, set->items[at].start};
            kernlift_add_interval(&rest, gap);
            range.start = set->items[at].end;
        }
        kernlift_add_interval(&rest, range);
    }
    return rest;
}

static inline void kernlift_remove_all(kernlift_intervals *set, const kernlift_intervals *less) {
    kernlift_intervals rest;
    if (less->count <= 1) {
        if (less->count == 1) kernlift_remove_interval(set, *less->items);
        return;
    }
    rest = kernlift_outside(set, less);
    kernlift_clear(set);
    *set = rest;
}

/* Intervals of one width at one distance from each other, such as a matrix's column. They travel in one copy. */
typedef struct {
    size_t width, pitch;
    int count;
} kernlift_strips;

/* Takes those that begin with an item out of a list, by emptying their items. Up to four columns may take turns in it. */
static inline kernlift_strips kernlift_take_strips(kernlift_intervals *list, int at) {
    kernlift_interval *items = list->items + at;
    const int left = list->count - at;
    const kernlift_strips one = {items->end - items->start, items->end - items->start, 1};
    for (int step = 1; step <= 4 && step < left && one.width > 0; step++) {
        kernlift_strips strips = one;
        strips.pitch = items[step].start - items->start;
        while (strips.count * step < left && items[strips.count * step].start == items->start + (size_t)strips.count * strips.pitch &&
               items[strips.count * step].end == items[strips.count * step].start + one.width)
            strips.count++;
        if (strips.count < 4 || strips.pitch > INT_MAX) continue;
        for (int taken = 0; taken < strips.count; taken++) items[taken * step].end = items[taken * step].start;
        return strips;
    }
    return one;
}

KERNLIFT_BEGIN_COLD

#endif
