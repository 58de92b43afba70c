/* kernlift runtime: a table from integers to integers, which is fast where keys lie close together.
 * It is a hash table of dense pages. A table of all zero bytes is empty. */
#ifndef KERNLIFT_SPARSE_H
#define KERNLIFT_SPARSE_H

#include "platform.h"

#define KERNLIFT_PAGE 256

typedef struct {
    uint64_t number;
    uint64_t *values; /* NULL in an unused bucket */
} kernlift_page;

typedef struct {
    kernlift_page *buckets;
    size_t capacity, used; /* the capacity is a power of two, and at least twice what is used */
} kernlift_sparse;

static inline kernlift_page *kernlift_sparse_bucket(kernlift_page *buckets, size_t capacity, uint64_t number) {
    size_t at = (size_t)(number * 0x9e3779b97f4a7c15u >> 32) & (capacity - 1);
    while (buckets[at].values && buckets[at].number != number) at = (at + 1) & (capacity - 1);
    return &buckets[at];
}

static inline int kernlift_sparse_grow(kernlift_sparse *table) {
    const size_t capacity = table->capacity ? 2 * table->capacity : 16;
    kernlift_page *buckets = (kernlift_page *)calloc(capacity, sizeof *buckets);
    if (!buckets) return 0;
    for (size_t at = 0; at < table->capacity; at++)
        if (table->buckets[at].values)
            *kernlift_sparse_bucket(buckets, capacity, table->buckets[at].number) = table->buckets[at];
    free(table->buckets);
    table->buckets = buckets;
    table->capacity = capacity;
    return 1;
}

/* The place of a key's value, which starts as 0. NULL if memory runs out. */
static inline uint64_t *kernlift_sparse_at(kernlift_sparse *table, uint64_t key) {
    kernlift_page *page;
    if (2 * table->used >= table->capacity && !kernlift_sparse_grow(table)) return NULL;
    page = kernlift_sparse_bucket(table->buckets, table->capacity, key / KERNLIFT_PAGE);
    if (!page->values) {
        page->values = (uint64_t *)calloc(KERNLIFT_PAGE, sizeof *page->values);
        if (!page->values) return NULL;
        page->number = key / KERNLIFT_PAGE;
        table->used++;
    }
    return &page->values[key % KERNLIFT_PAGE];
}

static inline void kernlift_sparse_free(kernlift_sparse *table) {
    for (size_t at = 0; at < table->capacity; at++) free(table->buckets[at].values);
    free(table->buckets);
}

#endif
