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
#define KERNLIFT_EXISTS(base, first, end, size) ((first) >= 0 && (end) <= kernlift_java_count((void *)(base), size))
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
    return copy->length * (long long)kernlift_java_size(copy->kind, copy->dimensions) / (long long)size;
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

/* The bytes of an array, if all its rows are like the first. */
static inline double kernlift_java_bytes(JNIEnv *env, jarray array, int kind, int dimensions) {
    const jint length = KERNLIFT_JNI(env)->GetArrayLength(env, array);
    const jarray row = dimensions > 1 && length > 0 ? kernlift_java_row(env, array, 0) : NULL;
    /* Copying a row costs as much as this many bytes, beside its own. */
    const double each = row ? 1000 + kernlift_java_bytes(env, row, kind, dimensions - 1) : (double)kernlift_java_size(kind, 1);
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
