/* kernlift runtime: launches that a rare path may undo.
 *
 * The loop may stop at any iteration, and its rare path may look at any memory. So a range need not exist, and
 * every array has to come back as it was. */
#ifndef KERNLIFT_RARE_PATHS_H
#define KERNLIFT_RARE_PATHS_H

#include "threads.h"
#include "undo.h"

#define KERNLIFT_LONGEST_PAUSE 1023
#define KERNLIFT_SPARE_OFFSET 16

KERNLIFT_API int kernlift_has_rare_path(kernlift_call *call, kernlift_flag *flag, kernlift_history *history) {
    const long skips = KERNLIFT_LOAD(history->skips);
    memset(flag, 0, sizeof *flag);
    flag->array.call = call;
    flag->history = history;
    call->flag = flag;
    if (call->block && (skips > 0 || call->block->paused == history)) call->block->paused = skips > 0 ? history : NULL;
    if (skips <= 0) return kernlift_ok(call);
    KERNLIFT_STORE(history->skips, skips - 1);
    return kernlift_fail(call, "the loop keeps coming to a rare path");
}

/* Fails a call with a flag unless all that it would copy exists. */
static inline void kernlift_check_existence(kernlift_call *call) {
    for (kernlift_array *array = call->arrays; array && call->flag; array = array->next)
        if (array->direction != KERNLIFT_PARTIALS && !kernlift_is_watched(array)) kernlift_range_exists(array);
}

/* Gives the kernel the flag of its device, which is lowered once for all the launches of a call. */
static inline void kernlift_place_flag(kernlift_call *call) {
    static const int lowered = 0;
    kernlift_flag *flag = call->flag;
    size_t spare = KERNLIFT_SPARE_OFFSET;
    flag->array.device.buffer = flag->buffers[call->device];
    if (flag->array.device.buffer) return;
    for (const kernlift_array *array = call->arrays; array; array = array->next)
        if (array->element_size > spare) spare = array->element_size;
    kernlift_allocate(&flag->array, KERNLIFT_SPARE_OFFSET + (spare + 3) / 4 * 4);
    flag->buffers[call->device] = flag->array.device.buffer;
    if (kernlift_ok(call)) kernlift_device_write(call, flag->array.device.buffer, 0, &lowered, sizeof lowered);
}

static inline int kernlift_is_changed(const kernlift_array *array) {
    return kernlift_is_written(array) && !kernlift_is_watched(array) && array->direction != KERNLIFT_PARTIALS;
}

static inline int kernlift_is_one_piece(const kernlift_array *array) {
    return array->call->block && array->host.segment_count == 1 && !array->table && !kernlift_is_split(array->call);
}

/* Whether a kernel is about to write the program's own memory, all of which is known to be the array's. */
static inline int kernlift_may_stay_in_place(const kernlift_array *array) {
    return kernlift_is_changed(array) && array->device.in_place && !array->device.window && kernlift_is_one_piece(array) &&
           kernlift_has_all(&array->call->block->completed, kernlift_range_of(array));
}

/* Keeps the old values of such arrays in the block. Another thread's stores would be lost when they are put back. */
static inline void kernlift_save_in_block(kernlift_call *call) {
    kernlift_block *block = call->block;
    kernlift_backup *backup = call->flag->backups;
    const kernlift_array *array;
    size_t size = 0;
    for (array = call->arrays; array; array = array->next) size += kernlift_may_stay_in_place(array) ? array->host.size : 0;
    if (size == 0 || !kernlift_is_only_thread()) return;
    if (size > block->backup_size) {
        free(block->backup);
        block->backup = (unsigned char *)malloc(size);
        block->backup_size = block->backup ? size : 0;
    }
    for (array = call->arrays; array && block->backup; array = array->next, backup++) {
        if (!kernlift_may_stay_in_place(array)) continue;
        backup->range = kernlift_range_of(array);
        backup->copy = block->backup + (size -= array->host.size);
        memcpy(backup->copy, (const void *)backup->range.start, array->host.size);
    }
}

/* Stands between an upload and its launch. Returns whether the call is still good. */
static inline int kernlift_prepare_flag(kernlift_call *call) {
    kernlift_flag *flag = call->flag;
    int at = 0;
    if (!flag) return 1;
    if (!flag->backups) {
        flag->backups = (kernlift_backup *)kernlift_allocated(call, calloc((size_t)call->array_count + 1, sizeof *flag->backups));
        if (flag->backups) kernlift_save_in_block(call);
    }
    for (kernlift_array *array = call->arrays; array && kernlift_ok(call); array = array->next, at++) {
        if (!kernlift_is_changed(array)) continue;
        /* No backup is dense, so that any other array in the program's own memory is moved to a copy. */
        flag->backups[at].array = array;
        kernlift_back_up(&flag->backups[at]);
    }
    if (kernlift_ok(call)) kernlift_place_flag(call);
    return kernlift_ok(call);
}

/* Takes the launches so far back if a thread has raised the flag. Returns whether the call is still good. */
static inline int kernlift_read_flag(kernlift_call *call) {
    kernlift_flag *flag = call->flag;
    const int device = call->device;
    if (!flag || !kernlift_ok(call)) return kernlift_ok(call);
    kernlift_synchronise(call);
    for (call->device = 0; call->device < KERNLIFT_MAX_DEVICES && !flag->is_raised; call->device++)
        if (flag->buffers[call->device] && kernlift_ok(call))
            kernlift_device_read(call, flag->buffers[call->device], 0, &flag->is_raised, sizeof flag->is_raised);
    call->device = device;
    if (flag->is_raised && kernlift_ok(call)) kernlift_take_back(call, KERNLIFT_RARE_PATH);
    return kernlift_ok(call);
}

/* Each launch in vain doubles the pause after the next such, and each good one halves it. */
static inline void kernlift_learn(const kernlift_call *call) {
    kernlift_history *history = call->flag->history;
    const long pause = KERNLIFT_LOAD(history->pause);
    if (kernlift_ok(call)) KERNLIFT_STORE(history->pause, pause / 2);
    if (!call->flag->is_raised) return;
    KERNLIFT_STORE(history->skips, pause);
    KERNLIFT_STORE(history->pause, (long)kernlift_min(2 * pause + 1, KERNLIFT_LONGEST_PAUSE));
}

/* Leaves all memory as it was before the call, if the loop is to run. */
static inline void kernlift_end_flag(kernlift_call *call) {
    kernlift_flag *flag = call->flag;
    const int restores = !kernlift_ok(call) && (call->is_taken_back || kernlift_is_split(call));
    if (!flag) return;
    for (int at = 0; flag->backups && at < call->array_count; at++) {
        kernlift_backup *backup = &flag->backups[at];
        if (backup->array && restores) kernlift_restore(backup);
        if (backup->array && kernlift_ok(call) && kernlift_is_one_piece(backup->array) && kernlift_is_tracked(call->block, kernlift_range_of(backup->array)))
            kernlift_add_interval(&call->block->completed, kernlift_range_of(backup->array));
        backup->copy = NULL; /* it is the block's */
        kernlift_end_backup(backup);
    }
    free(flag->backups);
    if (restores) call->parts.has_stored = 0;
    for (int device = 0; device < KERNLIFT_MAX_DEVICES; device++) {
        if (flag->buffers[device] && call->block) kernlift_pool_buffer(call->block, flag->buffers[device], flag->array.device.allocated, device);
        if (flag->buffers[device] && !call->block) kernlift_device_free(flag->buffers[device]);
    }
    /* The block then hands over all its data, and not only the step's arrays. */
    if (!kernlift_ok(call)) call->measured = 0;
    kernlift_learn(call);
}

#endif
