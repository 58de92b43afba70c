/* kernlift runtime: the Java code for which a kernel stands in. */
#ifndef KERNLIFT_JAVA_ORIGIN_H
#define KERNLIFT_JAVA_ORIGIN_H

#include <jni.h>

#include "export.h"

#ifndef KERNLIFT_JAVA_METHOD
#ifdef __cplusplus
#define KERNLIFT_JAVA_EXPORT(type) extern "C" JNIEXPORT type JNICALL
#else
#define KERNLIFT_JAVA_EXPORT(type) JNIEXPORT type JNICALL
#endif
#define KERNLIFT_JAVA_METHOD KERNLIFT_JAVA_EXPORT(jboolean)
#endif

/* What a kernel was made from. */
typedef struct {
    const char *name;
    int result_count;
    /* "FINGERPRINTS: NAME" for the loop, each method that it reaches, and the guard, and then NULL. */
    const char *const *parts;
    struct kernlift_java_site *sites;
    long is_told;
} kernlift_java_origin;

#define KERNLIFT_JAVA_ORIGIN(name, result_count, parts) {name, result_count, parts, NULL, 0}

/* Whether a guard may evaluate its arguments, which could initialise a class or call a getter. */
KERNLIFT_API jboolean kernlift_java_is_ready(JNIEnv *env, jclass owner, kernlift_java_origin *origin)
    KERNLIFT_SYMBOL(java_is_ready);

#endif
