/* kernlift runtime: numbers for the Java objects of one call, and the classes that they belong to. */
#ifndef KERNLIFT_JAVA_REGISTRY_H
#define KERNLIFT_JAVA_REGISTRY_H

#include "java_arrays.h"
#include "java_class.h"

/* How an object has been met: as a struct that may change, or by a guard that reads its fields itself. */
enum { KERNLIFT_JAVA_AS_CHANGED = 1, KERNLIFT_JAVA_AS_OUTSIDER = 2 };

typedef struct {
    jobject object;
    unsigned hash;
    int next_alike, roles;
} kernlift_java_entry;

/* A class of generated code's table, as the JVM has it. */
typedef struct kernlift_java_binding {
    struct kernlift_java_binding *next;
    const kernlift_java_member *type;
    jclass declared;
    jfieldID *fields; /* by row of the table */
} kernlift_java_binding;

typedef struct {
    JNIEnv *env;
    jclass system;
    jmethodID hash;
    kernlift_java_entry *entries; /* by number, from 1 */
    int *buckets, count, capacity;
    int is_closed; /* an object that has no number gets none */
    kernlift_java_binding *bindings;
    char objection[KERNLIFT_REASON_SIZE]; /* why the call cannot go on */
} kernlift_java_registry;

/* Notes the first objection. Gives 0. */
static inline int kernlift_java_object_to(kernlift_java_registry *registry, const char *subject, const char *what) {
    if (!*registry->objection) kernlift_append(registry->objection, "%s %s", subject, what);
    return 0;
}

static inline int kernlift_java_run_short(kernlift_java_registry *registry) {
    kernlift_jvm_threw(registry->env);
    return kernlift_java_object_to(registry, "the JVM", "is out of memory or stack");
}

/* System.identityHashCode. */
static inline unsigned kernlift_java_hash(kernlift_java_registry *registry, jobject object) {
    JNIEnv *env = registry->env;
    jint hash = 0;
    if (!registry->hash) {
        registry->system = KERNLIFT_JNI(env)->FindClass(env, "java/lang/System");
        registry->hash = !registry->system ? NULL :
            KERNLIFT_JNI(env)->GetStaticMethodID(env, registry->system, "identityHashCode", "(Ljava/lang/Object;)I");
    }
    if (registry->hash) hash = KERNLIFT_JNI(env)->CallStaticIntMethod(env, registry->system, registry->hash, object);
    if (KERNLIFT_JNI(env)->ExceptionCheck(env)) kernlift_java_run_short(registry);
    return (unsigned)hash;
}

static inline void kernlift_java_file_entry(kernlift_java_registry *registry, int number) {
    int *bucket = &registry->buckets[registry->entries[number].hash & (unsigned)(registry->capacity - 1)];
    registry->entries[number].next_alike = *bucket;
    *bucket = number;
}

static inline int kernlift_java_grow_registry(kernlift_java_registry *registry) {
    const size_t capacity = registry->capacity ? 4 * (size_t)registry->capacity : 256;
    void *entries = capacity > (size_t)1 << 30 ? NULL : realloc(registry->entries, capacity * sizeof *registry->entries);
    int *buckets = entries ? (int *)calloc(capacity, sizeof *buckets) : NULL;
    if (entries) registry->entries = (kernlift_java_entry *)entries;
    if (!buckets) return kernlift_java_object_to(registry, "the host", "is out of memory");
    free(registry->buckets);
    registry->buckets = buckets;
    registry->capacity = (int)capacity;
    for (int number = 1; number <= registry->count; number++) kernlift_java_file_entry(registry, number);
    return 1;
}

/* Gives the next number to an object that has none, or 0 on an objection. */
static inline int kernlift_java_enrol(kernlift_java_registry *registry, jobject object, unsigned hash) {
    kernlift_java_entry entry = {NULL, hash, 0, 0};
    if (registry->count + 1 >= registry->capacity && !kernlift_java_grow_registry(registry)) return 0;
    if (!(entry.object = KERNLIFT_JNI(registry->env)->NewGlobalRef(registry->env, object))) return kernlift_java_run_short(registry);
    registry->entries[++registry->count] = entry;
    kernlift_java_file_entry(registry, registry->count);
    return registry->count;
}

/* The number of an object that `name` leads to. Objects where a change to one copy of it would not reach the other. */
static inline int kernlift_java_number(kernlift_java_registry *registry, jobject object, int role, const char *name) {
    JNIEnv *env = registry->env;
    const unsigned hash = kernlift_java_hash(registry, object);
    int number = registry->capacity ? registry->buckets[hash & (unsigned)(registry->capacity - 1)] : 0, roles;
    while (number && !(registry->entries[number].hash == hash && KERNLIFT_JNI(env)->IsSameObject(env, registry->entries[number].object, object)))
        number = registry->entries[number].next_alike;
    if (registry->is_closed || !(number || (number = kernlift_java_enrol(registry, object, hash)))) return number;
    roles = registry->entries[number].roles;
    if (role && roles && (role | roles) & KERNLIFT_JAVA_AS_CHANGED)
        kernlift_java_object_to(registry, name, "leads to an object that the loop may change, and also reaches in another way");
    registry->entries[number].roles |= role;
    return number;
}

KERNLIFT_JVM_COLD int kernlift_java_is_called(JNIEnv *env, jclass type, const char *name) {
    const jstring found = (jstring)kernlift_jvm_call(env, type, NULL, "getName", "()Ljava/lang/String;");
    const char *text = found ? KERNLIFT_JNI(env)->GetStringUTFChars(env, found, NULL) : NULL;
    const int is_so = text && !strcmp(kernlift_jvm_simple_name(text), name);
    if (text) KERNLIFT_JNI(env)->ReleaseStringUTFChars(env, found, text);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, found);
    return is_so;
}

/* A local reference to the one class of this simple name that `start` is or extends, or NULL. */
KERNLIFT_JVM_COLD jclass kernlift_java_ancestor(JNIEnv *env, jclass start, const char *name) {
    jclass found = NULL, parent;
    int count = 0;
    for (jclass type = (jclass)KERNLIFT_JNI(env)->NewLocalRef(env, start); type; type = parent) {
        parent = KERNLIFT_JNI(env)->GetSuperclass(env, type);
        if (kernlift_java_is_called(env, type, name) && !count++)
            found = type;
        else
            KERNLIFT_JNI(env)->DeleteLocalRef(env, type);
    }
    if (count > 1) KERNLIFT_JNI(env)->DeleteLocalRef(env, found);
    return count == 1 ? found : NULL;
}

/* A local reference to the java.lang.reflect.Field of a row of the class `declared`, or NULL. */
KERNLIFT_JVM_COLD jobject kernlift_java_reflected(JNIEnv *env, jclass declared, const kernlift_java_member *row) {
    const jclass owner = kernlift_java_ancestor(env, declared, row->owner);
    const jstring name = KERNLIFT_JNI(env)->NewStringUTF(env, row->name);
    const jobject field = kernlift_jvm_threw(env) ? NULL :
        kernlift_jvm_call(env, owner, NULL, "getDeclaredField", "(Ljava/lang/String;)Ljava/lang/reflect/Field;", name);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, name);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, owner);
    return field;
}

KERNLIFT_JVM_COLD jfieldID kernlift_java_field_of(JNIEnv *env, jclass declared, const kernlift_java_member *row) {
    const char signature[] = {'[', (char)row->kind, '\0'};
    const jobject source = row->type ? kernlift_java_reflected(env, declared, row) : kernlift_java_ancestor(env, declared, row->owner);
    const jfieldID field = !source ? NULL : row->type ? KERNLIFT_JNI(env)->FromReflectedField(env, source) :
        KERNLIFT_JNI(env)->GetFieldID(env, (jclass)source, row->name, signature + !(row->flags & KERNLIFT_JAVA_IS_ARRAY));
    const int has_failed = kernlift_jvm_threw(env);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, source);
    return has_failed ? NULL : field;
}

static inline const kernlift_java_binding *kernlift_java_bound(const kernlift_java_registry *registry, const kernlift_java_member *type) {
    const kernlift_java_binding *binding = registry->bindings;
    while (binding && binding->type != type) binding = binding->next;
    return binding;
}

/* Finds a table's class, which `start` is or extends, and drops that reference. Gives NULL on an objection.
 * It initialises the class, so it waits until there is an object. */
KERNLIFT_JVM_COLD const kernlift_java_binding *kernlift_java_bind(kernlift_java_registry *registry, const kernlift_java_member *type, jclass start) {
    JNIEnv *env = registry->env;
    const jclass declared = kernlift_java_ancestor(env, start, type->owner);
    kernlift_java_binding *binding;
    size_t rows = 1;
    int is_whole;
    while (type[rows].kind) rows++;
    binding = (kernlift_java_binding *)calloc(1, sizeof *binding + rows * sizeof(jfieldID));
    if ((is_whole = binding && declared)) binding->fields = (jfieldID *)(binding + 1);
    for (size_t at = 1; is_whole && at < rows; at++)
        is_whole = !type[at].name || (binding->fields[at] = kernlift_java_field_of(env, declared, &type[at]));
    is_whole = is_whole && (binding->declared = (jclass)KERNLIFT_JNI(env)->NewGlobalRef(env, declared));
    KERNLIFT_JNI(env)->DeleteLocalRef(env, declared);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, start);
    if (!is_whole) {
        free(binding);
        kernlift_java_object_to(registry, type->owner, "is not the class that the kernel was generated for");
        return NULL;
    }
    binding->type = type;
    binding->next = registry->bindings;
    return registry->bindings = binding;
}

static inline void kernlift_java_clear_registry(kernlift_java_registry *registry) {
    JNIEnv *env = registry->env;
    for (; registry->count > 0; registry->count--) KERNLIFT_JNI(env)->DeleteGlobalRef(env, registry->entries[registry->count].object);
    while (registry->bindings) {
        kernlift_java_binding *binding = registry->bindings;
        registry->bindings = binding->next;
        KERNLIFT_JNI(env)->DeleteGlobalRef(env, binding->declared);
        free(binding);
    }
    free(registry->entries);
    free(registry->buckets);
    memset(registry, 0, sizeof *registry);
}

#endif
