/* kernlift runtime: gives a step's arrays their places in a block's windows, and keeps the windows of
 * several devices in step with each other. What one device needs of another travels through the host. */
#ifndef KERNLIFT_RESIDENCE_H
#define KERNLIFT_RESIDENCE_H

#include "windows.h"

static inline kernlift_interval kernlift_range_of(const kernlift_array *array) {
    return kernlift_interval_at(array->host.segments->host, array->host.size);
}

/* Whether the block hears of all that its host code does to an array. One number may be a variable, which that just uses. */
static inline int kernlift_is_tracked(const kernlift_block *block, kernlift_interval range) {
    return range.end - range.start > 8 && !kernlift_meets_any(&block->locals, range);
}

/* The window in which a kernel can find an array as it is, if there is one. */
static inline kernlift_window *kernlift_window_of(const kernlift_array *array) {
    const kernlift_interval range = kernlift_range_of(array);
    for (kernlift_window *window = array->call->block->windows; window; window = window->next)
        if (window->device == array->call->device && window->used.start <= range.start && range.end <= window->used.end)
            return (range.start - window->extent.start) % array->element_size ? NULL : window;
    return NULL;
}

/* Moves what an old window holds into a new one that covers it. */
static inline void kernlift_merge_window(kernlift_call *call, kernlift_window *window, kernlift_window *old) {
    if (old->valid.count > 0 && kernlift_ok(call)) {
        const kernlift_interval all = kernlift_hull(old->valid.items[0], old->valid.items[old->valid.count - 1]);
        kernlift_device_copy(call, window->buffer, all.start - window->extent.start, old->buffer, all.start - old->extent.start,
                             all.end - all.start);
    }
    for (int at = 0; at < old->valid.count; at++) {
        const kernlift_interval part = old->valid.items[at];
        memcpy(window->shadow + (part.start - window->extent.start), old->shadow + (part.start - old->extent.start),
               part.end - part.start);
    }
    if (!kernlift_ok(call)) kernlift_empty_window(call->block, old);
    kernlift_add_all(&window->valid, &old->valid);
    kernlift_add_all(&window->dirty, &old->dirty);
    if (old->unit != window->unit && old->dirty.count > 0) window->unit = 1;
    kernlift_free_window(old);
}

/* A window for `used`, whose start lies a whole number of elements below the array. One that has had
 * to grow gets room to grow further. */
static inline kernlift_window *kernlift_new_window(const kernlift_array *array, kernlift_interval used,
                                                   kernlift_interval before) {
    kernlift_call *call = array->call;
    kernlift_window *window = (kernlift_window *)kernlift_allocated(call, calloc(1, sizeof *window));
    const size_t slack = before.start < before.end ? (used.end - used.start) / 2 : 0;
    const size_t below = array->host.segments->host - used.start + (used.start < before.start && slack < used.start / 2 ? slack : 0);
    /* Whole multiples of 16 elements keep the other arrays in the window aligned. */
    const size_t step = 16 * array->element_size;
    size_t size;
    if (!window) return NULL;
    window->device = call->device;
    window->used = used;
    window->unit = kernlift_unit_of_change(array);
    window->extent.start = array->host.segments->host - (below + step - 1) / step * step;
    window->extent.end = used.end + (used.end > before.end ? slack : 0);
    size = window->extent.end - window->extent.start;
    window->shadow = (unsigned char *)kernlift_allocated(call, malloc(size));
    /* An atomic update of a byte touches the whole word around it. */
    if (kernlift_ok(call)) window->buffer = kernlift_device_allocate(call, (size + 3) / 4 * 4);
    if (kernlift_ok(call)) return window;
    kernlift_free_window(window);
    return NULL;
}

/* Makes one window cover an array, together with what it overlaps and what was reached through the same pointer. */
static inline void kernlift_cover_with_window(const kernlift_array *array) {
    kernlift_block *block = array->call->block;
    kernlift_interval used = kernlift_range_of(array), before = {0, 0};
    kernlift_window *window, *found = NULL, **link = &block->windows;
    const int device = array->call->device;
    int met = 0, count = 0;
    if (kernlift_window_of(array)) return;
    for (int earlier = -1; met > earlier;) {
        earlier = met, met = count = 0;
        for (window = block->windows; window; window = window->next) {
            if (window->device != device) continue;
            count++;
            if (window->base != array->base && !kernlift_meet(window->used, used)) continue;
            used = kernlift_hull(used, window->used);
            found = window, met++;
        }
    }
    if (found) before = found->used;
    if (met == 1 && found->extent.start <= used.start && used.end <= found->extent.end &&
        (array->host.segments->host - found->extent.start) % array->element_size == 0) {
        found->used = used;
        return;
    }
    if (!found && count >= KERNLIFT_MAX_WINDOWS && !kernlift_is_spread(array->call)) kernlift_close_windows(block);
    if (!(window = kernlift_new_window(array, used, before))) return;
    window->name = array->name;
    window->base = array->base;
    while ((found = *link) != NULL) {
        if (found->device == device && kernlift_meet(found->used, used)) {
            *link = found->next;
            kernlift_merge_window(array->call, window, found);
        } else {
            link = &found->next;
        }
    }
    *link = window;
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
    array->device.origin = array->first - (long long)((array->host.segments->host - window->extent.start) / array->element_size);
    return 1;
}

/* Sends an array's window what it lacks of the `needed` bytes. */
static inline void kernlift_upload_missing(const kernlift_array *array, const kernlift_intervals *needed) {
    kernlift_call *call = array->call;
    kernlift_window *window = array->device.window;
    kernlift_intervals gaps = kernlift_outside(needed, &window->valid);
    for (kernlift_window *other = call->block->windows; other; other = other->next)
        if (other->device != window->device && kernlift_meet(other->used, window->used)) kernlift_fetch_set(call->block, other, &gaps);
    for (int at = 0; at < gaps.count; at++)
        memcpy(window->shadow + (gaps.items[at].start - window->extent.start), (const void *)gaps.items[at].start,
               gaps.items[at].end - gaps.items[at].start);
    for (int at = 0; at < gaps.count && array->direction != KERNLIFT_OUT && kernlift_ok(call); at++) {
        const size_t offset = gaps.items[at].start - window->extent.start;
        const kernlift_strips strips = kernlift_take_strips(&gaps, at);
        if (strips.width == 0) continue;
        kernlift_trace(call, "copy %s to the device: %llu bytes", array->name, (unsigned long long)(strips.width * (size_t)strips.count));
        if (strips.count > 1)
            kernlift_device_write_strips(call, window->buffer, offset, window->shadow + offset, strips);
        else
            kernlift_device_write(call, window->buffer, offset, window->shadow + offset, strips.width);
    }
    if (array->direction != KERNLIFT_OUT && kernlift_ok(call)) kernlift_add_all(&window->valid, needed);
    kernlift_clear(&gaps);
}

/* Notes that a kernel may have written these bytes of an array in a window. Where another device
 * has done so in the same step, the changes of both meet on the host. */
static inline void kernlift_note_written(const kernlift_array *array, const kernlift_intervals *written) {
    kernlift_block *block = array->call->block;
    kernlift_window *window = array->device.window;
    kernlift_intervals contested;
    if (window->unit != kernlift_unit_of_change(array)) window->unit = window->dirty.count > 0 ? 1 : kernlift_unit_of_change(array);
    if (array->direction == KERNLIFT_OUT) kernlift_add_all(&window->valid, written);
    kernlift_add_all(&window->dirty, written);
    for (kernlift_window *other = block->windows; other; other = other->next) {
        if (other->device == window->device || !kernlift_meet(other->used, window->used)) continue;
        kernlift_fetch_set(block, other, written);
        kernlift_remove_all(&other->valid, written);
    }
    contested = kernlift_outside(written, &window->valid);
    kernlift_fetch_set(block, window, &contested);
    kernlift_clear(&contested);
    window->small_fetches = 0;
    kernlift_forget(&block->memos, kernlift_range_of(array));
}

#endif
