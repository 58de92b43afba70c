/* kernlift runtime: large blocks of memory that wait for the next call. A fresh one costs more than a copy into it, as
 * each of its pages has to be mapped. Only a size that has been asked for before is kept. */
#ifndef KERNLIFT_SPARES_H
#define KERNLIFT_SPARES_H

#include "../include/platform.h"
#include "driver.h"

#define KERNLIFT_SPARES 16
#define KERNLIFT_LEAST_SPARE ((size_t)1 << 20)

typedef struct {
    const void *owner; /* no other uses the item, or frees it */
    size_t size;
    void *item;
    int is_taken, is_repeated;
} kernlift_spare;

typedef struct {
    kernlift_spare all[KERNLIFT_SPARES];
    unsigned next; /* to give way */
    long is_used;  /* atomic */
} kernlift_spares;

/* The most bytes of each kind to keep: an eighth of the device's memory, up to 1 GiB, unless the user limits that. */
static inline double kernlift_spare_bytes(void) {
    const double share = kernlift_device_driver()->memory / 8;
    return kernlift_get_settings()->memory > 0 ? 0 : share < 1 << 30 ? share : 1 << 30;
}

/* Takes the place for a size, in which an item may be waiting. Gives NULL if that is not to be kept. Unless `evicted` is
 * left at NULL, the caller frees that item. */
static inline kernlift_spare *kernlift_take_spare(kernlift_spares *spares, const void *owner, size_t size, void **evicted) {
    const double most = size < KERNLIFT_LEAST_SPARE ? 0 : kernlift_spare_bytes();
    kernlift_spare *found = NULL, *spare;
    double kept = 0;
    if ((double)size > most) return NULL;
    kernlift_lock();
    for (spare = spares->all; spare < spares->all + KERNLIFT_SPARES; spare++) {
        if (spare->is_repeated) kept += (double)spare->size;
        if (spare->owner == owner && spare->size == size && !spare->is_taken && (!found || spare->item)) found = spare;
    }
    /* Each miss takes the next place's turn, so that sizes which no longer come make room. */
    for (int tries = 0; tries < KERNLIFT_SPARES && (!found || (!found->is_repeated && kept + (double)size > most)); tries++) {
        spare = &spares->all[spares->next++ % KERNLIFT_SPARES];
        if (spare->is_taken || (spare->item && spare->owner != owner) || (found && !spare->item)) continue;
        *evicted = spare->item;
        memset(spare, 0, sizeof *spare);
        if (!found) spare->owner = owner, spare->size = size;
        found = NULL;
        break;
    }
    if (found && !found->is_repeated && kept + (double)size > most) found = NULL;
    if (found) found->is_taken = found->is_repeated = 1;
    kernlift_unlock();
    return found;
}

/* Puts an item in the place that has been taken for it, or with NULL gives that up. */
static inline void kernlift_fill_spare(kernlift_spares *spares, kernlift_spare *spare, void *item) {
    kernlift_lock();
    KERNLIFT_STORE(spares->is_used, 1);
    spare->item = item;
    spare->is_taken = spare->is_repeated = item != NULL;
    kernlift_unlock();
}

/* Returns whether an item has a place, in which it then waits. */
static inline int kernlift_leave_spare(kernlift_spares *spares, const void *item) {
    int is_kept = 0;
    if (!KERNLIFT_LOAD(spares->is_used)) return 0;
    kernlift_lock();
    for (kernlift_spare *spare = spares->all; spare < spares->all + KERNLIFT_SPARES; spare++)
        if (spare->item == item) spare->is_taken = 0, is_kept = 1;
    kernlift_unlock();
    return is_kept;
}

#ifdef __cplusplus
extern "C" {
#endif
KERNLIFT_SHARED(kernlift_spares, kernlift_spare_staging_1);
#ifdef __cplusplus
}
#endif

/* Frees what kernlift_take_staging gave, or NULL. */
static inline void kernlift_free_staging(void *memory) {
    if (memory && !kernlift_leave_spare(&kernlift_spare_staging_1, memory)) free(memory);
}

#endif
