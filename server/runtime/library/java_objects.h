/* kernlift runtime: copies Java's objects into structs, and what a kernel has changed back into them.
 *
 * An object lies within the struct of the one that refers to it. Results go back in two passes. The
 * first makes the new objects and may still decline, and the second stores. */
#ifndef KERNLIFT_JAVA_OBJECTS_H
#define KERNLIFT_JAVA_OBJECTS_H

#include "java_registry.h"

enum { KERNLIFT_JAVA_NULL = -1, KERNLIFT_JAVA_NEW = 0 };

/* The copy of an array in a field, or an empty one for null. */
static inline kernlift_java_copy *kernlift_java_field_copy(jarray array, const char *name, int kind);

/* Where a struct has the number of its object, or NULL. */
static inline jint *kernlift_java_identity(const kernlift_java_member *type, unsigned char *item) {
    for (const kernlift_java_member *row = type + 1; row->kind; row++)
        if (row->kind == KERNLIFT_JAVA_IS_IDENTITY) return (jint *)(void *)(item + row->offset);
    return NULL;
}

static inline void kernlift_java_get_field(JNIEnv *env, jobject object, jfieldID field, int kind, void *target) {
#define KERNLIFT_JAVA_CASE(letter, Name, type) if (kind == letter) *(type *)target = KERNLIFT_JNI(env)->Get##Name##Field(env, object, field);
    KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
}

static inline void kernlift_java_set_field(JNIEnv *env, jobject object, jfieldID field, int kind, const void *source) {
#define KERNLIFT_JAVA_CASE(letter, Name, type) if (kind == letter) KERNLIFT_JNI(env)->Set##Name##Field(env, object, field, *(const type *)source);
    KERNLIFT_JAVA_KINDS(KERNLIFT_JAVA_CASE)
#undef KERNLIFT_JAVA_CASE
}

static inline int kernlift_java_is_exactly(JNIEnv *env, jobject object, jclass wanted) {
    const jclass type = KERNLIFT_JNI(env)->GetObjectClass(env, object);
    const int is_so = KERNLIFT_JNI(env)->IsSameObject(env, type, wanted);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, type);
    return is_so;
}

/* Fills the struct for an object that `name` leads to, which may be null. Gives whether a kernel may use it. */
static inline int kernlift_java_gather(kernlift_java_registry *registry, const kernlift_java_member *type, jobject object,
                                       unsigned char *item, const char *name) {
    JNIEnv *env = registry->env;
    const kernlift_java_binding *binding = kernlift_java_bound(registry, type);
    jint *identity = kernlift_java_identity(type, item), number = KERNLIFT_JAVA_NULL;
    int is_usable = 1;
    if (object && !binding && !(binding = kernlift_java_bind(registry, type, KERNLIFT_JNI(env)->GetObjectClass(env, object)))) return 0;
    if (object && !KERNLIFT_JNI(env)->IsInstanceOf(env, object, binding->declared))
        return kernlift_java_object_to(registry, type->owner, "is not the class that the kernel was generated for");
    if (object && (identity || type->flags & KERNLIFT_JAVA_CHANGED))
        number = kernlift_java_number(registry, object, type->flags & KERNLIFT_JAVA_CHANGED ? KERNLIFT_JAVA_AS_CHANGED : 0, name);
    /* Null has zeros beside its number, as in a kernel. */
    if (!object) memset(item, 0, (size_t)type->offset);
    if (identity) *identity = number;
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        const int is_reference = row->type || row->flags & KERNLIFT_JAVA_IS_ARRAY;
        const jobject inner = object && is_reference ? KERNLIFT_JNI(env)->GetObjectField(env, object, binding->fields[row - type]) : NULL;
        if (row->type) {
            jint *inner_identity = kernlift_java_identity(row->type, item + row->offset);
            is_usable &= kernlift_java_gather(registry, row->type, inner, item + row->offset, name);
            if (!object && inner_identity) *inner_identity = 0;
        } else if (is_reference) {
            kernlift_java_copy *copy = kernlift_java_field_copy((jarray)inner, name, row->kind);
            *(void **)(void *)(item + row->offset) = kernlift_java_elements(copy);
            *(jint *)(void *)(item + row[1].offset) = copy->length;
            is_usable &= inner != NULL;
        } else if (object && row->name) {
            kernlift_java_get_field(env, object, binding->fields[row - type], row->kind, item + row->offset);
        }
        if (inner) KERNLIFT_JNI(env)->DeleteLocalRef(env, inner);
    }
    if (!object) return (type->flags & KERNLIFT_JAVA_NULLABLE) != 0;
    return is_usable && (!(type->flags & KERNLIFT_JAVA_EXACT) || kernlift_java_is_exactly(env, object, binding->declared));
}

/* A fingerprint of a struct's numbers, without its padding. */
static inline uint64_t kernlift_java_contents(const kernlift_java_member *type, const unsigned char *item) {
    uint64_t hash = (uintptr_t)type;
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        uint64_t bits = row->type ? kernlift_java_contents(row->type, item + row->offset) : 0;
        if (!row->type) memcpy(&bits, item + row->offset, kernlift_java_size(row->name ? row->kind : 'I', 1));
        hash = (hash ^ bits) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    return hash;
}

/* The first pass. It keeps the contents of those new objects of which a kernel may have stored one twice. */
typedef struct {
    kernlift_java_registry *registry;
    const kernlift_java_member *repeated; /* the class of one of them */
    uint64_t *contents;
    size_t count, capacity;
} kernlift_java_maker;

static inline int kernlift_java_note_contents(kernlift_java_maker *maker, const kernlift_java_member *type, const unsigned char *item) {
    if (maker->count == maker->capacity) {
        void *contents = realloc(maker->contents, (maker->capacity = 2 * maker->capacity + 256) * sizeof *maker->contents);
        if (!contents) return kernlift_java_object_to(maker->registry, "the host", "is out of memory");
        maker->contents = (uint64_t *)contents;
    }
    maker->repeated = type;
    maker->contents[maker->count++] = kernlift_java_contents(type, item);
    return 1;
}

static inline int kernlift_java_compare_contents(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Ends the first pass. Two such objects that are alike could be one object, or two. */
static inline void kernlift_java_close_maker(kernlift_java_maker *maker) {
    if (maker->count) qsort(maker->contents, maker->count, sizeof *maker->contents, kernlift_java_compare_contents);
    for (size_t at = 1; at < maker->count; at++)
        if (maker->contents[at] == maker->contents[at - 1])
            kernlift_java_object_to(maker->registry, maker->repeated->owner, "has two equal new objects, which the loop may have made as one");
    free(maker->contents);
}

/* The object that a struct with a number stands for. */
static inline jobject kernlift_java_referent(const kernlift_java_registry *registry, const kernlift_java_member *type, unsigned char *item) {
    const jint number = *kernlift_java_identity(type, item);
    return number > 0 ? registry->entries[number].object : NULL;
}

/* Finds the class of a field of `holder`, of which there has been no object so far. */
KERNLIFT_JVM_COLD int kernlift_java_bind_field(kernlift_java_registry *registry, const kernlift_java_binding *holder, const kernlift_java_member *row) {
    const jobject field = kernlift_java_reflected(registry->env, holder->declared, row);
    const jclass type = (jclass)kernlift_jvm_call(registry->env, field, NULL, "getType", "()Ljava/lang/Class;");
    KERNLIFT_JNI(registry->env)->DeleteLocalRef(registry->env, field);
    return kernlift_java_bind(registry, row->type, type) != NULL;
}

/* Makes the objects that are new in a struct whose class is bound, and gives their structs numbers.
 * The kernel has done the work of their constructors. Gives 0 on an objection. */
static inline int kernlift_java_make(kernlift_java_maker *maker, const kernlift_java_member *type, unsigned char *item) {
    kernlift_java_registry *registry = maker->registry;
    JNIEnv *env = registry->env;
    const kernlift_java_binding *binding = kernlift_java_bound(registry, type);
    jint *identity = kernlift_java_identity(type, item);
    const int is_new = identity && *identity == KERNLIFT_JAVA_NEW;
    jobject object;
    if (identity && !is_new && (*identity == KERNLIFT_JAVA_NULL || !(type->flags & KERNLIFT_JAVA_IN_PLACE))) return 1;
    if (is_new && type->flags & KERNLIFT_JAVA_REPEATED && !kernlift_java_note_contents(maker, type, item)) return 0;
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        const jint *inner = row->type ? kernlift_java_identity(row->type, item + row->offset) : NULL;
        if (inner && *inner == KERNLIFT_JAVA_NEW && !kernlift_java_bound(registry, row->type) && !kernlift_java_bind_field(registry, binding, row)) return 0;
        if (row->type && !kernlift_java_make(maker, row->type, item + row->offset)) return 0;
    }
    if (!is_new) return 1;
    if (!(object = KERNLIFT_JNI(env)->AllocObject(env, binding->declared))) return kernlift_java_run_short(registry);
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        if (row->type)
            KERNLIFT_JNI(env)->SetObjectField(env, object, binding->fields[row - type], kernlift_java_referent(registry, row->type, item + row->offset));
        else if (row->name)
            kernlift_java_set_field(env, object, binding->fields[row - type], row->kind, item + row->offset);
    }
    *identity = kernlift_java_enrol(registry, object, (unsigned)registry->count);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, object);
    return *identity;
}

/* Whether a struct stands for another object than it did. */
static inline int kernlift_java_is_replaced(const kernlift_java_member *type, unsigned char *after, unsigned char *before) {
    const jint *identity = kernlift_java_identity(type, after);
    return identity && *identity != *kernlift_java_identity(type, before);
}

static inline int kernlift_java_has_changed(const kernlift_java_copy *copy, const unsigned char *after, jint at) {
    return memcmp(after, copy->snapshot + (size_t)at * copy->item_size, copy->item_size) != 0;
}

/* The first pass over a copy that may have been written. */
static inline void kernlift_java_make_all(kernlift_java_maker *maker, kernlift_java_copy *copy) {
    kernlift_java_registry *registry = maker->registry;
    JNIEnv *env = registry->env;
    const kernlift_java_member *type = copy->type;
    const jclass array = copy->dimensions ? KERNLIFT_JNI(env)->GetObjectClass(env, copy->object) : NULL;
    const jclass component = (jclass)kernlift_jvm_call(env, array, NULL, "getComponentType", "()Ljava/lang/Class;");
    /* An array of a subclass rejects some objects, also those that a later store has replaced. */
    if (component && !(type->flags & KERNLIFT_JAVA_IN_PLACE)) {
        const kernlift_java_binding *binding = kernlift_java_bound(registry, type);
        if (!binding) binding = kernlift_java_bind(registry, type, (jclass)KERNLIFT_JNI(env)->NewLocalRef(env, component));
        if (binding && !KERNLIFT_JNI(env)->IsAssignableFrom(env, binding->declared, component))
            kernlift_java_object_to(registry, type->owner, "is stored into an array of a subclass");
    }
    for (jint at = 0; at < copy->length && !*registry->objection; at++) {
        unsigned char *after = kernlift_java_elements(copy) + (size_t)at * copy->item_size;
        if (!kernlift_java_has_changed(copy, after, at)) continue;
        if (!kernlift_java_bound(registry, type) && !kernlift_java_bind(registry, type, (jclass)KERNLIFT_JNI(env)->NewLocalRef(env, component))) break;
        if (!kernlift_java_make(maker, type, after) || !kernlift_java_is_replaced(type, after, copy->snapshot + (size_t)at * copy->item_size)) continue;
        if (!component || !KERNLIFT_JNI(env)->IsInstanceOf(env, kernlift_java_referent(registry, type, after), component))
            kernlift_java_object_to(registry, "the code", "would throw an exception");
    }
    KERNLIFT_JNI(env)->DeleteLocalRef(env, component);
    KERNLIFT_JNI(env)->DeleteLocalRef(env, array);
}

/* Stores the fields that have changed. Other threads may own the rest. */
static inline void kernlift_java_scatter(kernlift_java_registry *registry, const kernlift_java_member *type, jobject object,
                                         unsigned char *after, unsigned char *before) {
    JNIEnv *env = registry->env;
    const kernlift_java_binding *binding = kernlift_java_bound(registry, type);
    if (!object || !binding || !(type->flags & KERNLIFT_JAVA_IN_PLACE)) return;
    for (const kernlift_java_member *row = type + 1; row->kind; row++) {
        const jfieldID field = binding->fields[row - type];
        unsigned char *now = after + row->offset, *then = before + row->offset;
        if (row->type && kernlift_java_is_replaced(row->type, now, then)) {
            KERNLIFT_JNI(env)->SetObjectField(env, object, field, kernlift_java_referent(registry, row->type, now));
        } else if (row->type && row->type->flags & KERNLIFT_JAVA_IN_PLACE) {
            const jobject inner = KERNLIFT_JNI(env)->GetObjectField(env, object, field);
            kernlift_java_scatter(registry, row->type, inner, now, then);
            KERNLIFT_JNI(env)->DeleteLocalRef(env, inner);
        } else if (row->name && !row->type && !row->flags && kernlift_java_differs(now, then, kernlift_java_size(row->kind, 1))) {
            kernlift_java_set_field(env, object, field, row->kind, now);
        }
    }
}

/* The second pass. */
static inline void kernlift_java_store_objects(kernlift_java_registry *registry, kernlift_java_copy *copy) {
    JNIEnv *env = registry->env;
    for (jint at = 0; at < copy->length; at++) {
        unsigned char *after = kernlift_java_elements(copy) + (size_t)at * copy->item_size, *before = copy->snapshot + (size_t)at * copy->item_size;
        if (!kernlift_java_has_changed(copy, after, at)) continue;
        if (kernlift_java_is_replaced(copy->type, after, before)) {
            KERNLIFT_JNI(env)->SetObjectArrayElement(env, (jobjectArray)copy->object, at, kernlift_java_referent(registry, copy->type, after));
            KERNLIFT_JNI(env)->ExceptionCheck(env);
        } else {
            const jobject object = kernlift_java_element(env, copy, at);
            kernlift_java_scatter(registry, copy->type, object, after, before);
            KERNLIFT_JNI(env)->DeleteLocalRef(env, object);
        }
    }
}

#endif
