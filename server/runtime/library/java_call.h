/* kernlift runtime: one call of a native method.
 *
 * It runs the launcher twice. The first attempt has no copies, and ends where the launcher finds the
 * work worth a start, so that a short loop pays for none. Host code that meets what Java would throw
 * at jumps out of the launcher. */
#ifndef KERNLIFT_JAVA_CALL_H
#define KERNLIFT_JAVA_CALL_H

#include "block_lifecycle.h"
#include "java_atomics.h"
#include "java_caller.h"
#include "table_launch.h"

/* With more arrays than this, a call copies them without asking first. */
#define KERNLIFT_JAVA_FEW_STUBS 32
/* The most bytes of one local array in host code. */
#define KERNLIFT_JAVA_MOST_STACK 32768

typedef struct {
    JNIEnv *env;
    const char *name;
    kernlift_java_origin *origin; /* NULL for a hand-written kernel */
    int stage;
    int is_lost;     /* a kernel may still be working on the copies */
    int is_verified; /* the loop is running, and the next call compares its results */
    jmp_buf escape;
    char reason[KERNLIFT_REASON_SIZE]; /* why it was taken */
    kernlift_call *call; /* what is open */
    kernlift_block *block;

    kernlift_java_copy *copies, **buckets; /* the latter by the JVM's hash code of the array */
    size_t bucket_count, array_count;
    kernlift_java_copy *empty; /* for the fields that have no array */
    kernlift_java_registry registry;

    /* These stand for the arrays in the first attempt, and for the few elements that it reads. */
    union {
        kernlift_java_copy head;
        unsigned char padding[KERNLIFT_JAVA_HEAD];
    } stubs[KERNLIFT_JAVA_FEW_STUBS];
    int stub_count;
    jvalue peeked[16];
    unsigned peek_count;
} kernlift_java_state;

static KERNLIFT_THREAD_LOCAL kernlift_java_state kernlift_java;

static inline void kernlift_java_trace(const char *reason) {
    snprintf(kernlift_java.reason, sizeof kernlift_java.reason, "%s", reason);
    const int trace = kernlift_get_settings()->trace;
    if (trace == KERNLIFT_TRACE_LINES) fprintf(stderr, "kernlift: %s: fallback: %s\n", kernlift_java.name, reason);
    if (trace == KERNLIFT_TRACE_SUMMARY) kernlift_count(KERNLIFT_LOOP_ROW, NULL, kernlift_java.name, KERNLIFT_FALLBACKS, 1, reason);
}

static inline void kernlift_java_recover(const char *reason) {
    kernlift_java_trace(reason);
    kernlift_java.is_lost = 1;
    longjmp(kernlift_java.escape, 1);
}

/* Gives up on the device. Does not return. */
static inline void kernlift_java_abandon(const char *subject, const char *what) {
    kernlift_call *call = kernlift_java.call;
    char reason[KERNLIFT_REASON_SIZE] = "";
    kernlift_append(reason, "%s %s", subject, what);
    if (call) {
        kernlift_fail(call, "%s", reason);
        kernlift_finish(call);
    }
    if (kernlift_java.block) kernlift_close(kernlift_java.block);
    if (!call || kernlift_java.block) kernlift_java_trace(reason);
    longjmp(kernlift_java.escape, 1);
}

KERNLIFT_API void kernlift_java_throw(void) { kernlift_java_abandon("the code", "would throw an exception"); }

KERNLIFT_API long long kernlift_java_quotient(long long a, long long b) {
    if (b == 0) kernlift_java_abandon("a divisor", "is zero");
    return b == 0 || b == -1 ? (long long)(0 - (unsigned long long)a) : a / b;
}

KERNLIFT_API long long kernlift_java_remainder(long long a, long long b) {
    if (b == 0) kernlift_java_abandon("a divisor", "is zero");
    return b == 0 || b == -1 ? 0 : a % b;
}

KERNLIFT_API size_t kernlift_java_room(long long count, size_t size) {
    if (count > (long long)(KERNLIFT_JAVA_MOST_STACK / size)) kernlift_java_abandon("a local array", "is too large for the host's stack");
    return count > 0 ? (size_t)count : 1;
}

static inline void *kernlift_java_allocated(void *memory) {
    if (!memory) kernlift_java_abandon("the host", "is out of memory");
    return memory;
}

KERNLIFT_API jint kernlift_java_length(jarray array, const char *name) {
    if (!array) kernlift_java_abandon(name, "is null, or has a row that is");
    return KERNLIFT_JNI(kernlift_java.env)->GetArrayLength(kernlift_java.env, array);
}

KERNLIFT_API jint kernlift_java_object_count(jobject objects, const char *name, int dimensions) {
    if (!objects || dimensions) return kernlift_java_length((jarray)objects, name);
    return kernlift_java_atomic_length(kernlift_java.env, objects);
}

/* What an array holds: the numbers of a kind, or else the objects of a type. */
typedef struct {
    int kind;
    const kernlift_java_member *type;
} kernlift_java_items;

static inline kernlift_java_items kernlift_java_numbers(int kind) {
    const kernlift_java_items items = {kind, NULL};
    return items;
}

static inline kernlift_java_items kernlift_java_instances(const kernlift_java_member *type) {
    const kernlift_java_items items = {type->kind, type};
    return items;
}

static inline int kernlift_java_is_atomic(const kernlift_java_member *type) { return type && type->flags & KERNLIFT_JAVA_IS_ATOMIC; }

static inline jint kernlift_java_item_count(jarray array, const char *name, kernlift_java_items items, int dimensions) {
    const int is_one = array && !dimensions && !(kernlift_java_is_atomic(items.type) && kernlift_java_is_atomic_array(items.type));
    return is_one ? 1 : kernlift_java_object_count(array, name, dimensions);
}

static inline void kernlift_java_describe(kernlift_java_copy *copy, jint length, kernlift_java_items items, int dimensions) {
    memset(copy, 0, sizeof *copy);
    copy->mark = kernlift_java_mark_of(kernlift_java_elements(copy));
    copy->type = items.type;
    copy->item_size = (unsigned)(items.type && dimensions <= 1 ? (size_t)items.type->offset : kernlift_java_size(items.kind, dimensions));
    copy->length = length;
    copy->kind = (unsigned char)items.kind;
    copy->dimensions = (unsigned char)dimensions;
}

static inline kernlift_java_copy *kernlift_java_new_copy(jint length, kernlift_java_items items, int dimensions) {
    const int has_structs = items.type && dimensions <= 1;
    const size_t size = has_structs ? (size_t)items.type->offset + 1 : kernlift_java_size(items.kind, dimensions);
    const size_t total = KERNLIFT_JAVA_HEAD + (size_t)length * size;
    kernlift_java_copy *copy = (kernlift_java_copy *)kernlift_java_allocated(
        (size_t)length > SIZE_MAX / 2 / size ? NULL : has_structs ? calloc(1, total) : malloc(total));
    kernlift_java_describe(copy, length, items, dimensions);
    copy->next = kernlift_java.copies;
    return kernlift_java.copies = copy;
}

/* Gives up if the registry has an objection. */
static inline void kernlift_java_heed(void) {
    if (!*kernlift_java.registry.objection) return;
    kernlift_java_trace(kernlift_java.registry.objection);
    longjmp(kernlift_java.escape, 1);
}

static inline void kernlift_java_file(kernlift_java_copy *copy) {
    kernlift_java_copy **bucket = &kernlift_java.buckets[copy->hash % kernlift_java.bucket_count];
    copy->next_alike = *bucket;
    *bucket = copy;
}

/* Keeps more buckets than arrays, so that finding one takes no longer among many. */
static inline void kernlift_java_grow_buckets(void) {
    const size_t count = 4 * kernlift_java.array_count + 61;
    void *buckets;
    if (kernlift_java.array_count < kernlift_java.bucket_count) return;
    buckets = kernlift_java_allocated(calloc(count, sizeof(void *)));
    free(kernlift_java.buckets);
    kernlift_java.buckets = (kernlift_java_copy **)buckets;
    kernlift_java.bucket_count = count;
    for (kernlift_java_copy *copy = kernlift_java.copies; copy; copy = copy->next)
        if (copy->object) kernlift_java_file(copy);
}

static inline void kernlift_java_keep_snapshot(kernlift_java_copy *copy);

/* The same for the arrays in a struct. */
static inline void kernlift_java_keep_fields(const kernlift_java_member *type, const unsigned char *item) {
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        if (row->type) kernlift_java_keep_fields(row->type, item + row->offset);
        if (row->flags & KERNLIFT_JAVA_IS_ARRAY) kernlift_java_keep_snapshot(kernlift_java_head(*(void *const *)(const void *)(item + row->offset)));
    }
}

static inline void kernlift_java_keep_snapshot(kernlift_java_copy *copy) {
    const size_t size = (size_t)copy->length * copy->item_size;
    if (copy->dimensions > 1) {
        for (jint at = 0; at < copy->length; at++)
            kernlift_java_keep_snapshot(kernlift_java_head(((void **)kernlift_java_elements(copy))[at]));
    } else if (!copy->snapshot && copy->object) {
        copy->snapshot = (unsigned char *)memcpy(kernlift_java_allocated(malloc(size + 1)), kernlift_java_elements(copy), size);
        for (jint at = 0; copy->kind == 'L' && at < copy->length; at++) kernlift_java_keep_fields(copy->type, copy->snapshot + (size_t)at * copy->item_size);
    }
}

/* Reads the items of a copy that is no table. */
static inline void kernlift_java_fill(kernlift_java_copy *copy, const char *name) {
    JNIEnv *env = kernlift_java.env;
    if (!copy->type) kernlift_java_read(env, copy->object, copy->kind, 0, copy->length, kernlift_java_elements(copy));
    if (kernlift_java_is_atomic(copy->type)) kernlift_java_read_atomics(&kernlift_java.registry, copy, name);
    for (jint at = 0; copy->kind == 'L' && at < copy->length && !*kernlift_java.registry.objection; at++) {
        const jobject object = kernlift_java_element(env, copy, at);
        if (!kernlift_java_gather(&kernlift_java.registry, copy->type, object, kernlift_java_elements(copy) + (size_t)at * copy->item_size, name))
            kernlift_java_mark_unusable(copy, at);
        KERNLIFT_JNI(env)->DeleteLocalRef(env, object);
    }
}

/* One array has one copy, however often it is passed or stands in a table. */
static inline kernlift_java_copy *kernlift_java_copy_of(jarray array, const char *name, kernlift_java_items items, int dimensions) {
    JNIEnv *env = kernlift_java.env;
    const jint length = kernlift_java_item_count(array, name, items, dimensions);
    const unsigned hash = kernlift_java_hash(&kernlift_java.registry, array);
    kernlift_java_copy *copy;
    kernlift_java_heed();
    kernlift_java_grow_buckets();
    for (copy = kernlift_java.buckets[hash % kernlift_java.bucket_count]; copy; copy = copy->next_alike) {
        if (copy->hash != hash || !KERNLIFT_JNI(env)->IsSameObject(env, copy->object, array)) continue;
        if (copy->type != items.type) kernlift_java_abandon(name, "is also used as another type");
        return copy;
    }
    copy = kernlift_java_new_copy(length, items, dimensions);
    copy->object = (jarray)kernlift_java_allocated(KERNLIFT_JNI(env)->NewGlobalRef(env, array));
    copy->hash = hash;
    kernlift_java_file(copy);
    kernlift_java.array_count++;
    if (dimensions <= 1) kernlift_java_fill(copy, name);
    kernlift_java_heed();
    if (!dimensions && copy->has_gaps) kernlift_java_abandon(name, "is of a subclass, or has a field that is null");
    for (jint at = 0; dimensions > 1 && at < length; at++) {
        const jarray row = kernlift_java_row(env, array, at);
        ((void **)kernlift_java_elements(copy))[at] = kernlift_java_elements(kernlift_java_copy_of(row, name, items, dimensions - 1));
        KERNLIFT_JNI(env)->DeleteLocalRef(env, row);
    }
    return copy;
}

static inline kernlift_java_copy *kernlift_java_field_copy(jarray array, const char *name, int kind) {
    if (array) return kernlift_java_copy_of(array, name, kernlift_java_numbers(kind), 1);
    return kernlift_java.empty ? kernlift_java.empty : (kernlift_java.empty = kernlift_java_new_copy(0, kernlift_java_numbers(kind), 1));
}

/* Ends the first attempt, so that the second begins. Does not return. */
static inline void kernlift_java_want(void) {
    kernlift_java.stage = KERNLIFT_JAVA_WANTED;
    longjmp(kernlift_java.escape, 1);
}

static inline void *kernlift_java_stub(jarray array, const char *name, kernlift_java_items items, int dimensions, int depth) {
    const jint length = kernlift_java_item_count(array, name, items, dimensions);
    kernlift_java_copy *stub;
    if (kernlift_java.stub_count == KERNLIFT_JAVA_FEW_STUBS) kernlift_java_want();
    stub = &kernlift_java.stubs[kernlift_java.stub_count++].head;
    kernlift_java_describe(stub, length, items, dimensions);
    stub->object = array;
    stub->depth = (unsigned char)depth;
    return kernlift_java_elements(stub);
}

static inline void *kernlift_java_pass(jarray array, const char *name, kernlift_java_items items, int dimensions, int direction) {
    kernlift_java_copy *copy;
    if (kernlift_java.stage == KERNLIFT_JAVA_ASKING) return kernlift_java_stub(array, name, items, dimensions, 0);
    if (kernlift_java_is_atomic(items.type) && !kernlift_java_is_shareable(items.type) &&
        !kernlift_java_is_alone(kernlift_java.env, kernlift_java_tool(kernlift_java.env)))
        kernlift_java_abandon(name, "is read or set, and another thread may be using it");
    copy = kernlift_java_copy_of(array, name, items, dimensions);
    if (direction == KERNLIFT_UPDATE) kernlift_java_keep_snapshot(copy);
    return kernlift_java_elements(copy);
}

KERNLIFT_API void *kernlift_java_array(jarray array, const char *name, int kind, int dimensions, int direction) {
    return kernlift_java_pass(array, name, kernlift_java_numbers(kind), dimensions, direction);
}

KERNLIFT_API void *kernlift_java_objects(jobject objects, const char *name, const kernlift_java_member *type, int dimensions, int direction) {
    return kernlift_java_pass((jarray)objects, name, kernlift_java_instances(type), dimensions, direction);
}

KERNLIFT_API void kernlift_java_outsider(jobject object, const char *name) {
    if (kernlift_java.stage == KERNLIFT_JAVA_ASKING || !object) return;
    kernlift_java_number(&kernlift_java.registry, object, KERNLIFT_JAVA_AS_OUTSIDER, name);
    kernlift_java_heed();
}

KERNLIFT_API const void *kernlift_java_record(jarray array, const char *name, int kind, size_t size) {
    const void *elements = kernlift_java_array(array, name, kind, 1, KERNLIFT_IN);
    if (kernlift_java_count(elements, size) < 1) kernlift_java_abandon(name, "is too short");
    return elements;
}

static inline void *kernlift_java_lengths_in(kernlift_java_copy *table, int depth) {
    unsigned char *lengths = kernlift_java_elements(kernlift_java_new_copy(table->length, kernlift_java_numbers('I'), depth));
    for (jint at = 0; at < table->length; at++) {
        kernlift_java_copy *row = kernlift_java_head(((void **)kernlift_java_elements(table))[at]);
        if (depth == 1)
            ((jint *)lengths)[at] = row->length;
        else
            ((void **)lengths)[at] = kernlift_java_lengths_in(row, depth - 1);
    }
    return lengths;
}

static inline void *kernlift_java_measure(jarray array, const char *name, kernlift_java_items items, int dimensions, int depth) {
    if (kernlift_java.stage == KERNLIFT_JAVA_ASKING) return kernlift_java_stub(array, name, items, dimensions, depth);
    return kernlift_java_lengths_in(kernlift_java_copy_of(array, name, items, dimensions), depth);
}

KERNLIFT_API void *kernlift_java_lengths(jarray array, const char *name, int kind, int dimensions, int depth) {
    return kernlift_java_measure(array, name, kernlift_java_numbers(kind), dimensions, depth);
}

KERNLIFT_API void *kernlift_java_object_lengths(jobject objects, const char *name, const kernlift_java_member *type, int dimensions, int depth) {
    return kernlift_java_measure((jarray)objects, name, kernlift_java_instances(type), dimensions, depth);
}

typedef struct {
    long long longest, total, rows;
} kernlift_java_widths;

static inline void kernlift_java_add_lengths(kernlift_java_widths *widths, const void *lengths) {
    const kernlift_java_copy *table = kernlift_java_head(lengths);
    for (jint at = 0; at < table->length; at++) {
        if (table->dimensions > 1) {
            kernlift_java_add_lengths(widths, ((void *const *)lengths)[at]);
            continue;
        }
        widths->longest = kernlift_max(widths->longest, ((const jint *)lengths)[at]);
        widths->total += ((const jint *)lengths)[at];
        widths->rows++;
    }
}

KERNLIFT_API long long kernlift_java_longest(kernlift_call *call, const void *lengths) {
    kernlift_java_widths widths = {0, 0, 0};
    if (lengths) kernlift_java_add_lengths(&widths, lengths);
    if ((double)widths.longest * (double)widths.rows > 256 * (double)widths.total + 1e7) kernlift_fail(call, "one row is far longer than the others");
    return widths.longest;
}

/* An element that the launcher counts its iterations with, before there are copies. */
static inline void *kernlift_java_peek(const kernlift_java_copy *stub, jint index) {
    JNIEnv *env = kernlift_java.env;
    jvalue *value = &kernlift_java.peeked[kernlift_java.peek_count++ % 16];
    if (stub->depth ? stub->depth > 1 : stub->dimensions > 1 || stub->type) kernlift_java_want();
    if (stub->depth) {
        const jarray row = kernlift_java_row(env, stub->object, index);
        value->i = kernlift_java_length(row, "an array");
        KERNLIFT_JNI(env)->DeleteLocalRef(env, row);
    } else {
        kernlift_java_read(env, stub->object, stub->kind, index, 1, value);
    }
    return value;
}

KERNLIFT_API void *kernlift_java_item(const void *elements, long long index, size_t size) {
    kernlift_java_copy *copy = kernlift_java_head(elements);
    if (elements && !kernlift_java_is_copy(elements)) return (void *)((uintptr_t)elements + (size_t)index * size);
    if (!elements || index < 0 || index >= copy->length) kernlift_java_abandon("an index", "is out of bounds");
    if (copy->has_gaps && kernlift_java_gaps(copy)[index]) kernlift_java_abandon("an index", "leads to null or to an object of a subclass");
    if (kernlift_java.stage == KERNLIFT_JAVA_ASKING) return kernlift_java_peek(copy, (jint)index);
    return (void *)((uintptr_t)elements + (size_t)index * size);
}

/* Ends the first attempt. To pay, the work has to outweigh copying the arrays from Java and back. */
static inline void kernlift_java_weigh(const kernlift_call *call) {
    double bytes = 0;
    const int is_open = !kernlift_is_auto(call) || call->work < 0 || kernlift_is_verifying();
    for (int at = 0; at < kernlift_java.stub_count && !is_open; at++) {
        const kernlift_java_copy *stub = &kernlift_java.stubs[at].head;
        if (!stub->dimensions)
            bytes += (double)stub->length * KERNLIFT_JAVA_OBJECT_COST;
        else if (!stub->depth)
            bytes += kernlift_java_bytes(kernlift_java.env, stub->object, stub->type ? 'L' : stub->kind, stub->dimensions);
    }
    if (!is_open && 4 * bytes > call->work)
        kernlift_java_abandon("copying", "would take longer than the loop" KERNLIFT_OVERRIDE);
    kernlift_progress_1.is_repeated = 1;
    kernlift_java_want();
}

KERNLIFT_API int kernlift_java_begun(kernlift_call *call, int goes_on) {
    if (goes_on && kernlift_java.stage == KERNLIFT_JAVA_ASKING && !call->objection) kernlift_java_weigh(call);
    kernlift_java.call = goes_on ? call : NULL;
    return goes_on;
}

KERNLIFT_API int kernlift_java_opened(kernlift_block *block, int goes_on) {
    if (goes_on && kernlift_java.stage == KERNLIFT_JAVA_ASKING) kernlift_java_weigh(&block->call);
    kernlift_java.block = goes_on ? block : NULL;
    return goes_on;
}

KERNLIFT_API void kernlift_declare_flag(kernlift_call *call, kernlift_java_flag *flag) {
    flag->before.head.mark = 0;
    flag->is_set = 0;
    kernlift_declare(call, &flag->array, "the flag for exceptions", &flag->is_set, sizeof flag->is_set, KERNLIFT_UPDATE, "i4");
    kernlift_cover(&flag->array, 0, 1);
}

KERNLIFT_API int kernlift_finish_unless(kernlift_call *call, const kernlift_java_flag *flag) {
    int is_done;
    if (kernlift_ok(call) && kernlift_download(call) && (flag->array.host.staged ? *(const int *)flag->array.host.staged : flag->is_set))
        kernlift_java.stage = KERNLIFT_JAVA_OVER;
    if (kernlift_java.stage == KERNLIFT_JAVA_OVER && call->verification) kernlift_fail(call, "the code would throw an exception");
    if (kernlift_java.stage == KERNLIFT_JAVA_OVER) call->trace = 0;
    /* The flag is no result, and is gone by the time that results are compared. */
    for (kernlift_array *array = call->arrays; array && call->verification; array = array->next) {
        if (array != &flag->array) continue;
        kernlift_free_staging(array->host.staged);
        array->host.staged = NULL;
    }
    kernlift_java.call = NULL;
    is_done = kernlift_finish(call);
    if (kernlift_java.stage == KERNLIFT_JAVA_OVER || flag->is_set) kernlift_java_throw();
    return is_done;
}

KERNLIFT_API int kernlift_java_finish(kernlift_call *call) {
    kernlift_java.call = NULL;
    return kernlift_finish(call);
}

KERNLIFT_API int kernlift_java_finish_checks(kernlift_call *call) {
    kernlift_java.call = NULL;
    return kernlift_finish_checks(call);
}

KERNLIFT_API int kernlift_java_run_table(kernlift_unit unit, const char *launcher, kernlift_block *block, const char *name,
                                         void *kernel, const kernlift_parameter *table, size_t rows, long long count,
                                         double work, int exactness) {
    kernlift_call call;
    if (!kernlift_java_begun(&call, kernlift_begin_call(unit, launcher, &call, block, name, count, work, exactness))) return 0;
    kernlift_launch_each(&call, kernel, table, rows, count);
    return kernlift_java_finish(&call);
}

KERNLIFT_API int kernlift_java_close(kernlift_block *block) {
    kernlift_java.block = NULL;
    return kernlift_close(block);
}

KERNLIFT_API jmp_buf *kernlift_java_escape(void) { return &kernlift_java.escape; }

static inline void kernlift_java_free(void) {
    while (kernlift_java.copies) {
        kernlift_java_copy *copy = kernlift_java.copies;
        kernlift_java.copies = copy->next;
        if (copy->object) KERNLIFT_JNI(kernlift_java.env)->DeleteGlobalRef(kernlift_java.env, copy->object);
        free(copy->snapshot);
        copy->mark = 0;
        if (!kernlift_java.is_lost) free(copy);
    }
    free(kernlift_java.buckets);
    kernlift_java_clear_registry(&kernlift_java.registry);
    kernlift_java.buckets = NULL;
    kernlift_java.empty = NULL;
    kernlift_java.bucket_count = kernlift_java.array_count = 0;
    kernlift_java.is_lost = 0;
}

#ifdef KERNLIFT_VERIFY
/* `kernlift verify` has a guard call again after its loop. That call compares the loop's results. */
static inline void kernlift_java_open_verification(void) {
    if (!kernlift_java.is_verified) {
        kernlift_hook(0);
        return;
    }
    kernlift_java.registry.is_closed = 1;
    if (!setjmp(kernlift_java.escape))
        for (kernlift_java_copy *copy = kernlift_java.copies; copy; copy = copy->next)
            if (copy->snapshot) kernlift_java_fill(copy, "an array");
    kernlift_java.stage = KERNLIFT_JAVA_OVER;
}

/* Returns whether the copies are kept for that second call. */
static inline int kernlift_java_close_verification(void) {
    const kernlift_verification *verification = kernlift_current_verification;
    kernlift_java.is_verified = verification && !kernlift_java.is_verified && kernlift_java.stage != KERNLIFT_JAVA_DONE;
    if (!kernlift_java.is_verified) return kernlift_hook(1);
    /* A variable that the guard cannot pass compares as equal. */
    for (size_t at = 0; at < verification->scalar_count; at++)
        memcpy((void *)verification->scalars[at].address, verification->scalars[at].value, verification->scalars[at].size);
    return 1;
}
#else
static inline void kernlift_java_open_verification(void) {}
static inline int kernlift_java_close_verification(void) { return 0; }
#endif

KERNLIFT_API void kernlift_java_enter(JNIEnv *env, jclass owner, const char *name, kernlift_java_origin *origin, int stage) {
    (void)owner;
    kernlift_java.env = kernlift_java.registry.env = env;
    kernlift_java.registry.hash = NULL;
    kernlift_java.name = name;
    kernlift_java.origin = origin;
    kernlift_java.stage = stage;
    kernlift_java.reason[0] = '\0';
    kernlift_java.stub_count = 0;
    kernlift_java_open_verification();
}

KERNLIFT_API int kernlift_java_next(void) {
    kernlift_java.call = NULL;
    kernlift_java.block = NULL;
    if (kernlift_java.stage == KERNLIFT_JAVA_WANTED && kernlift_java.origin && !kernlift_java_may_launch(kernlift_java.env, kernlift_java.origin))
        kernlift_java.stage = KERNLIFT_JAVA_OVER;
    if (kernlift_java.stage != KERNLIFT_JAVA_ENTERED && kernlift_java.stage != KERNLIFT_JAVA_WANTED) return 0;
    kernlift_java.stage++;
    return 1;
}

KERNLIFT_API void kernlift_java_launched(int is_done) { kernlift_java.stage = is_done ? KERNLIFT_JAVA_DONE : KERNLIFT_JAVA_OVER; }

KERNLIFT_API void kernlift_java_give_integer(jlongArray numbers, jint at, jlong value) {
    if (kernlift_java.stage == KERNLIFT_JAVA_DONE) kernlift_java_write(kernlift_java.env, numbers, 'J', at, 1, &value);
}

KERNLIFT_API void kernlift_java_give_real(jlongArray numbers, jint at, double value) {
    jlong bits;
    memcpy(&bits, &value, sizeof bits);
    kernlift_java_give_integer(numbers, at, bits);
}

KERNLIFT_API void kernlift_java_give_array(jobjectArray arrays, jint at, const void *elements) {
    JNIEnv *env = kernlift_java.env;
    if (kernlift_java.stage != KERNLIFT_JAVA_DONE) return;
    KERNLIFT_JNI(env)->SetObjectArrayElement(env, arrays, at, elements ? kernlift_java_head(elements)->object : NULL);
    KERNLIFT_JNI(env)->ExceptionCheck(env);
}

/* Stores a launch's results, or declines and stores none. */
static inline int kernlift_java_commit(void) {
    kernlift_java_registry *registry = &kernlift_java.registry;
    kernlift_java_maker maker = {registry, NULL, NULL, 0, 0};
    kernlift_java_copy *copy;
    for (copy = kernlift_java.copies; copy; copy = copy->next)
        if (copy->snapshot && copy->kind == 'L') kernlift_java_make_all(&maker, copy);
    kernlift_java_close_maker(&maker);
    if (*registry->objection) return kernlift_java_trace(registry->objection), 0;
    for (copy = kernlift_java.copies; copy; copy = copy->next) {
        if (copy->snapshot && !copy->type) kernlift_java_store(kernlift_java.env, copy);
        if (copy->snapshot && copy->kind == 'L') kernlift_java_store_objects(registry, copy);
    }
    /* Another thread may take a count to mean that the rest is there. */
    for (copy = kernlift_java.copies; copy && !KERNLIFT_JNI(kernlift_java.env)->ExceptionCheck(kernlift_java.env); copy = copy->next)
        if (copy->snapshot && kernlift_java_is_atomic(copy->type)) kernlift_java_store_atomics(registry, copy);
    return 1;
}

KERNLIFT_API jboolean kernlift_java_leave(void) {
    const int is_done = kernlift_java.stage == KERNLIFT_JAVA_DONE && kernlift_java_commit();
    kernlift_progress_1.is_repeated = 0;
    if (!kernlift_java_close_verification()) kernlift_java_free();
    return is_done ? JNI_TRUE : JNI_FALSE;
}

KERNLIFT_API void kernlift_java_leave_or_throw(const char *reason) {
    JNIEnv *env = kernlift_java.env;
    char message[2 * KERNLIFT_REASON_SIZE];
    jclass exception;
    if (kernlift_java_leave()) return;
    snprintf(message, sizeof message, "%s: %s", kernlift_java.name, *kernlift_java.reason ? kernlift_java.reason : reason);
    exception = KERNLIFT_JNI(env)->FindClass(env, "java/lang/IllegalStateException");
    if (exception) KERNLIFT_JNI(env)->ThrowNew(env, exception, message);
}

#endif
