/* kernlift runtime: moves arrays to the device, and results back. */
#ifndef KERNLIFT_TRANSFER_H
#define KERNLIFT_TRANSFER_H

#include "arenas.h"
#include "overlaps.h"
#include "policy.h"
#include "readable.h"
#include "unmeasured.h"

static inline int kernlift_is_only_on_device(const kernlift_array *array) {
    return !array->base && !array->table && (array->direction == KERNLIFT_PARTIALS || array->sharing == KERNLIFT_ALLOCATED);
}

/* Works out an array's size, and which host bytes belong to it. */
static inline void kernlift_measure(kernlift_array *array) {
    uintptr_t start;
    kernlift_cover_noted(array);
    if (array->checked && kernlift_is_written(array)) array->direction = KERNLIFT_UPDATE;
    if (array->table) {
        if (!array->host.segments) kernlift_pack_rows(array);
    } else if (kernlift_is_only_on_device(array)) {
        if (array->first != 0 || (unsigned long long)array->end > SIZE_MAX / 4 / array->element_size)
            kernlift_fail(array->call, "the device has no room for %s", array->name);
        array->host.size = (size_t)array->end * array->element_size;
    } else if (array->first < array->end || array->checked) {
        if (!kernlift_locate(array, array->base, array->first, array->end, &start, &array->host.size)) return;
        if (array->host.size == 0) return;
        free(array->host.segments);
        array->host.segments = (kernlift_segment *)kernlift_allocated(array->call, calloc(1, sizeof *array->host.segments));
        if (!array->host.segments) return;
        array->host.segments->host = start;
        array->host.segments->size = array->host.size;
        array->host.segment_count = 1;
    }
}

/* Where in the device buffer the copy lies that stands for the host's range. */
static inline size_t kernlift_last_copy(const kernlift_array *array) {
    return array->sharing ? 0 : (size_t)(array->copies - 1) * array->host.size;
}

/* Fills `image` with an array as the device gets it: packed, and with offsets for its row pointers. Passes on NULL. */
static inline unsigned char *kernlift_image_of(const kernlift_array *array, unsigned char *image) {
    if (!image) return NULL;
    if (array->host.image) return (unsigned char *)memcpy(image, array->host.image, array->host.size);
    for (size_t at = 0; at < array->host.segment_count; at++) {
        const kernlift_segment *segment = &array->host.segments[at];
        memcpy(image + segment->offset, (const void *)segment->host, segment->size);
    }
    kernlift_patch(array, image, 1);
    return image;
}

/* Copies an array's range to its buffer, by way of an image where one is needed. That of a plain array is made in
 * pieces, each while the one before travels. */
static inline void kernlift_send(kernlift_array *array) {
    kernlift_call *call = array->call;
    const size_t size = array->host.size, place = kernlift_last_copy(array), piece = (size_t)4 << 20;
    const unsigned char *host = (const unsigned char *)array->host.segments->host;
    const int is_plain = array->host.segment_count == 1 && !kernlift_has_rows(array);
    unsigned char *image = is_plain && array->direction != KERNLIFT_UPDATE ? NULL : kernlift_take_staging(call, size);
    size_t sent = 0;
    if (kernlift_ok(call)) kernlift_trace_copy(call, array->name, KERNLIFT_TO_DEVICE, size);
    if (!is_plain) kernlift_image_of(array, image);
    for (; is_plain && image && size - sent > piece && kernlift_ok(call); sent += piece)
        kernlift_device_start_write(call, array->device.buffer, place + sent, memcpy(image + sent, host + sent, piece), piece);
    if (is_plain && image) memcpy(image + sent, host + sent, size - sent);
    if (kernlift_ok(call)) kernlift_device_write(call, array->device.buffer, place + sent, (image ? image : host) + sent, size - sent);
    if (array->direction == KERNLIFT_UPDATE)
        array->host.snapshot = image;
    else
        kernlift_free_staging(image);
}

/* Lets all copies of an array start like the host's. */
static inline void kernlift_fill_copies(const kernlift_array *array) {
    const size_t end = (size_t)array->copies * array->host.size;
    for (size_t done = array->host.size; array->sharing && done < end && kernlift_ok(array->call); done *= 2)
        kernlift_device_copy(array->call, array->device.buffer, done, array->device.buffer, 0, end - done < done ? end - done : done);
    for (size_t start = kernlift_last_copy(array); start > 0 && kernlift_ok(array->call);) {
        const size_t size = end - start < start ? end - start : start;
        kernlift_device_copy(array->call, array->device.buffer, start - size, array->device.buffer, start, size);
        start -= size;
    }
}

/* Whether a kernel can work on an array where it lies for good, as far as no launch is in vain. */
static inline int kernlift_may_be_in_place(const kernlift_array *array) {
    return array->host.segment_count > 0 && !kernlift_has_rows(array) && array->copies == 1 && !kernlift_is_watched(array) &&
           !array->call->verification;
}

/* The same in any case, so that it needs no copy that may be dropped. */
static inline int kernlift_needs_no_copy(const kernlift_array *array) {
    return kernlift_may_be_in_place(array) && (array->is_put_back || !(array->call->may_roll_back && kernlift_is_written(array)));
}

/* Whether an atomic update, which touches the whole word around a byte, could reach past an array's range. */
static inline int kernlift_has_ragged_ends(const kernlift_array *array) {
    const char *const *source = array->call->source;
    if (!kernlift_is_written(array) || array->direction == KERNLIFT_OUT) return 0;
    /* Rows lie whole elements apart. */
    if ((array->host.segments->host | (array->table ? array->element_size : array->host.size)) % 4 == 0) return 0;
    return !source || kernlift_source_has(source, "atomic_cmpxchg");
}

/* Whether a kernel on a CPU device can work on an array in the program's own memory. Rows are reached from the first. */
static inline int kernlift_may_share(const kernlift_array *array) {
    const kernlift_call *call = array->call;
    if (!kernlift_shares_memory(call) || !kernlift_needs_no_copy(array) || kernlift_has_ragged_ends(array)) return 0;
    return !array->table || (kernlift_device_driver()->shares_addresses && !array->rows.are_staggered &&
                             !(kernlift_is_written(array) && (call->flag || array->is_backed_up)));
}

/* Whether a block can keep an array on the device. */
static inline int kernlift_may_stay(const kernlift_array *array) {
    const kernlift_block *block = array->call->block;
    if (!block || kernlift_is_split(array->call) || !kernlift_may_be_in_place(array) || (array->call->is_risky && kernlift_is_written(array))) return 0;
    if (array->table) return !kernlift_may_share(array);
    return !kernlift_shares_memory(array->call) && kernlift_is_tracked(block, kernlift_range_of(array));
}

/* Lets the kernel work on an array where it lies. Buffers over overlapping host memory are undefined, so an array
 * within another uses that one's buffer. Returns 0 if they overlap otherwise, and it needs a copy. */
static inline int kernlift_share(kernlift_array *array) {
    const kernlift_interval range = kernlift_range_of(array);
    for (const kernlift_array *other = array->call->arrays; other; other = other->next) {
        if (other->table || other->is_loose || other->roams || !other->device.in_place || other->device.is_borrowed || other->device.window || !kernlift_meet(kernlift_range_of(other), range)) continue;
        const kernlift_interval outer = kernlift_range_of(other);
        if (kernlift_is_split(array->call) || range.start < outer.start || range.end > outer.end) return 0;
        /* A hand-written kernel counts from its buffer's start. */
        if (array->call->is_forced ? range.start != outer.start : (range.start - outer.start) % array->element_size != 0) return 0;
        array->device.buffer = other->device.buffer;
        array->device.origin = array->first - (long long)((range.start - outer.start) / array->element_size);
        return array->device.in_place = array->device.is_borrowed = 1;
    }
    array->device.buffer = kernlift_device_share(array->call, (void *)range.start, array->host.size, kernlift_is_written(array));
    return array->device.in_place = 1;
}

/* Lets the kernel work on rows where they lie. Their buffer only says where the offsets count from. */
static inline void kernlift_share_rows(kernlift_array *rows) {
    const kernlift_segment *first = rows->host.segments;
    if (rows->call->block) kernlift_keep_on_host(rows);
    for (size_t at = 0; at < rows->rows.count && !rows->rows.are_recalled; at++) {
        kernlift_row *row = &rows->rows.items[at];
        row->offset = (intptr_t)((long long)((row->start - first->host) / rows->element_size) - row->first);
    }
    rows->device.buffer = kernlift_device_share(rows->call, (void *)first->host, first->size, kernlift_is_written(rows));
    rows->device.in_place = 1;
}

/* Gives a table that is only read the buffer in which the block has the same offsets, if need be a new one. */
static inline void kernlift_place_table(kernlift_array *table) {
    kernlift_block *block = table->call->block;
    unsigned char *image = kernlift_image_of(table, (unsigned char *)kernlift_allocated(table->call, malloc(table->host.size)));
    kernlift_row_table **oldest;
    table->device.is_borrowed = 1;
    if (kernlift_ok(table->call)) table->device.buffer = kernlift_find_table(&block->tables, image, table->host.size);
    if (kernlift_ok(table->call) && !table->device.buffer) {
        kernlift_allocate(table, table->host.size);
        if (kernlift_ok(table->call)) kernlift_send(table);
        if (kernlift_ok(table->call) && kernlift_add_table(&block->tables, image, table->host.size, table->device.buffer))
            image = NULL;
        else
            table->device.is_borrowed = 0;
    }
    free(image);
    if ((oldest = kernlift_surplus_table(&block->tables, table->call->array_count)) != NULL) {
        const size_t size = (*oldest)->size;
        kernlift_pool_buffer(block, kernlift_drop_table(oldest), size, 0);
    }
}

static inline int kernlift_place_in_window(kernlift_array *array) {
    kernlift_intervals whole;
    if (!kernlift_may_stay(array) || !kernlift_attach(array)) return 0;
    whole = kernlift_memory_of(array);
    kernlift_upload_missing(array, &whole);
    kernlift_clear(&whole);
    return 1;
}

/* Gives an array its device buffer and contents. */
static inline void kernlift_place(kernlift_array *array) {
    kernlift_call *call = array->call;
    const int has_contents = array->direction != KERNLIFT_OUT && array->host.segment_count > 0;
    size_t used, size;
    if (!array->base && !array->table && !kernlift_is_only_on_device(array)) return;
    array->device.origin = array->first;
    if (kernlift_place_in_window(array)) return;
    if (call->block) kernlift_keep_on_host(array);
    kernlift_roam_in_round(array);
    if (array->is_loose || array->roams) {
        kernlift_share_loose(array);
        return;
    }
    array->is_put_back = call->may_roll_back && kernlift_is_overwritten(array) && kernlift_shares_memory(call) && !kernlift_is_split(call);
    if (kernlift_may_share(array) && !array->table && kernlift_share(array)) {
        if (array->is_put_back) kernlift_keep_before_on_host(array);
        return;
    }
    if (call->block) kernlift_hand_over_array(array);
    if (call->block && call->device == 0 && kernlift_has_rows(array) && has_contents && array->direction == KERNLIFT_IN && !array->checked) {
        kernlift_place_table(array);
        return;
    }
    if (array->host.size > 0 && (unsigned long long)array->copies > SIZE_MAX / 2 / array->host.size) {
        kernlift_fail(call, "%lld copies of %s are too large", array->copies, array->name);
        return;
    }
    /* An earlier launch may have left just the total. */
    if (array->has_total) kernlift_measure(array);
    used = (size_t)array->copies * array->host.size;
    size = used > 0 ? used : array->element_size;
    /* An atomic update of a byte touches the whole word around it. */
    kernlift_allocate(array, (size + 3) / 4 * 4);
    if (kernlift_ok(call) && has_contents) (array->narrower.buffer ? kernlift_send_flanks : kernlift_send)(array);
    if (has_contents && array->fills_copies) kernlift_fill_copies(array);
}

/* Frees an array's device memory, and with it the kernel's results. */
static inline void kernlift_evict(kernlift_array *array) {
    if (array->device.buffer && !array->device.window && !array->device.is_borrowed) kernlift_deallocate(array);
    if (array->device.misses) kernlift_return_buffer(array->call, array->device.misses, kernlift_size_of_misses(array));
    kernlift_free_staging(array->host.snapshot);
    array->device.buffer = array->device.misses = NULL;
    array->host.snapshot = NULL;
    array->device.in_place = array->device.is_borrowed = 0;
}

/* Adds an array's memory to a set. Returns whether the block hears of all that happens to it. */
static inline int kernlift_add_tracked(kernlift_intervals *set, const kernlift_array *array) {
    kernlift_intervals memory = kernlift_memory_of(array), others = kernlift_rows_that_are(array, 0);
    const int is_tracked = array->table ? others.count == 0 : kernlift_is_tracked(array->call->block, kernlift_range_of(array));
    kernlift_add_all(set, &memory);
    kernlift_clear(&memory);
    kernlift_clear(&others);
    return is_tracked;
}

/* Keeps what a step's inspection has found, if the block will hear of any change to what it read. */
static inline void kernlift_keep_memo(kernlift_call *call) {
    kernlift_memo *memo = call->memo;
    int at = 0, is_kept = 1;
    if (!memo || memo->size > sizeof memo->question || call->array_count > KERNLIFT_MEMO_ARRAYS) return;
    for (const kernlift_array *array = call->arrays; array && is_kept; array = array->next, at++) {
        kernlift_certain *found = &memo->ranges[at];
        if (!array->table) found->first = array->first, found->end = array->end;
        if (array->host.segment_count == 0) continue;
        if (array->inspected.is_read) is_kept = kernlift_add_tracked(&memo->read, array);
        if (!array->table) continue;
        kernlift_add_tracked(&memo->reached, array);
        if (!(found->rows = (kernlift_row *)malloc(array->rows.count * sizeof *found->rows))) is_kept = 0;
        if (found->rows) memcpy(found->rows, array->rows.items, (found->row_count = array->rows.count) * sizeof *found->rows);
    }
    call->memo = NULL;
    if (is_kept)
        kernlift_add_memo(&call->block->memos, memo);
    else
        kernlift_free_memo(memo);
}

/* Finds the bytes of each range, and fails the call if any that are written overlap others. */
static inline int kernlift_check_ranges(kernlift_call *call) {
    int is_open = 0;
    for (kernlift_array *array = call->arrays; array && kernlift_ok(call); array = array->next) {
        kernlift_measure(array);
        is_open |= array->checked || array->roams;
        /* A quick inspection does not ask for each value, as a wrong one does no harm until here. */
        if (array->inspected.is_unasked && array->host.segment_count > 0 && kernlift_is_behind(call->block, kernlift_range_of(array)))
            kernlift_fail(call, "%s has been written on the device as another type", array->name);
    }
    if (kernlift_ok(call) && !call->are_apart) kernlift_check_overlap(call);
    call->may_roll_back |= is_open;
    call->measured = kernlift_ok(call) && !is_open;
    if (call->measured) kernlift_keep_memo(call);
    return kernlift_ok(call);
}

static inline int kernlift_has_results(const kernlift_array *array) {
    return kernlift_is_written(array) && array->device.buffer && array->host.size > 0 && !array->device.in_place;
}

/* Sends the device the arrays that it does not hold yet. Returns whether the kernel can be launched. */
static inline int kernlift_place_all(kernlift_call *call) {
    kernlift_array *array;
    for (array = call->arrays; array && kernlift_ok(call); array = array->next)
        if (!array->device.buffer && kernlift_may_stay(array)) kernlift_cover_with_window(array);
    call->defers = !call->verification && !call->may_roll_back && !kernlift_is_split(call) && !kernlift_device_driver()->is_timed &&
                   (call->launches > 1 || call->queues || (call->block && !kernlift_shares_memory(call)));
    /* A table needs the offsets of its rows. */
    for (array = call->arrays; array && kernlift_ok(call); array = array->next)
        if (!array->device.buffer && array->table && !kernlift_place_in_window(array) && kernlift_may_share(array)) kernlift_share_rows(array);
    for (array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!array->device.buffer && !kernlift_is_watched(array)) kernlift_place(array);
        if (!array->roams) array->device.first = array->first, array->device.end = array->end;
        if (kernlift_ok(call) && (array->checked || (array->has_checks && call->roams)) && array->device.buffer && !array->device.misses) kernlift_prepare_checks(array);
        if (kernlift_has_results(array) && (call->launches == 1 || array->is_by_row)) call->defers = 0;
    }
    for (array = call->arrays; array && kernlift_ok(call) && call->may_roll_back; array = array->next)
        if (array->device.window && kernlift_is_written(array)) kernlift_keep_before(array);
    if (kernlift_ok(call) && !call->defers && !call->queues) kernlift_synchronise(call);
    return kernlift_ok(call);
}

/* Widens a checked array's range to the elements that the kernel missed. Returns whether it did. */
static inline int kernlift_cover_misses(kernlift_array *array) {
    int missed[2] = {INT_MAX, INT_MIN};
    kernlift_device_read(array->call, array->device.misses, 0, missed, sizeof missed);
    if (!kernlift_ok(array->call) || missed[0] > missed[1]) return 0;
    if (array->roams) {
        kernlift_trace(array->call, "undo the launch, as %s has left its room", array->name);
        array->call->lets_roam = 0;
        return 1;
    }
    if (missed[0] <= INT_MIN + 1 || missed[1] >= INT_MAX - 1)
        return kernlift_fail(array->call, "an index into %s is too far from its known range", array->name);
    if (!kernlift_is_only_on_device(array)) kernlift_keep_narrower(array);
    kernlift_cover(array, array->first + missed[0], array->first + missed[1] + 1);
    kernlift_trace(array->call, "widen %s to [%lld, %lld)", array->name, array->first, array->end);
    kernlift_end_before(array, 1);
    kernlift_evict(array);
    return 1;
}

/* Takes back a launch in which an array has roamed too far, so that the next ones find the ranges. */
static inline void kernlift_end_roaming(kernlift_call *call) {
    kernlift_trace(call, "undo the launch, as an open range meets one that is written");
    for (kernlift_array *array = call->arrays; array; array = array->next) {
        kernlift_end_before(array, 1);
        kernlift_evict(array);
        if (array->is_loose) array->first = array->certain.first, array->end = array->certain.end, array->host.segment_count = 0;
        array->checked = array->has_checks;
        array->is_loose = array->roams = array->is_put_back = 0;
    }
    call->roams = call->launched = call->enqueued = 0;
}

KERNLIFT_API int kernlift_widen(kernlift_call *call) {
    kernlift_array *array;
    int widened = 0, may_mislead = 0;
    if (call->roams) {
        if (!kernlift_has_strayed(call)) return 0;
        kernlift_end_roaming(call);
        return 1;
    }
    for (array = call->arrays; array; array = array->next) may_mislead |= array->checked && kernlift_is_written(array);
    for (array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!array->device.misses || !kernlift_cover_misses(array)) continue;
        widened = 1;
        /* Until all stores are found, one may overlap a value that a thread has followed. */
        if (may_mislead && !kernlift_is_only_on_device(array)) kernlift_range_exists(array);
    }
    if (!widened || !kernlift_ok(call)) return 0;
    if (++call->rounds == KERNLIFT_MAX_ROUNDS)
        return kernlift_fail(call, "the ranges still grow after %d launches", KERNLIFT_MAX_ROUNDS);
    /* A window may move when another array in it grows, and so may a buffer that two arrays share. */
    for (array = call->arrays; array; array = array->next) {
        kernlift_end_before(array, 1);
        if (kernlift_is_written(array) || array->sharing || array->device.window || array->device.in_place) kernlift_evict(array);
        array->device.window = NULL;
        array->roams = 0;
    }
    call->launched = call->enqueued = 0;
    return 1;
}

static inline void kernlift_receive(const kernlift_array *array, void *target) {
    if (array->sharing == KERNLIFT_OVERLAID) {
        kernlift_receive_overlaid(array, (unsigned char *)target);
        return;
    }
    kernlift_trace_copy(array->call, array->name, KERNLIFT_TO_HOST, array->host.size);
    kernlift_device_read(array->call, array->device.buffer, kernlift_last_copy(array), target, array->host.size);
}

KERNLIFT_API int kernlift_download(kernlift_call *call) {
    if (!call->launched) return kernlift_fail(call, "no kernel was launched");
    if (call->downloaded) return kernlift_ok(call);
    if (call->launches > 1) kernlift_synchronise(call);
    call->downloaded = 1;
    for (kernlift_array *array = call->arrays; array && kernlift_ok(call); array = array->next) {
        if (!kernlift_has_results(array) || (array->direction == KERNLIFT_OUT && !call->verification)) continue;
        if (array->has_total && !kernlift_is_split(call)) array->end = (long long)(array->host.size / array->element_size);
        array->host.staged = kernlift_take_staging(call, array->host.size);
        if (array->host.staged) kernlift_receive(array, array->host.staged);
        if (kernlift_ok(call) && array->host.snapshot) {
            kernlift_patch(array, array->host.staged, 0);
            kernlift_patch(array, array->host.snapshot, 0);
        }
    }
    return kernlift_ok(call);
}

/* Writes downloaded results to the user's array. Other threads may own what the kernel left alone. */
static inline void kernlift_store(const kernlift_array *array) {
    for (size_t at = 0; at < array->host.segment_count; at++) {
        const kernlift_segment *segment = &array->host.segments[at];
        const unsigned char *after = array->host.staged + segment->offset;
        unsigned char *host = (unsigned char *)segment->host;
        if (array->host.snapshot)
            kernlift_store_changes(host, array->host.snapshot + segment->offset, after, segment->size, kernlift_unit_of_change(array));
        else
            memcpy(host, after, segment->size);
    }
}

/* Hands the results to the user's program. Pure outputs come straight from the device: if that
 * fails midway, the loop overwrites them without reading them. What follows cannot fail. */
static inline void kernlift_commit(kernlift_call *call) {
    const kernlift_array *array;
    for (array = call->arrays; array && kernlift_ok(call); array = array->next)
        if (kernlift_has_results(array) && !array->host.staged) kernlift_receive(array, (void *)array->host.segments->host);
    if (!kernlift_ok(call)) return;
    for (array = call->arrays; array; array = array->next)
        if (array->host.staged) kernlift_store(array);
    for (size_t at = 0; at < call->scalar_count; at++)
        memcpy((void *)call->scalars[at].address, call->scalars[at].value, call->scalars[at].size);
}

#endif
