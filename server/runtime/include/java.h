/* kernlift runtime: what the native method of a generated class calls. */
#ifndef KERNLIFT_JAVA_H
#define KERNLIFT_JAVA_H

#include "java_origin.h"
#include "table.h"

enum { KERNLIFT_JAVA_ENTERED, KERNLIFT_JAVA_ASKING, KERNLIFT_JAVA_WANTED, KERNLIFT_JAVA_RUNNING, KERNLIFT_JAVA_OVER, KERNLIFT_JAVA_DONE };

/* A row of the table by which objects become structs. The first is for the class, and the last has no kind. */
typedef struct kernlift_java_member {
    const char *owner, *name; /* a class by its simple name, and its field */
    int kind;                 /* the JVM's letter */
    int offset;               /* in the struct; for the class, the struct's size */
    int flags;
    const struct kernlift_java_member *type; /* of an object in a field */
} kernlift_java_member;

enum {
    KERNLIFT_JAVA_IN_PLACE = 1, /* the kernel may set fields of such objects, and never replaces one */
    KERNLIFT_JAVA_CHANGED = 2,  /* the loop sets a field that the struct has */
    KERNLIFT_JAVA_NULLABLE = 4, /* the kernel tests for null itself */
    KERNLIFT_JAVA_EXACT = 8,    /* the kernel has methods that a subclass may override */
    KERNLIFT_JAVA_REPEATED = 16, /* the kernel may store a new object twice */
    KERNLIFT_JAVA_ADDED_TO = 32, /* the kernel only adds to atomic numbers */
    KERNLIFT_JAVA_IS_ATOMIC = 64, KERNLIFT_JAVA_IS_ARRAY = 128, KERNLIFT_JAVA_IS_LENGTH = '#', KERNLIFT_JAVA_IS_IDENTITY = '='
};

#define KERNLIFT_JAVA_CLASS(name, size, flags) {name, NULL, 'L', size, flags, NULL}
#define KERNLIFT_JAVA_FIELD(owner, name, kind, offset) {owner, name, kind, offset, 0, NULL}
#define KERNLIFT_JAVA_OBJECT_FIELD(owner, name, type, offset) {owner, name, 'L', offset, 0, type}
#define KERNLIFT_JAVA_ARRAY_FIELD(owner, name, kind, offset) {owner, name, kind, offset, KERNLIFT_JAVA_IS_ARRAY, NULL}
#define KERNLIFT_JAVA_LENGTH(offset) {NULL, NULL, KERNLIFT_JAVA_IS_LENGTH, offset, 0, NULL}
#define KERNLIFT_JAVA_IDENTITY(offset) {NULL, NULL, KERNLIFT_JAVA_IS_IDENTITY, offset, 0, NULL}
#define KERNLIFT_JAVA_END {NULL, NULL, 0, 0, 0, NULL}
/* The only row for a class of java.util.concurrent.atomic. */
#define KERNLIFT_JAVA_ATOMIC(name, kind, size, flags) {name, NULL, kind, size, KERNLIFT_JAVA_IS_ATOMIC | (flags), NULL}

/* What precedes the elements of a copy. Those of a table are pointers to the elements of others. */
typedef struct kernlift_java_copy {
    struct kernlift_java_copy *next, *next_alike;
    jarray object;
    unsigned char *snapshot; /* of one that may be written */
    const kernlift_java_member *type; /* of its objects, unless it is an array of numbers */
    uintptr_t mark;                   /* tells it from whatever precedes a struct or a local array */
    unsigned hash, item_size;
    jint length;
    unsigned char kind;       /* the JVM's letter for its numbers */
    unsigned char dimensions; /* 1 unless it is a table, or 0 for one object */
    unsigned char depth;      /* of the lengths that it stands for, before there are copies; else 0 */
    unsigned char has_gaps;   /* a byte for each item follows the items, and is set where a kernel may not use it */
} kernlift_java_copy;

#define KERNLIFT_JAVA_HEAD 64

KERNLIFT_API void kernlift_java_enter(JNIEnv *env, jclass owner, const char *name, kernlift_java_origin *origin,
                                      int stage) KERNLIFT_SYMBOL(java_enter);

/* Whether there is another attempt to make. */
KERNLIFT_API int kernlift_java_next(void) KERNLIFT_SYMBOL(java_next);

/* Where host code jumps to when it gives up. */
KERNLIFT_API jmp_buf *kernlift_java_escape(void) KERNLIFT_SYMBOL(java_escape);

#define KERNLIFT_JAVA_FROM(stage, env, owner, name, origin) \
    for (kernlift_java_enter(env, owner, name, origin, stage); kernlift_java_next();) if (!setjmp(*kernlift_java_escape()))
#define KERNLIFT_JAVA_ATTEMPT(env, owner, origin) KERNLIFT_JAVA_FROM(KERNLIFT_JAVA_ENTERED, env, owner, (origin)->name, origin)
/* For a hand-written kernel, which has no loop to leave the work to. */
#define KERNLIFT_JAVA_INSIST(...) KERNLIFT_JAVA_FROM(KERNLIFT_JAVA_WANTED, __VA_ARGS__, NULL)

KERNLIFT_API jint kernlift_java_length(jarray array, const char *name) KERNLIFT_SYMBOL(java_length);

/* The elements of an array for the launcher, which with KERNLIFT_UPDATE may change them. */
KERNLIFT_API void *kernlift_java_array(jarray array, const char *name, int kind, int dimensions, int direction)
    KERNLIFT_SYMBOL(java_array);

/* The same for an array of objects, or with no dimensions for one object. */
KERNLIFT_API void *kernlift_java_objects(jobject objects, const char *name, const kernlift_java_member *type, int dimensions,
                                         int direction) KERNLIFT_SYMBOL(java_objects);

/* kernlift_java_lengths for an array of objects. */
KERNLIFT_API void *kernlift_java_object_lengths(jobject objects, const char *name, const kernlift_java_member *type,
                                                int dimensions, int depth) KERNLIFT_SYMBOL(java_object_lengths);

/* The length of an array of objects, or with no dimensions that of an atomic array. */
KERNLIFT_API jint kernlift_java_object_count(jobject objects, const char *name, int dimensions) KERNLIFT_SYMBOL(java_object_count);

/* Declines if a struct that may change stands for this object, whose fields the guard has read itself. */
KERNLIFT_API void kernlift_java_outsider(jobject object, const char *name) KERNLIFT_SYMBOL(java_outsider);

/* A struct or a vector of `size` bytes, which a hand-written kernel takes by value. */
KERNLIFT_API const void *kernlift_java_record(jarray array, const char *name, int kind, size_t size)
    KERNLIFT_SYMBOL(java_record);

/* The lengths of the rows that `depth` subscripts lead to, in an array of that many dimensions. */
KERNLIFT_API void *kernlift_java_lengths(jarray array, const char *name, int kind, int dimensions, int depth)
    KERNLIFT_SYMBOL(java_lengths);

/* The greatest of such lengths. Fails the call if so many threads for each row would nearly all be idle. */
KERNLIFT_API long long kernlift_java_longest(kernlift_call *call, const void *lengths) KERNLIFT_SYMBOL(java_longest);

KERNLIFT_API void *kernlift_java_item(const void *elements, long long index, size_t size) KERNLIFT_SYMBOL(java_item);

/* `array[index]` in host code. */
#define KERNLIFT_ITEM(array, index) (*(__typeof__(&*(array)))kernlift_java_item(array, index, sizeof *(array)))

/* The length for a local array in host code. Gives up if a thread of the JVM may not have that much stack. */
KERNLIFT_API size_t kernlift_java_room(long long count, size_t size) KERNLIFT_SYMBOL(java_room);

KERNLIFT_API void kernlift_java_throw(void) KERNLIFT_SYMBOL(java_throw);
KERNLIFT_API long long kernlift_java_quotient(long long a, long long b) KERNLIFT_SYMBOL(java_quotient);
KERNLIFT_API long long kernlift_java_remainder(long long a, long long b) KERNLIFT_SYMBOL(java_remainder);

/* Where a kernel says that the original would throw. */
typedef struct {
    union {
        kernlift_java_copy head;
        unsigned char padding[KERNLIFT_JAVA_HEAD];
    } before;
    int is_set;
    kernlift_array array;
} kernlift_java_flag;

KERNLIFT_API void kernlift_declare_flag(kernlift_call *call, kernlift_java_flag *flag) KERNLIFT_SYMBOL(declare_flag);

/* kernlift_finish for a kernel that may set that flag. */
KERNLIFT_API int kernlift_finish_unless(kernlift_call *call, const kernlift_java_flag *flag)
    KERNLIFT_SYMBOL(finish_unless);

/* These wrap the runtime's functions that open and end a call or a block. */
KERNLIFT_API int kernlift_java_begun(kernlift_call *call, int goes_on) KERNLIFT_SYMBOL(java_begun);
KERNLIFT_API int kernlift_java_opened(kernlift_block *block, int goes_on) KERNLIFT_SYMBOL(java_opened);
KERNLIFT_API int kernlift_java_finish(kernlift_call *call) KERNLIFT_SYMBOL(java_finish);
KERNLIFT_API int kernlift_java_finish_checks(kernlift_call *call) KERNLIFT_SYMBOL(java_finish_checks);
KERNLIFT_API int kernlift_java_run_table(kernlift_unit unit, const char *launcher, kernlift_block *block, const char *name,
                                         void *kernel, const kernlift_parameter *table, size_t rows, long long count,
                                         double work, int exactness) KERNLIFT_SYMBOL(java_run_table);
KERNLIFT_API int kernlift_java_close(kernlift_block *block) KERNLIFT_SYMBOL(java_close);

KERNLIFT_API void kernlift_java_launched(int is_done) KERNLIFT_SYMBOL(java_launched);

/* These hand a result to the generated class, if there is one. */
KERNLIFT_API void kernlift_java_give_integer(jlongArray numbers, jint at, jlong value)
    KERNLIFT_SYMBOL(java_give_integer);
KERNLIFT_API void kernlift_java_give_real(jlongArray numbers, jint at, double value) KERNLIFT_SYMBOL(java_give_real);
KERNLIFT_API void kernlift_java_give_array(jobjectArray arrays, jint at, const void *elements)
    KERNLIFT_SYMBOL(java_give_array);

/* Ends the call. Returns whether the device has done the work, whose results are then in Java's arrays. */
KERNLIFT_API jboolean kernlift_java_leave(void) KERNLIFT_SYMBOL(java_leave);

/* The same for a hand-written kernel, whose wrapper may have given a reason. */
KERNLIFT_API void kernlift_java_leave_or_throw(const char *reason) KERNLIFT_SYMBOL(java_leave_or_throw);

#endif
