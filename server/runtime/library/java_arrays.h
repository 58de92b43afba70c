/* kernlift runtime: copies of Java's arrays. A launcher works on these alone, so that it can give up
 * at any point and leave the work, and any exception, to the original loop. */
#ifndef KERNLIFT_JAVA_ARRAYS_H
#define KERNLIFT_JAVA_ARRAYS_H

#include "../include/java.h"

static inline kernlift_java_copy *kernlift_java_head(const volatile void *elements) {
    return (kernlift_java_copy *)((uintptr_t)elements - KERNLIFT_JAVA_HEAD);
}

static inline unsigned char *kernlift_java_elements(kernlift_java_copy *copy) {
    return (unsigned char *)copy + KERNLIFT_JAVA_HEAD;
}

/* The rest of the runtime asks whether a range lies in its array, and hands back control once it has lost data. */
static inline void kernlift_java_recover(const char *reason);
#define KERNLIFT_EXISTS(base, first, end, size) kernlift_java_exists((void *)(base), first, end, size)
#define KERNLIFT_MISSING(base) kernlift_java_missing((void *)(base))
#define KERNLIFT_RECOVER(reason) kernlift_java_recover(reason)

#ifdef __cplusplus
#define KERNLIFT_JNI(env) (env)->functions
#else
#define KERNLIFT_JNI(env) (*(env))
#endif

#define KERNLIFT_JAVA_KINDS(each) \
    each('Z', Boolean, jboolean) each('B', Byte, jbyte) each('S', Short, jshort) each('C', Char, jchar) \
    each('I', Int, jint) each('J', Long, jlong) each('F', Float, jfloat) each('D', Double, jdouble)

static inline size_t kernlift_java_size(int kind, int dimensions) {
#define KERNLIFT_JAVA_CASE(letter, Name, type) if (kind == letter && dimensions == 1) return sizeof(type);
    KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
    return sizeof(void *);
}

/* How many elements of this size a copy holds. A hand-written kernel may take several numbers for one. */
static inline long long kernlift_java_count(const void *elements, size_t size) {
    const kernlift_java_copy *copy = kernlift_java_head(elements);
    return copy->length * (long long)copy->item_size / (long long)size;
}

static inline uintptr_t kernlift_java_mark_of(const void *elements) { return ~(uintptr_t)elements; }

/* Whether a copy begins here. Generated code itself keeps within anything else: a local array, or one struct. */
static inline int kernlift_java_is_copy(const void *elements) {
    /* No compiler may keep the mark for a local array, and save it where it is looked for. */
    const void *volatile address = elements;
    return kernlift_java_head(address)->mark == kernlift_java_mark_of(address);
}

static inline unsigned char *kernlift_java_gaps(kernlift_java_copy *copy) {
    return kernlift_java_elements(copy) + (size_t)copy->length * copy->item_size;
}

static inline void kernlift_java_mark_unusable(kernlift_java_copy *copy, jint at) { kernlift_java_gaps(copy)[at] = copy->has_gaps = 1; }

/* Whether a range lies in its array, and has no null, nor another object that a kernel may not use. */
static inline int kernlift_java_exists(const void *elements, long long first, long long end, size_t size) {
    kernlift_java_copy *copy = kernlift_java_head(elements);
    if (!kernlift_java_is_copy(elements)) return 1;
    if (first < 0 || end > kernlift_java_count(elements, size)) return 0;
    return !copy->has_gaps || end <= first || !memchr(kernlift_java_gaps(copy) + first, 1, (size_t)(end - first));
}

/* What is wrong with an index at which nothing exists. */
static inline const char *kernlift_java_missing(const void *elements) {
    return kernlift_java_head(elements)->has_gaps ? "is out of bounds, or leads to null or to an object of a subclass" : "is out of bounds";
}

static inline void kernlift_java_read(JNIEnv *env, jarray array, int kind, jint first, jint count, void *target) {
#define KERNLIFT_JAVA_CASE(letter, Name, type) \
    if (kind == letter) KERNLIFT_JNI(env)->Get##Name##ArrayRegion(env, (type##Array)array, first, count, (type *)target);
    KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
    KERNLIFT_JNI(env)->ExceptionCheck(env);
}

static inline void kernlift_java_write(JNIEnv *env, jarray array, int kind, jint first, jint count, const void *source) {
#define KERNLIFT_JAVA_CASE(letter, Name, type) \
    if (kind == letter) KERNLIFT_JNI(env)->Set##Name##ArrayRegion(env, (type##Array)array, first, count, (const type *)source);
    KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
    KERNLIFT_JNI(env)->ExceptionCheck(env);
}

/* A local reference to a row that exists, or NULL. */
static inline jarray kernlift_java_row(JNIEnv *env, jarray table, jint index) {
    const jobject row = KERNLIFT_JNI(env)->GetObjectArrayElement(env, (jobjectArray)table, index);
    return KERNLIFT_JNI(env)->ExceptionCheck(env) ? NULL : (jarray)row;
}

/* A local reference to the object of one of a copy's items, or NULL. */
static inline jobject kernlift_java_element(JNIEnv *env, const kernlift_java_copy *copy, jint index) {
    return copy->dimensions ? kernlift_java_row(env, copy->object, index) : KERNLIFT_JNI(env)->NewLocalRef(env, copy->object);
}

/* Copying a row or an object costs as much as this many bytes, beside its own. */
#define KERNLIFT_JAVA_OBJECT_COST 1000

/* The bytes of an array, if all its rows are like the first. */
static inline double kernlift_java_bytes(JNIEnv *env, jarray array, int kind, int dimensions) {
    const jint length = KERNLIFT_JNI(env)->GetArrayLength(env, array);
    const jarray row = dimensions > 1 && length > 0 ? kernlift_java_row(env, array, 0) : NULL;
    const double item = kind == 'L' ? KERNLIFT_JAVA_OBJECT_COST : (double)kernlift_java_size(kind, 1);
    const double each = row ? KERNLIFT_JAVA_OBJECT_COST + kernlift_java_bytes(env, row, kind, dimensions - 1) : item;
    if (row) KERNLIFT_JNI(env)->DeleteLocalRef(env, row);
    return length * each;
}

static inline int kernlift_java_differs(const unsigned char *a, const unsigned char *b, size_t size) {
    /* A comparison of a constant size is one instruction. */
    return (size == 8 ? memcmp(a, b, 8) : size == 4 ? memcmp(a, b, 4) : size == 2 ? memcmp(a, b, 2) : *a - *b) != 0;
}

/* Writes back the elements that have changed. Other threads may own the rest. */
static inline void kernlift_java_store(JNIEnv *env, kernlift_java_copy *copy) {
    const size_t size = kernlift_java_size(copy->kind, 1), length = (size_t)copy->length;
    const unsigned char *after = kernlift_java_elements(copy), *before = copy->snapshot;
    for (size_t first = 0, end; first < length; first = end + 1) {
        for (end = first; end < length && kernlift_java_differs(after + end * size, before + end * size, size);) end++;
        if (end > first) kernlift_java_write(env, copy->object, copy->kind, (jint)first, (jint)(end - first), after + first * size);
    }
}

#endif
