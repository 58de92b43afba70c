/* kernlift runtime: makes one window cover an array, together with all the windows that it meets.
 *
 * A region that grows gets room to grow further, and so does a buffer that gains regions. */
#ifndef KERNLIFT_WINDOW_LAYOUT_H
#define KERNLIFT_WINDOW_LAYOUT_H

#include "windows.h"

/* Rows that lie this close, as an allocator's often do, share a region. */
#define KERNLIFT_MAX_ROW_GAP 128

/* A region of an old window, or without a `source` what the array needs. An element starts at its `extent`. */
typedef struct {
    kernlift_region region;
    kernlift_window *source;
} kernlift_piece;

static inline kernlift_interval kernlift_range_of(const kernlift_array *array) {
    return kernlift_interval_at(array->host.segments->host, array->host.segments->size);
}

static inline uintptr_t kernlift_outermost_table(const kernlift_array *array) {
    return !array->table ? 0 : array->table->table ? kernlift_outermost_table(array->table) : array->table->base;
}

/* Whether a kernel can find all of an array in a window. */
static inline int kernlift_window_holds(const kernlift_window *window, const kernlift_array *array) {
    for (size_t at = 0; at < array->host.segment_count; at++) {
        const kernlift_interval part = kernlift_interval_at(array->host.segments[at].host, array->host.segments[at].size);
        const kernlift_region *region = kernlift_region_at(window, part);
        if (!region || !kernlift_contains(region->used, part) || kernlift_offset_within(region, part.start) % array->element_size != 0) return 0;
    }
    return window->device == array->call->device;
}

static inline kernlift_window *kernlift_window_of(const kernlift_array *array) {
    kernlift_window *window = array->call->block->windows;
    while (window && !kernlift_window_holds(window, array)) window = window->next;
    return window;
}

/* A new set of the addresses that an array's window should stand for. They lead up to what its pointer has reached before. */
static inline kernlift_intervals kernlift_wanted_by(const kernlift_array *array) {
    kernlift_intervals wanted = {NULL, 0, 0};
    kernlift_interval part = kernlift_range_of(array);
    for (const kernlift_window *window = array->call->block->windows; window && array->base; window = window->next)
        if (window->device == array->call->device && window->base == array->base && window->region_count == 1)
            part = kernlift_hull(part, window->used);
    for (size_t at = 1; at < array->host.segment_count; at++) {
        const kernlift_segment *next = &array->host.segments[at];
        /* Rows of larger elements seldom lie a whole number of them apart. */
        if (next->host - part.end > KERNLIFT_MAX_ROW_GAP || 16 % array->element_size != 0) {
            kernlift_add_interval(&wanted, part);
            part.start = next->host;
        }
        part.end = next->host + next->size;
    }
    kernlift_add_interval(&wanted, part);
    return wanted;
}

static inline int kernlift_has_to_join(const kernlift_window *window, const kernlift_array *array, const kernlift_intervals *wanted) {
    int joins = array->table && window->table == kernlift_outermost_table(array);
    for (int at = 0; at < wanted->count && !joins; at++) joins = kernlift_region_at(window, wanted->items[at]) != NULL;
    return joins && window->device == array->call->device;
}

/* Lists what the new window consists of, in `pieces` unless that is NULL. Returns the list's length. */
static inline size_t kernlift_list_pieces(const kernlift_array *array, const kernlift_intervals *wanted, kernlift_piece *pieces) {
    size_t count = (size_t)wanted->count;
    for (size_t at = 0; pieces && at < count; at++) {
        pieces[at].region.used = wanted->items[at];
        pieces[at].region.extent.start = array->table ? wanted->items[at].start : array->host.segments->host;
        /* Whole multiples of several elements keep the other arrays in the window aligned. */
        pieces[at].region.alignment = (array->table ? 4 : 16) * array->element_size;
    }
    for (kernlift_window *window = array->call->block->windows; window; window = window->next) {
        if (!kernlift_has_to_join(window, array, wanted)) continue;
        for (size_t at = 0; pieces && at < window->region_count; at++) {
            pieces[count + at].region = window->regions[at];
            pieces[count + at].source = window;
        }
        count += window->region_count;
    }
    if (pieces) qsort(pieces, count, sizeof *pieces, kernlift_order_intervals);
    return count;
}

static inline size_t kernlift_round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

/* Joins the first pieces, as far as they touch, and returns their number. If the result fits an old region, it is that one, with its source. */
static inline size_t kernlift_join_pieces(const kernlift_array *array, const kernlift_piece *pieces, size_t count, kernlift_piece *joined) {
    const kernlift_region *leading = &pieces->region;
    const kernlift_piece *old = NULL;
    kernlift_interval used = leading->used, before = {0, 0};
    size_t taken = 0, old_count = 0, margin, slack, below;
    int is_wanted = 0;
    for (; taken < count && pieces[taken].region.used.start <= used.end; taken++) {
        const kernlift_piece *piece = &pieces[taken];
        used = kernlift_hull(used, piece->region.used);
        if (piece->source) before = old_count++ ? kernlift_hull(before, piece->region.used) : piece->region.used, old = piece;
        if (!piece->source) leading = &piece->region, is_wanted = 1;
    }
    if (old_count == 1 && kernlift_contains(old->region.extent, used) &&
        (!is_wanted || (old->region.alignment % array->element_size == 0 &&
                        (leading->extent.start - old->region.extent.start) % array->element_size == 0))) {
        *joined = *old;
        joined->region.used = used;
        return taken;
    }
    /* The next step may well touch a row's neighbouring elements. */
    margin = array->table ? leading->alignment : 0;
    slack = old ? (used.end - used.start) / 2 : 0;
    below = used.start - (used.start < before.start && slack < used.start / 2 ? slack : 0) - (margin < used.start / 4 ? margin : 0);
    joined->source = NULL;
    joined->region.used = used;
    joined->region.alignment = leading->alignment;
    joined->region.extent.start = leading->extent.start - (below < leading->extent.start ? kernlift_round_up(leading->extent.start - below, leading->alignment) : 0);
    joined->region.extent.end = used.end + (used.end > before.end ? slack : 0) + margin;
    return taken;
}

/* Gives a window its regions. Those of `reused` keep their places if they can, and the others follow. */
static inline void kernlift_lay_out(kernlift_window *window, const kernlift_array *array, const kernlift_piece *pieces, size_t count,
                                    const kernlift_window *reused) {
    window->region_count = 0;
    window->size = reused ? reused->size : 0;
    for (size_t at = 0; at < count;) {
        kernlift_piece joined;
        at += kernlift_join_pieces(array, pieces + at, count - at, &joined);
        if (!reused || joined.source != reused) {
            joined.region.offset = kernlift_round_up(window->size, joined.region.alignment);
            window->size = kernlift_offset_within(&joined.region, joined.region.extent.end);
        }
        window->regions[window->region_count++] = joined.region;
    }
    window->used = kernlift_hull(window->regions[0].used, window->regions[window->region_count - 1].used);
}

/* Copies what the old windows hold to its new place. Regions that move by the same distance go together. */
static inline void kernlift_move_pieces(kernlift_call *call, kernlift_window *window, const kernlift_piece *pieces, size_t count) {
    const kernlift_window *source = NULL;
    size_t from = 0, to = 0, size = 0;
    for (size_t at = 0; at <= count; at++) {
        const kernlift_piece *piece = &pieces[at];
        size_t next_from = 0, next_to = 0;
        if (at < count) {
            if (!piece->source || !kernlift_meets_any(&piece->source->valid, piece->region.used)) continue;
            next_from = kernlift_offset_within(&piece->region, piece->region.used.start);
            next_to = kernlift_offset_in(window, piece->region.used.start);
        }
        if (at == count || piece->source != source || next_to < to || next_to - to != next_from - from) {
            if (source && (source->buffer != window->buffer || from != to) && kernlift_ok(call)) {
                kernlift_device_copy(call, window->buffer, to, source->buffer, from, size);
                memcpy(window->shadow + to, source->shadow + from, size);
            }
            if (at == count) return;
            source = piece->source, from = next_from, to = next_to;
        }
        size = next_to - to + (piece->region.used.end - piece->region.used.start);
    }
}

/* A window for the pieces, with the largest old buffer if that has room. NULL after a failure. */
static inline kernlift_window *kernlift_new_window(const kernlift_array *array, const kernlift_piece *pieces, size_t count) {
    kernlift_call *call = array->call;
    kernlift_window *window = (kernlift_window *)kernlift_allocated(call, calloc(1, sizeof *window));
    const kernlift_window *largest = NULL;
    if (!window) return NULL;
    for (size_t at = 0; at < count; at++)
        if (pieces[at].source && (!largest || pieces[at].source->capacity > largest->capacity)) largest = pieces[at].source;
    window->device = call->device;
    window->unit = kernlift_unit_of_change(array);
    window->regions = (kernlift_region *)kernlift_allocated(call, calloc(count, sizeof *window->regions));
    if (window->regions && largest) {
        kernlift_lay_out(window, array, pieces, count, largest);
        if (window->size <= largest->capacity) {
            window->buffer = largest->buffer, window->shadow = largest->shadow, window->capacity = largest->capacity;
            return window;
        }
    }
    if (window->regions) {
        kernlift_lay_out(window, array, pieces, count, NULL);
        /* An atomic update of a byte touches the whole word around it. */
        window->capacity = kernlift_round_up(window->size + (largest && window->region_count > largest->region_count ? window->size / 2 : 0), 4);
        window->shadow = (unsigned char *)kernlift_allocated(call, calloc(1, window->capacity));
    }
    if (kernlift_ok(call)) window->buffer = kernlift_device_allocate(call, window->capacity);
    if (kernlift_ok(call)) return window;
    kernlift_free_window(window);
    return NULL;
}

/* Lets a window take over from an old one, whose contents have been moved unless the call has failed. */
static inline void kernlift_merge_window(kernlift_call *call, kernlift_window *window, kernlift_window *old) {
    if (!kernlift_ok(call)) kernlift_empty_window(call->block, old);
    kernlift_add_all(&window->arrays, &old->arrays);
    kernlift_add_all(&window->valid, &old->valid);
    kernlift_add_all(&window->dirty, &old->dirty);
    if (old->unit != window->unit && old->dirty.count > 0) window->unit = 1;
    if (old->buffer == window->buffer) old->buffer = NULL, old->shadow = NULL;
    kernlift_free_window(old);
}

/* Frees the vacant windows if there are many, as the allocator then does not come back to their addresses. */
static inline void kernlift_close_vacant(kernlift_block *block) {
    int count = 0;
    for (const kernlift_window *window = block->windows; window; window = window->next) count += window->is_vacant;
    for (kernlift_window **link = &block->windows; count > KERNLIFT_MAX_VACANT && *link;) {
        kernlift_window *window = *link;
        if (!window->is_vacant || window->valid.count > 0) {
            link = &window->next;
            continue;
        }
        *link = window->next;
        kernlift_free_window(window);
    }
}

static inline void kernlift_cover_with_window(const kernlift_array *array) {
    kernlift_call *call = array->call;
    kernlift_window *window = NULL, **link = &call->block->windows;
    kernlift_intervals wanted;
    kernlift_piece *pieces;
    size_t count;
    int windows = 0;
    if ((window = kernlift_window_of(array)) != NULL) {
        window->is_vacant = 0;
        return;
    }
    kernlift_close_vacant(call->block);
    wanted = kernlift_wanted_by(array);
    count = kernlift_list_pieces(array, &wanted, NULL);
    for (const kernlift_window *other = *link; other; other = other->next) windows += other->device == call->device;
    if (count == (size_t)wanted.count && windows >= KERNLIFT_MAX_WINDOWS && !kernlift_is_spread(call)) kernlift_close_windows(call->block);
    pieces = (kernlift_piece *)kernlift_allocated(call, calloc(count, sizeof *pieces));
    if (pieces) window = kernlift_new_window(array, pieces, kernlift_list_pieces(array, &wanted, pieces));
    if (window) {
        kernlift_move_pieces(call, window, pieces, count);
        while (*link) {
            kernlift_window *old = *link;
            if (!kernlift_has_to_join(old, array, &wanted)) {
                link = &old->next;
                continue;
            }
            *link = old->next;
            kernlift_merge_window(call, window, old);
        }
        window->name = array->name;
        window->base = array->base;
        window->table = kernlift_outermost_table(array);
        *link = window;
    }
    free(pieces);
    kernlift_clear(&wanted);
}

#endif
