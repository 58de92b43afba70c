/* kernlift runtime: gives a step's arrays their places in a block's windows, and keeps the windows of
 * several devices in step with each other. What one device needs of another travels through the host. */
#ifndef KERNLIFT_RESIDENCE_H
#define KERNLIFT_RESIDENCE_H

#include "window_layout.h"

#define KERNLIFT_SHORTEST_BLANK 2048

/* A new set of the host's bytes that belong to an array. */
static inline kernlift_intervals kernlift_memory_of(const kernlift_array *array) {
    kernlift_intervals all = {NULL, 0, 0};
    for (size_t at = 0; at < array->host.segment_count; at++)
        kernlift_add_interval(&all, kernlift_interval_at(array->host.segments[at].host, array->host.segments[at].size));
    return all;
}

/* Whether the block hears of all that its host code does to an array. One number may be a variable, which that just uses. */
static inline int kernlift_is_tracked(const kernlift_block *block, kernlift_interval range) {
    int is_array = range.end - range.start > 8;
    for (const kernlift_window *window = block->windows; window && !is_array; window = window->next)
        is_array = kernlift_has_all(&window->arrays, range);
    return is_array && !kernlift_meets_any(&block->locals, range);
}

static inline kernlift_interval kernlift_range_of_row(const kernlift_array *rows, size_t at) {
    const kernlift_row *row = &rows->rows.items[at];
    return kernlift_interval_at(row->start, (size_t)(row->end - row->first) * rows->element_size);
}

/* A new set of an array's rows that are tracked, or of the others. */
static inline kernlift_intervals kernlift_rows_that_are(const kernlift_array *rows, int tracked) {
    kernlift_intervals found = {NULL, 0, 0};
    for (size_t at = 0; at < rows->rows.count; at++)
        if (kernlift_is_tracked(rows->call->block, kernlift_range_of_row(rows, at)) == tracked)
            kernlift_add_interval(&found, kernlift_range_of_row(rows, at));
    return found;
}

/* Lets the offsets of rows lead into their window. Those that the host may have changed unheard are compared. */
static inline void kernlift_attach_rows(kernlift_array *rows, kernlift_window *window) {
    kernlift_intervals tracked = kernlift_rows_that_are(rows, 1), others = kernlift_rows_that_are(rows, 0), changed = {NULL, 0, 0};
    for (size_t at = 0; at < rows->rows.count; at++) {
        kernlift_row *row = &rows->rows.items[at];
        if (row->first < row->end) row->offset = (intptr_t)((long long)(kernlift_offset_in(window, row->start) / rows->element_size) - row->first);
    }
    for (int at = 0; at < others.count; at++) {
        const kernlift_interval part = others.items[at];
        if (memcmp((const void *)part.start, window->shadow + kernlift_offset_in(window, part.start), part.end - part.start) != 0)
            kernlift_add_interval(&changed, part);
    }
    kernlift_fetch_set(rows->call->block, window, &changed);
    kernlift_remove_all(&window->valid, &changed);
    kernlift_add_all(&window->arrays, &tracked);
    kernlift_clear(&tracked);
    kernlift_clear(&others);
    kernlift_clear(&changed);
}

/* Gives an array its place in a window. Returns whether it has one. */
static inline int kernlift_attach(kernlift_array *array) {
    kernlift_window *window = kernlift_window_of(array);
    if (!window) return 0;
    window->name = array->name;
    window->base = array->base;
    window->holes = 0;
    array->device.window = window;
    array->device.buffer = window->buffer;
    array->device.in_place = 1;
    if (array->table) {
        array->device.origin = 0;
        kernlift_attach_rows(array, window);
    } else {
        array->device.origin = array->first - (long long)(kernlift_offset_in(window, array->host.segments->host) / array->element_size);
        if (array->host.size > 8) kernlift_add_interval(&window->arrays, kernlift_range_of(array));
    }
    return 1;
}

/* Takes out of `gaps` what the device still has, as the host has not changed it after all. */
static inline void kernlift_drop_unchanged(kernlift_window *window, kernlift_intervals *gaps) {
    const size_t piece = 4096;
    kernlift_intervals held = kernlift_within(gaps, &window->doubtful), same = {NULL, 0, 0};
    for (int at = 0; at < held.count; at++) {
        const uintptr_t start = held.items[at].start, end = held.items[at].end;
        const unsigned char *shadow = window->shadow + kernlift_offset_in(window, start);
        uintptr_t first = start, last = end;
        /* Only from either end, so that one copy does not become many. */
        for (size_t size; (size = last - first < piece ? last - first : piece) > 0 && memcmp((const void *)first, shadow + (first - start), size) == 0;)
            first += size;
        while (last - first > piece && memcmp((const void *)(last - piece), shadow + (last - piece - start), piece) == 0) last -= piece;
        kernlift_add_interval(&same, kernlift_interval_at(start, first - start));
        kernlift_add_interval(&same, kernlift_interval_at(last, end - last));
    }
    kernlift_remove_all(&window->doubtful, &held);
    kernlift_remove_all(gaps, &same);
    kernlift_clear(&held);
    kernlift_clear(&same);
}

/* Zeroes a stretch of a window's buffer, where its shadow has zeros. The device makes most of them by copying. */
static inline void kernlift_send_blank(kernlift_call *call, const kernlift_window *window, const char *name, kernlift_interval place) {
    const size_t offset = place.start - (uintptr_t)window->shadow, size = place.end - place.start;
    size_t done = KERNLIFT_SHORTEST_BLANK / 8 + size / 256;
    kernlift_trace_copy(call, name, KERNLIFT_TO_DEVICE, done);
    kernlift_device_write(call, window->buffer, offset, window->shadow + offset, done);
    for (; done < size && kernlift_ok(call); done *= 2)
        kernlift_device_copy(call, window->buffer, offset + done, window->buffer, offset, done < size - done ? done : size - done);
}

static inline int kernlift_is_blank(uintptr_t start, uintptr_t end) {
    const unsigned char *bytes = (const unsigned char *)start;
    return start == end || (bytes[0] == 0 && memcmp(bytes, bytes + 1, end - start - 1) == 0);
}

/* Takes the long runs of zeros out of a list of places in the shadow, and sends them. It bridges no gap that meets `spared`. */
static inline void kernlift_send_blanks(kernlift_call *call, const kernlift_window *window, const char *name, kernlift_intervals *places,
                                        const kernlift_intervals *spared) {
    int kept = 0;
    for (int first = 0, end; first < places->count; first = end) {
        kernlift_interval run = kernlift_interval_at(places->items[first].start, 0);
        for (end = first; end < places->count; run.end = places->items[end++].end) {
            const kernlift_interval gap = {run.end, places->items[end].start};
            if (gap.end - gap.start > KERNLIFT_SHORTEST_BLANK || kernlift_meets_any(spared, gap) || !kernlift_is_blank(gap.start, places->items[end].end)) break;
        }
        if (run.end - run.start >= KERNLIFT_SHORTEST_BLANK) {
            if (kernlift_ok(call)) kernlift_send_blank(call, window, name, run);
            continue;
        }
        for (end += end == first; first < end; first++) places->items[kept++] = places->items[first];
    }
    places->count = kept;
}

/* Gives a window's shadow the host's bytes in some gaps, and if `sends` its buffer too. */
static inline void kernlift_fill_gaps(kernlift_call *call, kernlift_window *window, const char *name, kernlift_intervals *gaps, int sends) {
    kernlift_intervals places = {NULL, 0, 0}, results = places;
    kernlift_drop_unchanged(window, gaps);
    for (int at = 0; at < gaps->count; at++)
        memcpy(window->shadow + kernlift_offset_in(window, gaps->items[at].start), (const void *)gaps->items[at].start,
               gaps->items[at].end - gaps->items[at].start);
    if (sends) places = kernlift_in_shadow(window, gaps);
    if (places.count > 1) results = kernlift_in_shadow(window, &window->dirty);
    kernlift_send_blanks(call, window, name, &places, &results);
    for (int at = 0; at < places.count && kernlift_ok(call); at++) {
        const size_t offset = places.items[at].start - (uintptr_t)window->shadow;
        const kernlift_strips strips = kernlift_take_copy(call->block, &places, at, &results);
        if (strips.width == 0) continue;
        kernlift_trace_copy(call, name, KERNLIFT_TO_DEVICE, strips.width * (size_t)strips.count);
        if (strips.count > 1)
            kernlift_device_write_strips(call, window->buffer, offset, window->shadow + offset, strips);
        else
            kernlift_device_write(call, window->buffer, offset, window->shadow + offset, strips.width);
    }
    kernlift_clear(&places);
    kernlift_clear(&results);
}

/* Sends the only device's window what it lacks of a range. */
static inline void kernlift_fill_window(kernlift_call *call, kernlift_window *window, const char *name, kernlift_interval range) {
    const kernlift_intervals needed = kernlift_set_of(&range);
    kernlift_intervals gaps = kernlift_outside(&needed, &window->valid);
    kernlift_fill_gaps(call, window, name, &gaps, 1);
    if (kernlift_ok(call)) kernlift_add_interval(&window->valid, range);
    kernlift_clear(&gaps);
}

/* Sends an array's window what it lacks of the `needed` bytes. */
static inline void kernlift_upload_missing(const kernlift_array *array, const kernlift_intervals *needed) {
    kernlift_call *call = array->call;
    kernlift_window *window = array->device.window;
    kernlift_intervals gaps = kernlift_outside(needed, &window->valid);
    for (kernlift_window *other = call->block->windows; other; other = other->next)
        if (other->device != window->device && kernlift_meet(other->used, window->used)) kernlift_fetch_set(call->block, other, &gaps);
    kernlift_fill_gaps(call, window, array->name, &gaps, array->direction != KERNLIFT_OUT);
    if (array->direction != KERNLIFT_OUT && kernlift_ok(call)) kernlift_add_all(&window->valid, needed);
    kernlift_clear(&gaps);
}

/* Notes that a kernel may have written these bytes of an array in a window. Where another device
 * has done so in the same step, the changes of both meet on the host. */
static inline void kernlift_note_written(const kernlift_array *array, const kernlift_intervals *written) {
    kernlift_block *block = array->call->block;
    kernlift_window *window = array->device.window;
    kernlift_intervals contested;
    kernlift_end_loans(block);
    if (window->unit != kernlift_unit_of_change(array)) window->unit = window->dirty.count > 0 ? 1 : kernlift_unit_of_change(array);
    if (array->direction == KERNLIFT_OUT) kernlift_add_all(&window->valid, written);
    kernlift_add_all(&window->dirty, written);
    kernlift_remove_all(&window->doubtful, written);
    for (kernlift_window *other = block->windows; other; other = other->next) {
        if (other->device == window->device || !kernlift_meet(other->used, window->used)) continue;
        kernlift_fetch_set(block, other, written);
        kernlift_remove_all(&other->valid, written);
    }
    contested = kernlift_outside(written, &window->valid);
    kernlift_fetch_set(block, window, &contested);
    kernlift_clear(&contested);
    window->small_fetches = 0;
    for (size_t at = 0; at < array->host.segment_count && block->memos; at++)
        kernlift_forget(&block->memos, kernlift_interval_at(array->host.segments[at].host, array->host.segments[at].size));
}

/* Notes that a kernel may have written all of an array in a window. Rows that are not tracked come back at once. */
static inline void kernlift_note_results(const kernlift_array *array) {
    kernlift_intervals whole = kernlift_memory_of(array), untracked = kernlift_rows_that_are(array, 0);
    kernlift_note_written(array, &whole);
    kernlift_fetch_set(array->call->block, array->device.window, &untracked);
    kernlift_clear(&whole);
    kernlift_clear(&untracked);
}

#endif
