/* kernlift runtime: a window, and where in its buffer the host's bytes lie.
 *
 * A window is a device buffer that stands for host addresses, so that it does not matter through
 * which pointer an array is reached. A plain array needs one region of it, and rows may need one each. */
#ifndef KERNLIFT_REGIONS_H
#define KERNLIFT_REGIONS_H

#include "../include/block.h"
#include "intervals.h"

KERNLIFT_END_COLD

/* Of more than a few pieces, those that lie this close in a buffer travel in one copy, with the bytes between them. */
#define KERNLIFT_FEW_PIECES 16
#define KERNLIFT_MAX_BRIDGE 256

typedef struct {
    kernlift_interval used;   /* overlaps that of no other region on its device */
    kernlift_interval extent; /* what the buffer has room for */
    size_t offset, alignment; /* of that in the buffer, and what the offset is a multiple of */
} kernlift_region;

typedef struct kernlift_window {
    struct kernlift_window *next;
    const char *name;
    uintptr_t base, table;    /* the pointer through which it was last reached, directly or by way of rows */
    kernlift_region *regions; /* in address order, with a gap between each two */
    size_t region_count;
    kernlift_interval used;   /* from the first of them to the last */
    int device;
    void *buffer;
    size_t size, capacity;     /* how much of the buffer has been given to regions, and all of it */
    unsigned char *shadow;     /* laid out like the buffer: the host's bytes as they last travelled */
    size_t unit;               /* the size of the numbers in it, or 1 */
    kernlift_intervals arrays; /* what is known not to be a variable of one number */
    kernlift_intervals valid;  /* current on the device */
    kernlift_intervals dirty;  /* of that, what is out of date on the host and on other devices */
    kernlift_intervals doubtful; /* not valid, but the same as in the shadow: the host may or may not have changed it */
    int is_vacant;             /* the arrays that it stood for have ended */
    int small_fetches, holes;  /* since the last launch: the host's fetches, and the gaps that its writes have made in `valid` */
} kernlift_window;

/* The first region that a range meets, or NULL. */
static inline const kernlift_region *kernlift_region_at(const kernlift_window *window, kernlift_interval range) {
    size_t low = 0, high = window->region_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (window->regions[middle].used.end > range.start)
            high = middle;
        else
            low = middle + 1;
    }
    return low < window->region_count && window->regions[low].used.start < range.end ? &window->regions[low] : NULL;
}

static inline size_t kernlift_offset_within(const kernlift_region *region, uintptr_t address) {
    return region->offset + (address - region->extent.start);
}

/* Where in the buffer an address lies that the window stands for. */
static inline size_t kernlift_offset_in(const kernlift_window *window, uintptr_t address) {
    return kernlift_offset_within(kernlift_region_at(window, kernlift_interval_at(address, 1)), address);
}

static inline int kernlift_order_intervals(const void *left, const void *right) {
    const uintptr_t a = ((const kernlift_interval *)left)->start, b = ((const kernlift_interval *)right)->start;
    return (a > b) - (a < b);
}

/* A new list, in order, of the parts of the shadow that stand for a set. */
static inline kernlift_intervals kernlift_in_shadow(const kernlift_window *window, const kernlift_intervals *set) {
    kernlift_intervals list = {NULL, 0, 0};
    for (int at = 0; at < set->count; at++) {
        const kernlift_interval part = set->items[at];
        const kernlift_interval place = kernlift_interval_at((uintptr_t)window->shadow + kernlift_offset_in(window, part.start), part.end - part.start);
        kernlift_splice(&list, at, at, &place, 1);
    }
    if (list.count > 1) qsort(list.items, (size_t)list.count, sizeof *list.items, kernlift_order_intervals);
    return list;
}

/* Takes what one copy can move out of such a list, from an item on. It bridges no gap that meets `spared`,
 * nor any on several devices, where a gap is another's share. */
static inline kernlift_strips kernlift_take_copy(const kernlift_block *block, kernlift_intervals *list, int at, const kernlift_intervals *spared) {
    kernlift_strips strips = kernlift_take_strips(list, at);
    const uintptr_t start = list->items[at].start;
    while (block->device_count == 1 && list->count > KERNLIFT_FEW_PIECES && strips.count == 1 && strips.width > 0 && ++at < list->count) {
        kernlift_interval *next = &list->items[at];
        const kernlift_interval gap = {start + strips.width, next->start};
        if (next->start == next->end || gap.end - gap.start > KERNLIFT_MAX_BRIDGE || kernlift_meets_any(spared, gap)) break;
        strips.width = strips.pitch = next->end - start;
        next->end = next->start;
    }
    return strips;
}

KERNLIFT_BEGIN_COLD

#endif
