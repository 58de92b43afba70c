/* kernlift runtime: whether a kernel may stand in for the Java code that calls it.
 *
 * The running classes are judged, and no source, so the answer holds however the program was built and
 * wherever it runs. Each guard is examined once, and again after a debugger has replaced its code. */
#ifndef KERNLIFT_JAVA_CALLER_H
#define KERNLIFT_JAVA_CALLER_H

#include "../include/java_origin.h"
#include "java_fingerprint.h"
#include "java_initialiser.h"

/* A class on which a verdict rests. */
typedef struct {
    jweak object;
    jint version;
    int is_awaited;      /* it has to be initialised before a kernel runs */
    int is_initialising; /* it was, by the thread that examined the guard */
    char reason[KERNLIFT_REASON_SIZE];
} kernlift_java_premise;

typedef struct kernlift_java_site {
    struct kernlift_java_site *next;
    jmethodID method;
    jlocation location;
    char objection[KERNLIFT_REASON_SIZE];
    kernlift_java_premise *premises;
    int premise_count;
} kernlift_java_site;

KERNLIFT_JVM_COLD jvmtiEnv *kernlift_java_tool(JNIEnv *env) {
    static jvmtiEnv *tool;
    static long is_asked;
    if (!KERNLIFT_LOAD(is_asked)) {
        JavaVM *machine;
        void *given = NULL;
        jvmtiEnv *found;
        jvmtiCapabilities wanted;
        memset(&wanted, 0, sizeof wanted);
        wanted.can_get_bytecodes = wanted.can_get_constant_pool = 1;
        if (KERNLIFT_JNI(env)->GetJavaVM(env, &machine) == JNI_OK) KERNLIFT_JNI(machine)->GetEnv(machine, &given, JVMTI_VERSION_1_2);
        if ((found = (jvmtiEnv *)given)) KERNLIFT_JNI(found)->AddCapabilities(found, &wanted);
        kernlift_lock();
        if (!is_asked) tool = found;
        KERNLIFT_STORE(is_asked, 1);
        kernlift_unlock();
    }
    return tool;
}

/* How often a class has been redefined, where the JDK counts that. */
KERNLIFT_JVM_COLD jint kernlift_java_version(JNIEnv *env, jclass type) {
    const jclass meta = KERNLIFT_JNI(env)->GetObjectClass(env, type);
    const jfieldID count = KERNLIFT_JNI(env)->GetFieldID(env, meta, "classRedefinedCount", "I");
    const jint version = kernlift_jvm_threw(env) ? 0 : KERNLIFT_JNI(env)->GetIntField(env, type, count);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, meta);
    return version;
}

/* The file's record of a running method. */
KERNLIFT_JVM_COLD kernlift_jvm_member *kernlift_java_method(kernlift_jvm *jvm, jmethodID method) {
    jvmtiEnv *tool = jvm->tool;
    const kernlift_jvm_class *type = NULL;
    char *signature = NULL, *name;
    jclass owner;
    if (KERNLIFT_JNI(tool)->GetMethodDeclaringClass(tool, method, &owner) == JVMTI_ERROR_NONE)
        KERNLIFT_JNI(tool)->GetClassSignature(tool, owner, &signature, NULL);
    if ((name = signature ? KERNLIFT_JVM_NEW(jvm, char, strlen(signature)) : NULL))
        type = kernlift_jvm_read(jvm, owner, (const char *)memcpy(name, signature + 1, strlen(signature) - 2));
    kernlift_jvm_release(tool, signature);
    for (int at = 0; type && at < type->member_count; at++)
        if (kernlift_jvm_is_named(tool, method, type->members[at].name, type->members[at].type)) return &type->members[at];
    jvm->unread = name ? name : "the program";
    return NULL;
}

static inline int kernlift_java_is_part(const char *part, uint64_t fingerprint) {
    char digits[17];
    snprintf(digits, sizeof digits, "%08lx%08lx", (unsigned long)(fingerprint >> 32), (unsigned long)(fingerprint & 0xffffffffu));
    return strstr(part, digits) != NULL;
}

/* The name of the first part that is not as it was, or NULL. */
KERNLIFT_JVM_COLD const char *kernlift_java_changed(kernlift_jvm *jvm, const kernlift_java_origin *origin, kernlift_jvm_member *method, int location) {
    kernlift_jvm_walk walk = {jvm, KERNLIFT_JVM_NEW(jvm, kernlift_jvm_frame, 1), NULL, 0, KERNLIFT_JVM_NEW(jvm, char, method->slot_count), 0, 0, KERNLIFT_JVM_EMPTY};
    const char *const *part = origin->parts, *changed = NULL;
    const kernlift_jvm_frame *frame = walk.frames;
    kernlift_jvm_guard guard;
    uint64_t fingerprint;
    int end, exit;
    if (!kernlift_jvm_confirm(jvm, method) || !kernlift_jvm_guard_around(method, location, &guard)) return "the guard";
    walk.frames->root = walk.frames;
    walk.frames->method = method;
    end = kernlift_jvm_exit(method, guard.stores, origin->result_count);
    exit = kernlift_jvm_after_jumps(method, end);
    for (; part[1] && frame; part++, frame = frame->next) {
        const int is_loop = frame == walk.frames;
        if (!kernlift_java_is_part(*part, kernlift_jvm_fingerprint(&walk, frame, is_loop ? guard.loop : 0, is_loop ? exit : -1)) && !changed) changed = *part;
    }
    /* A launcher that copies objects finds their fields by name, so its guard's fingerprint ends with those. */
    fingerprint = kernlift_jvm_guard_fingerprint(&walk, &guard, end);
    if (!kernlift_java_is_part(*part, fingerprint) && !kernlift_java_is_part(*part, kernlift_jvm_mix(fingerprint, walk.field_names)) && !changed)
        changed = *part;
    if (changed) return strchr(changed, ':') ? strchr(changed, ':') + 2 : "the loop";
    return kernlift_jvm_lacks_result(&walk, exit) ? "the code after the loop" : NULL;
}

/* Fills in a site's objection, or else its premises. */
KERNLIFT_JVM_COLD void kernlift_java_examine(JNIEnv *env, jvmtiEnv *tool, const kernlift_java_origin *origin, kernlift_java_site *site) {
    kernlift_jvm jvm = {env, tool, NULL, NULL, NULL};
    kernlift_jvm_member *method = kernlift_java_method(&jvm, site->method);
    const char *changed = method ? kernlift_java_changed(&jvm, origin, method, (int)site->location) : NULL;
    kernlift_jvm_class *const classes = jvm.classes;
    size_t count = 1;
#ifdef KERNLIFT_VERIFY
    /* `kernlift verify` has rewritten the guard, and compares results. */
    changed = NULL;
#endif
    for (const kernlift_jvm_class *type = classes; type; type = type->next) count++;
    if (!(site->premises = (kernlift_java_premise *)calloc(count, sizeof *site->premises))) jvm.unread = "the program";
    if (jvm.unread)
        snprintf(site->objection, sizeof site->objection,
            "the class file of %.80s is not what runs, or cannot be read; start the program again, without an agent that rewrites it", jvm.unread);
    else if (changed)
        snprintf(site->objection, sizeof site->objection,
            "%.80s has changed since the kernel was generated; run `kernlift sync`, and build the classes and the library again", changed);
    for (kernlift_jvm_class *type = classes; type && site->premises; type = type->next) {
        kernlift_java_premise *premise = &site->premises[site->premise_count];
        if (!(premise->object = KERNLIFT_JNI(env)->NewWeakGlobalRef(env, type->object))) continue;
        site->premise_count++;
        premise->version = kernlift_java_version(env, type->object);
        if (!type->is_used || *site->objection || kernlift_jvm_is_initialised(tool, type->object)) continue;
        premise->is_initialising = kernlift_jvm_is_initialising(env, tool, type->object);
        premise->is_awaited = premise->is_initialising || !kernlift_jvm_initialise(&jvm, type);
        snprintf(premise->reason, sizeof premise->reason, "the class %.80s is not initialised yet, which is left to the loop", type->name);
    }
    kernlift_jvm_close(&jvm);
}

KERNLIFT_JVM_COLD int kernlift_java_is_outdated(JNIEnv *env, const kernlift_java_site *site) {
    int is_so = 0;
    for (int at = 0; at < site->premise_count && !is_so; at++) {
        const jclass type = (jclass)KERNLIFT_JNI(env)->NewLocalRef(env, site->premises[at].object);
        is_so = !type || kernlift_java_version(env, type) != site->premises[at].version;
        KERNLIFT_JNI(env)->DeleteLocalRef(env, type);
    }
    return is_so;
}

/* The guard that has called the generated class, which has called the native method. NULL if it is not known. */
KERNLIFT_JVM_COLD const kernlift_java_site *kernlift_java_site_of(JNIEnv *env, jvmtiEnv *tool, kernlift_java_origin *origin, int is_launch) {
    kernlift_java_site *site;
    jmethodID method;
    jlocation location;
    if (!tool || KERNLIFT_JNI(tool)->GetFrameLocation(tool, NULL, 2, &method, &location) != JVMTI_ERROR_NONE) return NULL;
    kernlift_lock();
    site = origin->sites;
    kernlift_unlock();
    while (site && (site->method != method || site->location != location)) site = site->next;
    if (site && !(is_launch && kernlift_java_is_outdated(env, site))) return site;
    if (KERNLIFT_JNI(env)->PushLocalFrame(env, 32) != 0) return kernlift_jvm_threw(env), (kernlift_java_site *)NULL;
    if ((site = (kernlift_java_site *)calloc(1, sizeof *site))) {
        site->method = method;
        site->location = location;
        kernlift_java_examine(env, tool, origin, site);
        kernlift_lock();
        site->next = origin->sites;
        origin->sites = site;
        kernlift_unlock();
    }
    KERNLIFT_JNI(env)->PopLocalFrame(env, NULL);
    return site;
}

/* Whether the loop's code is the kernel's, and the classes that it uses are initialised. */
KERNLIFT_JVM_COLD int kernlift_java_admits(JNIEnv *env, kernlift_java_origin *origin, int is_launch) {
    jvmtiEnv *tool = kernlift_java_tool(env);
    const kernlift_java_site *site = kernlift_java_site_of(env, tool, origin, is_launch);
    const char *objection = site ? site->objection : "this JVM does not show its code; use one that has the tool interface, JVM TI";
    if (*objection && !KERNLIFT_LOAD(origin->is_told)) {
        kernlift_lock();
        if (!origin->is_told) fprintf(stderr, "kernlift: %s runs on the CPU: %s\n", origin->name, objection);
        KERNLIFT_STORE(origin->is_told, 1);
        kernlift_unlock();
    }
    for (int at = 0; !*objection && at < site->premise_count; at++) {
        const kernlift_java_premise *premise = &site->premises[at];
        if (!premise->is_awaited || kernlift_jvm_is_initialised(tool, (jclass)premise->object)) continue;
        if (!premise->is_initialising || !kernlift_jvm_is_initialising(env, tool, (jclass)premise->object)) objection = premise->reason;
    }
    if (*objection && kernlift_get_settings()->trace) fprintf(stderr, "kernlift: %s: fallback: %s\n", origin->name, objection);
    return !*objection;
}

/* Whether a native method may use its kernel. */
static inline int kernlift_java_may_launch(JNIEnv *env, kernlift_java_origin *origin) {
#ifdef KERNLIFT_VERIFY
    return (void)env, (void)origin, 1;
#else
    return kernlift_java_admits(env, origin, 1);
#endif
}

KERNLIFT_API jboolean kernlift_java_is_ready(JNIEnv *env, jclass owner, kernlift_java_origin *origin) {
    (void)owner;
#ifdef KERNLIFT_VERIFY
    {
        /* The guard asks again after its loop, and has to get the same answer. */
        static KERNLIFT_THREAD_LOCAL int is_again, answer;
        if ((is_again = !is_again)) answer = kernlift_java_admits(env, origin, 0);
        return (jboolean)answer;
    }
#else
    return kernlift_get_settings()->mode != KERNLIFT_MODE_CPU && kernlift_java_admits(env, origin, 0);
#endif
}

#endif
