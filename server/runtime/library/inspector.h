/* kernlift runtime: the start and the end of a guarded inspection. */
#ifndef KERNLIFT_INSPECTOR_H
#define KERNLIFT_INSPECTOR_H

#include "inspection_threads.h"
#include "overlaps.h"
#include "readable.h"

KERNLIFT_API void kernlift_begin_inspection(kernlift_call *call, kernlift_inspection *inspection) {
    memset(&inspection->pages, 0, sizeof inspection->pages);
    inspection->call = call;
    for (kernlift_array *rows = call->arrays; rows; rows = rows->next) {
        if (!rows->table || !kernlift_is_written(rows)) continue;
        for (size_t at = 0; at < rows->rows.count && kernlift_ok(call); at++)
            kernlift_occupy(rows, &rows->rows.items[at], rows->rows.items[at].first, rows->rows.items[at].end);
        rows->rows.is_mapped = 1;
    }
}

KERNLIFT_API void kernlift_end_inspection(kernlift_inspection *inspection) { kernlift_sparse_free(&inspection->pages); }

#endif
