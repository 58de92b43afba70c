/* kernlift runtime: the tables of offsets that a block keeps on its first device. They are known by their
 * contents, so that swapping or changing the host's pointers needs no notice. */
#ifndef KERNLIFT_ROW_TABLES_H
#define KERNLIFT_ROW_TABLES_H

#include "../include/call.h"

/* A block keeps the first number of tables, and up to the second while they have no more than these bytes. */
#define KERNLIFT_FEW_ROW_TABLES 64
#define KERNLIFT_MAX_ROW_TABLES 512
#define KERNLIFT_ROW_TABLE_BYTES ((size_t)32 << 20)

/* One of a list that begins with the most recently used. */
typedef struct kernlift_row_table {
    struct kernlift_row_table *next;
    unsigned char *image;
    size_t size;
    void *buffer;
} kernlift_row_table;

/* The buffer that holds an image, or NULL. */
static inline void *kernlift_find_table(kernlift_row_table **list, const unsigned char *image, size_t size) {
    for (kernlift_row_table **link = list; *link; link = &(*link)->next) {
        kernlift_row_table *table = *link;
        if (table->size != size || memcmp(table->image, image, size) != 0) continue;
        *link = table->next;
        table->next = *list;
        *list = table;
        return table->buffer;
    }
    return NULL;
}

/* Returns whether the list has taken over the image and its buffer. */
static inline int kernlift_add_table(kernlift_row_table **list, unsigned char *image, size_t size, void *buffer) {
    kernlift_row_table *table = (kernlift_row_table *)malloc(sizeof *table);
    if (!table) return 0;
    table->next = *list;
    table->image = image;
    table->size = size;
    table->buffer = buffer;
    *list = table;
    return 1;
}

/* The link to a table beyond those that are worth keeping, of which the first few are `in_use`. NULL if there is none. */
static inline kernlift_row_table **kernlift_surplus_table(kernlift_row_table **link, int in_use) {
    size_t bytes = 0;
    for (int count = 0; *link; count++, link = &(*link)->next) {
        const int is_beyond = (bytes += (*link)->size) > KERNLIFT_ROW_TABLE_BYTES || count >= KERNLIFT_MAX_ROW_TABLES;
        if (is_beyond && count >= kernlift_max(KERNLIFT_FEW_ROW_TABLES, in_use)) return link;
    }
    return NULL;
}

/* Takes a table out of its list, and returns its buffer. */
static inline void *kernlift_drop_table(kernlift_row_table **link) {
    kernlift_row_table *table = *link;
    void *buffer = table->buffer;
    *link = table->next;
    free(table->image);
    free(table);
    return buffer;
}

#endif
