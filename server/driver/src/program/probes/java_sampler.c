/* An agent that samples the Java stacks of a JVM wherever its threads are, and not only at safepoints. A sample has two
 * words for each frame, innermost first: a method and a position in it. Each line of the legend has such a pair, its
 * line, and its source's path from the root of the packages. */
#include "sampling.h"
#include <jvmti.h>
#include <search.h>

typedef struct {
    jint position;
    jmethodID method;
} java_frame;

typedef struct {
    JNIEnv *thread;
    jint depth;
    java_frame *frames;
} java_stack;

static void (*walk_stack)(java_stack *, jint, void *);
PER_THREAD JNIEnv *java_thread;

static void take_sample(const siginfo_t *signal, void *context, void *handler_return) {
    java_frame frames[MOST_FRAMES];
    java_stack stack = {java_thread, 0, frames};
    (void)handler_return;
    walk_stack(&stack, MOST_FRAMES, context);
    /* Where the JVM cannot tell, the time goes to no code and counts for none. */
    uint64_t *words = stack.depth > 0 ? add_sample(signal, 2 * (size_t)stack.depth) : NULL;
    for (int at = 0; words && at < stack.depth; at++) {
        *words++ = (uintptr_t)frames[at].method;
        *words++ = frames[at].position > 0 ? (uint64_t)frames[at].position : 0;
    }
}

/* A stack shows only the methods that have been asked for before. */
static void JNICALL name_methods(jvmtiEnv *tool, JNIEnv *java, jthread thread, jclass class) {
    jmethodID *methods;
    jint count;
    (void)java, (void)thread;
    if ((*tool)->GetClassMethods(tool, class, &count, &methods) == JVMTI_ERROR_NONE) (*tool)->Deallocate(tool, (void *)methods);
}

static void JNICALL start_thread(jvmtiEnv *tool, JNIEnv *java, jthread thread) {
    (void)tool, (void)thread;
    java_thread = java;
    if (!has_timer) start_timer();
}

static void JNICALL end_thread(jvmtiEnv *tool, JNIEnv *java, jthread thread) {
    (void)tool, (void)java, (void)thread;
    stop_timer();
}

static void JNICALL start(jvmtiEnv *tool, JNIEnv *java, jthread thread) {
    jclass *classes;
    jint count = 0;
    (*tool)->GetLoadedClasses(tool, &count, &classes);
    for (int at = 0; at < count; at++) name_methods(tool, java, thread, classes[at]);
    start_thread(tool, java, thread);
}

static void explain(jvmtiEnv *tool, JNIEnv *java, const uint64_t *frame, FILE *legend) {
    const jmethodID method = (jmethodID)(uintptr_t)frame[0];
    jvmtiLineNumberEntry *lines, *found = NULL;
    char *signature, *file;
    jclass class;
    jint count;
    if (!method || (*tool)->GetLineNumberTable(tool, method, &count, &lines) || (*tool)->GetMethodDeclaringClass(tool, method, &class)) return;
    for (jvmtiLineNumberEntry *line = lines; line < lines + count; line++)
        if ((uint64_t)line->start_location <= frame[1] && (!found || line->start_location > found->start_location)) found = line;
    if (found && !(*tool)->GetSourceFileName(tool, class, &file) && !(*tool)->GetClassSignature(tool, class, &signature, NULL)) {
        const char *slash = strrchr(signature, '/');
        fprintf(legend, "%llu %llu %d %.*s%s\n", (unsigned long long)frame[0], (unsigned long long)frame[1], (int)found->line_number,
                slash ? (int)(slash - signature) : 0, signature + 1, file);
    }
    (*java)->DeleteLocalRef(java, class);
}

static int compare_frames(const void *a, const void *b) { return memcmp(a, b, 2 * sizeof *samples); }

static void JNICALL end(jvmtiEnv *tool, JNIEnv *java) {
    const uint64_t *const last = samples + (*samples < MOST_WORDS ? *samples : MOST_WORDS - 1);
    FILE *legend = open_legend();
    void *explained = NULL;
    for (const uint64_t *sample = samples + 1; legend && sample < last; sample += 1 + (uint32_t)*sample)
        for (const uint64_t *frame = sample + 1; frame < sample + (uint32_t)*sample; frame += 2) {
            const uint64_t **first = tsearch(frame, &explained, compare_frames);
            if (first && *first == frame) explain(tool, java, frame, legend);
        }
    if (legend) fclose(legend);
}

/* Stacks can be walked only while loading is watched, and compiled code has all its lines only while compiling is. */
static void JNICALL ignore(void) {}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *machine, char *options, void *reserved) {
    const jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT,    JVMTI_EVENT_VM_DEATH,      JVMTI_EVENT_THREAD_START,        JVMTI_EVENT_THREAD_END,
                                 JVMTI_EVENT_CLASS_LOAD, JVMTI_EVENT_CLASS_PREPARE, JVMTI_EVENT_COMPILED_METHOD_LOAD};
    const jvmtiCapabilities needs = {.can_get_source_file_name = 1, .can_get_line_numbers = 1, .can_generate_compiled_method_load_events = 1};
    const jvmtiEventCallbacks callbacks = {.VMInit = start,           .VMDeath = end,
                                           .ThreadStart = start_thread, .ThreadEnd = end_thread,
                                           .ClassPrepare = name_methods, .ClassLoad = (jvmtiEventClassLoad)ignore,
                                           .CompiledMethodLoad = (jvmtiEventCompiledMethodLoad)ignore};
    jvmtiEnv *tool;
    (void)options, (void)reserved;
    walk_stack = (void (*)(java_stack *, jint, void *))dlsym(RTLD_DEFAULT, "AsyncGetCallTrace");
    if (!walk_stack || (*machine)->GetEnv(machine, (void **)&tool, JVMTI_VERSION_1_2) != JNI_OK || !start_sampling("methods")) return JNI_OK;
    (*tool)->AddCapabilities(tool, &needs);
    (*tool)->SetEventCallbacks(tool, &callbacks, sizeof callbacks);
    for (size_t at = 0; at < sizeof events / sizeof *events; at++) (*tool)->SetEventNotificationMode(tool, JVMTI_ENABLE, events[at], NULL);
    return JNI_OK;
}
