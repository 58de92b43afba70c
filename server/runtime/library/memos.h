/* kernlift runtime: what the inspections of a block's steps have found, so that a loop over time
 * does not follow the same indices again. A memo is dropped when anything that it rests on is written. */
#ifndef KERNLIFT_MEMOS_H
#define KERNLIFT_MEMOS_H

#include "arrays.h"

KERNLIFT_END_COLD

#define KERNLIFT_MAX_MEMOS 64
#define KERNLIFT_MEMO_ARRAYS 32

typedef struct kernlift_memo {
    struct kernlift_memo *next;
    unsigned char question[1024]; /* the step, and all that it was given */
    size_t size;
    kernlift_certain ranges[KERNLIFT_MEMO_ARRAYS];
    kernlift_intervals read;
    kernlift_intervals reached; /* what only has to exist: rows, and the ranges of a checked kernel */
} kernlift_memo;

/* Adds to a memo's question. One that has no room for it is marked by too large a size. */
static inline void kernlift_ask(kernlift_memo *memo, const void *value, size_t size) {
    if (memo->size + size <= sizeof memo->question) memcpy(memo->question + memo->size, value, size);
    memo->size += size;
}

static inline void kernlift_free_memo(kernlift_memo *memo) {
    if (!memo) return;
    kernlift_clear(&memo->read);
    kernlift_clear(&memo->reached);
    for (int at = 0; at < KERNLIFT_MEMO_ARRAYS; at++) free(memo->ranges[at].rows);
    free(memo);
}

static inline void kernlift_drop_memo(kernlift_memo **link) {
    kernlift_memo *memo = *link;
    *link = memo->next;
    kernlift_free_memo(memo);
}

static inline void kernlift_forget(kernlift_memo **link, kernlift_interval written) {
    while (*link) {
        if (kernlift_meets_any(&(*link)->read, written))
            kernlift_drop_memo(link);
        else
            link = &(*link)->next;
    }
}

/* Puts a memo first in a list, and drops the oldest if there are too many. */
static inline void kernlift_add_memo(kernlift_memo **link, kernlift_memo *memo) {
    memo->next = *link;
    *link = memo;
    for (int count = 0; *link && count < KERNLIFT_MAX_MEMOS; count++) link = &(*link)->next;
    if (*link) kernlift_drop_memo(link);
}

KERNLIFT_BEGIN_COLD

#endif
