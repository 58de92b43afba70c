/* kernlift runtime: copies of the numbers in the classes of java.util.concurrent.atomic.
 *
 * What a kernel has added goes back as one atomic addition, so other threads may count meanwhile. A
 * kernel that does anything else with such a number runs only while the program has no other thread. */
#ifndef KERNLIFT_JAVA_ATOMICS_H
#define KERNLIFT_JAVA_ATOMICS_H

#include "block_lifecycle.h"
#include "java_objects.h"

typedef struct {
    const char *name, *get, *get_type, *put, *put_type;
} kernlift_java_atomic_class;

typedef struct {
    jclass type; /* a local reference */
    jmethodID get, put, reset;
    int is_array, returns;
} kernlift_java_atomic;

static inline int kernlift_java_is_atomic_array(const kernlift_java_member *type) { return strstr(type->owner, "Array") != NULL; }

/* Whether others may add to such a number meanwhile. Verification would take that for the loop's work. */
static inline int kernlift_java_is_shareable(const kernlift_java_member *type) { return type->flags & KERNLIFT_JAVA_ADDED_TO && !kernlift_is_verifying(); }

/* Gives 0 on an objection. */
KERNLIFT_JVM_COLD int kernlift_java_find_atomic(kernlift_java_registry *registry, const kernlift_java_member *type, kernlift_java_atomic *found) {
    static const kernlift_java_atomic_class classes[] = {
        {"AtomicIntegerArray", "get", "(I)I", "getAndAdd", "(II)I"}, {"AtomicLongArray", "get", "(I)J", "getAndAdd", "(IJ)J"},
        {"AtomicInteger", "get", "()I", "getAndAdd", "(I)I"},        {"AtomicLong", "get", "()J", "getAndAdd", "(J)J"},
        {"LongAdder", "sum", "()J", "add", "(J)V"},                  {"DoubleAdder", "sum", "()D", "add", "(D)V"},
        {"AtomicBoolean", "get", "()Z", "set", "(Z)V"}};
    JNIEnv *env = registry->env;
    const kernlift_java_atomic_class *known = classes;
    char name[64];
    while (known + 1 < classes + sizeof classes / sizeof *classes && strcmp(known->name, type->owner) != 0) known++;
    snprintf(name, sizeof name, "java/util/concurrent/atomic/%s", known->name);
    memset(found, 0, sizeof *found);
    found->is_array = kernlift_java_is_atomic_array(type);
    found->returns = !strchr(known->put_type, 'V');
    if ((found->type = KERNLIFT_JNI(env)->FindClass(env, name)) && (found->get = KERNLIFT_JNI(env)->GetMethodID(env, found->type, known->get, known->get_type)))
        found->put = KERNLIFT_JNI(env)->GetMethodID(env, found->type, known->put, known->put_type);
    if (found->put && type->kind == 'D') found->reset = KERNLIFT_JNI(env)->GetMethodID(env, found->type, "reset", "()V");
    return KERNLIFT_JNI(env)->ExceptionCheck(env) ? kernlift_java_run_short(registry) : 1;
}

/* The length of an AtomicIntegerArray or an AtomicLongArray. */
static inline jint kernlift_java_atomic_length(JNIEnv *env, jobject array) {
    const jclass type = KERNLIFT_JNI(env)->GetObjectClass(env, array);
    const jmethodID method = KERNLIFT_JNI(env)->GetMethodID(env, type, "length", "()I");
    const jint length = method ? KERNLIFT_JNI(env)->CallIntMethod(env, array, method) : 0;
    const int has_failed = kernlift_jvm_threw(env);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, type);
    return has_failed ? 0 : length;
}

static inline void kernlift_java_read_atomics(kernlift_java_registry *registry, kernlift_java_copy *copy, const char *name) {
    JNIEnv *env = registry->env;
    kernlift_java_atomic atomic;
    if (!kernlift_java_find_atomic(registry, copy->type, &atomic)) return;
    for (jint at = 0; at < copy->length && !*registry->objection; at++) {
        const jobject object = kernlift_java_element(env, copy, at);
        void *item = kernlift_java_elements(copy) + (size_t)at * copy->item_size;
        jvalue index;
        index.i = at;
        /* Only the adders have methods that a subclass may override. */
        if (!object || (!atomic.is_array && !kernlift_java_is_exactly(env, object, atomic.type))) {
            kernlift_java_mark_unusable(copy, at);
        } else {
            if (!atomic.is_array && !kernlift_java_is_shareable(copy->type)) kernlift_java_number(registry, object, KERNLIFT_JAVA_AS_CHANGED, name);
#define KERNLIFT_JAVA_CASE(letter, Name, type) \
            if (copy->kind == letter) *(type *)item = KERNLIFT_JNI(env)->Call##Name##MethodA(env, object, atomic.get, &index);
            KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
            if (KERNLIFT_JNI(env)->ExceptionCheck(env)) kernlift_java_run_short(registry);
        }
        KERNLIFT_JNI(env)->DeleteLocalRef(env, object);
    }
    KERNLIFT_JNI(env)->DeleteLocalRef(env, atomic.type);
}

static inline void kernlift_java_store_atomics(kernlift_java_registry *registry, kernlift_java_copy *copy) {
    JNIEnv *env = registry->env;
    kernlift_java_atomic atomic;
    if (!kernlift_java_find_atomic(registry, copy->type, &atomic)) return;
    for (jint at = 0; at < copy->length && !KERNLIFT_JNI(env)->ExceptionCheck(env); at++) {
        const unsigned char *after = kernlift_java_elements(copy) + (size_t)at * copy->item_size;
        jvalue arguments[2], *amount = &arguments[atomic.is_array], before;
        jobject object;
        if (!kernlift_java_has_changed(copy, after, at) || !(object = kernlift_java_element(env, copy, at))) continue;
        arguments[0].i = at;
        memcpy(amount, after, copy->item_size);
        memcpy(&before, copy->snapshot + (size_t)at * copy->item_size, copy->item_size);
        if (copy->kind == 'I') amount->i = (jint)((uint32_t)amount->i - (uint32_t)before.i);
        if (copy->kind == 'J') amount->j = (jlong)((uint64_t)amount->j - (uint64_t)before.j);
        if (atomic.reset) KERNLIFT_JNI(env)->CallVoidMethod(env, object, atomic.reset);
        if (KERNLIFT_JNI(env)->ExceptionCheck(env)) break;
        if (!atomic.returns)
            KERNLIFT_JNI(env)->CallVoidMethodA(env, object, atomic.put, arguments);
        else if (copy->kind == 'I')
            KERNLIFT_JNI(env)->CallIntMethodA(env, object, atomic.put, arguments);
        else
            KERNLIFT_JNI(env)->CallLongMethodA(env, object, atomic.put, arguments);
        KERNLIFT_JNI(env)->DeleteLocalRef(env, object);
    }
    KERNLIFT_JNI(env)->DeleteLocalRef(env, atomic.type);
}

KERNLIFT_JVM_COLD int kernlift_java_is_pool_idle(JNIEnv *env) {
    const jobject pool = kernlift_jvm_call(env, NULL, "java/util/concurrent/ForkJoinPool", "commonPool", "()Ljava/util/concurrent/ForkJoinPool;");
    const jclass type = pool ? KERNLIFT_JNI(env)->GetObjectClass(env, pool) : NULL;
    const jmethodID method = type ? KERNLIFT_JNI(env)->GetMethodID(env, type, "isQuiescent", "()Z") : NULL;
    const int is_idle = method && KERNLIFT_JNI(env)->CallBooleanMethod(env, pool, method);
    return !kernlift_jvm_threw(env) && is_idle;
}

/* Whether a thread is one of the JDK's own, or a worker of the common pool while that has nothing to do. */
KERNLIFT_JVM_COLD int kernlift_java_is_bystander(JNIEnv *env, jvmtiEnv *tool, jthread thread) {
    jvmtiThreadInfo about;
    jvmtiThreadGroupInfo group;
    int is_so;
    if (KERNLIFT_JNI(tool)->GetThreadInfo(tool, thread, &about) != JVMTI_ERROR_NONE) return 0;
    is_so = !about.thread_group || !strcmp(about.name, "DestroyJavaVM");
    if (!strncmp(about.name, "ForkJoinPool.commonPool-worker", 30)) {
        is_so = kernlift_java_is_pool_idle(env);
    } else if (!is_so && KERNLIFT_JNI(tool)->GetThreadGroupInfo(tool, about.thread_group, &group) == JVMTI_ERROR_NONE) {
        is_so = !group.parent || (group.name && !strcmp(group.name, "InnocuousThreadGroup"));
        kernlift_jvm_release(tool, group.name);
    }
    kernlift_jvm_release(tool, about.name);
    return is_so;
}

/* Whether no other thread of the program is alive. */
KERNLIFT_JVM_COLD int kernlift_java_is_alone(JNIEnv *env, jvmtiEnv *tool) {
    jthread *threads = NULL, current = NULL;
    jint count = 0;
    int is_so;
    if (!tool || KERNLIFT_JNI(env)->PushLocalFrame(env, 1024) != 0) return kernlift_jvm_threw(env), 0;
    is_so = KERNLIFT_JNI(tool)->GetCurrentThread(tool, &current) == JVMTI_ERROR_NONE &&
        KERNLIFT_JNI(tool)->GetAllThreads(tool, &count, &threads) == JVMTI_ERROR_NONE;
    for (jint at = 0; is_so && at < count; at++)
        is_so = KERNLIFT_JNI(env)->IsSameObject(env, threads[at], current) || kernlift_java_is_bystander(env, tool, threads[at]);
    kernlift_jvm_release(tool, threads);
    KERNLIFT_JNI(env)->PopLocalFrame(env, NULL);
    return is_so;
}

#endif
