/* kernlift runtime: reads the class files of a running Java program, and initialises none.
 *
 * Chapter 4 of the JVM's specification has the format. A file may have been replaced since its class
 * was loaded, so no code is used before the JVM's tool interface has shown it to be what runs. */
#ifndef KERNLIFT_JAVA_CLASS_H
#define KERNLIFT_JAVA_CLASS_H

#include <jvmti.h>

#include "../include/platform.h"

#ifndef KERNLIFT_JNI
#ifdef __cplusplus
#define KERNLIFT_JNI(env) (env)->functions
#else
#define KERNLIFT_JNI(env) (*(env))
#endif
#endif

/* What runs once for a kernel is not worth a compiler's time. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define KERNLIFT_JVM_COLD static __attribute__((__optimize__("O0"), __unused__))
#elif defined(__GNUC__) || defined(__clang__)
#define KERNLIFT_JVM_COLD static __attribute__((__cold__, __noinline__, __unused__))
#else
#define KERNLIFT_JVM_COLD static inline
#endif

enum {
    KERNLIFT_JVM_PRIVATE = 0x2, KERNLIFT_JVM_STATIC = 0x8, KERNLIFT_JVM_FINAL = 0x10, KERNLIFT_JVM_SYNCHRONIZED = 0x20,
    KERNLIFT_JVM_VOLATILE = 0x40, KERNLIFT_JVM_INTERFACE = 0x200, KERNLIFT_JVM_SYNTHETIC = 0x1000
};

typedef struct {
    struct kernlift_jvm_class *owner;
    const char *name, *type;
    int flags, is_method;
    const unsigned char *code, *handlers; /* the latter begin with their number */
    int code_size, slot_count;
    int is_confirmed;                          /* as what the JVM has loaded */
    const struct kernlift_jvm_class *read_for; /* the last class whose initialiser was followed into it */
} kernlift_jvm_member;

typedef struct kernlift_jvm_class {
    struct kernlift_jvm_class *next;
    jclass object;
    const char *name; /* as in "org/lab/Main$1" */
    int flags, parent;
    const unsigned char **pool, *pool_end; /* each entry begins with its tag */
    const char **texts;
    int pool_count, member_count;
    const unsigned char *interfaces, *bootstraps; /* each begin with their number */
    kernlift_jvm_member *members;
    int is_used;     /* in a way that initialises it */
    int is_followed; /* by the search for what an initialiser does */
} kernlift_jvm_class;

/* One look at the program. Running out of memory, like a class that cannot be read, sets `unread`. */
typedef struct {
    JNIEnv *env;
    jvmtiEnv *tool;
    kernlift_jvm_class *classes;
    const char *unread;
    void **memory; /* each piece begins with the address of the one before */
} kernlift_jvm;

KERNLIFT_JVM_COLD void *kernlift_jvm_allocate(kernlift_jvm *jvm, size_t count, size_t size) {
    void **piece = (void **)calloc(1, 2 * sizeof(double) + count * size);
    if (!piece) return jvm->unread = "the program", (void *)NULL;
    *piece = jvm->memory;
    jvm->memory = piece;
    return (char *)piece + 2 * sizeof(double);
}

#define KERNLIFT_JVM_NEW(jvm, type, count) ((type *)kernlift_jvm_allocate(jvm, (size_t)(count), sizeof(type)))

KERNLIFT_JVM_COLD void kernlift_jvm_close(kernlift_jvm *jvm) {
    for (const kernlift_jvm_class *type = jvm->classes; type; type = type->next)
        KERNLIFT_JNI(jvm->env)->DeleteGlobalRef(jvm->env, type->object);
    while (jvm->memory) {
        void **piece = jvm->memory;
        jvm->memory = (void **)*piece;
        free(piece);
    }
}

/* Drops an exception, and gives whether there was one. */
KERNLIFT_JVM_COLD int kernlift_jvm_threw(JNIEnv *env) {
    const int threw = KERNLIFT_JNI(env)->ExceptionCheck(env);
    KERNLIFT_JNI(env)->ExceptionClear(env);
    return threw;
}

/* Calls a method of `object`, or else a constructor or a static method of the JDK's class `owner`.
 * Gives NULL if there is neither, or if it throws or returns nothing. */
KERNLIFT_JVM_COLD jobject kernlift_jvm_call(JNIEnv *env, jobject object, const char *owner, const char *name, const char *type, ...) {
    const jclass found = object ? KERNLIFT_JNI(env)->GetObjectClass(env, object) : owner ? KERNLIFT_JNI(env)->FindClass(env, owner) : NULL;
    const jmethodID method = !found ? NULL :
        (object || *name == '<' ? KERNLIFT_JNI(env)->GetMethodID : KERNLIFT_JNI(env)->GetStaticMethodID)(env, found, name, type);
    jobject result = NULL;
    va_list arguments;
    va_start(arguments, type);
    if (method && !object)
        result = (*name == '<' ? KERNLIFT_JNI(env)->NewObjectV : KERNLIFT_JNI(env)->CallStaticObjectMethodV)(env, found, method, arguments);
    else if (method && strstr(type, ")V"))
        KERNLIFT_JNI(env)->CallVoidMethodV(env, object, method, arguments);
    else if (method)
        result = KERNLIFT_JNI(env)->CallObjectMethodV(env, object, method, arguments);
    va_end(arguments);
    if (kernlift_jvm_threw(env)) result = NULL;
    KERNLIFT_JNI(env)->DeleteLocalRef(env, found);
    return result;
}

/* Class.forName. */
KERNLIFT_JVM_COLD jclass kernlift_jvm_for_name(kernlift_jvm *jvm, const char *name, jboolean initialises, jobject loader) {
    char *dotted = KERNLIFT_JVM_NEW(jvm, char, strlen(name) + 1);
    jstring text;
    for (size_t at = 0; dotted && name[at]; at++) dotted[at] = name[at] == '/' ? '.' : name[at];
    text = dotted ? KERNLIFT_JNI(jvm->env)->NewStringUTF(jvm->env, dotted) : NULL;
    if (kernlift_jvm_threw(jvm->env) || !text) return NULL;
    return (jclass)kernlift_jvm_call(jvm->env, NULL, "java/lang/Class", "forName",
        "(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;", text, initialises, loader);
}

KERNLIFT_JVM_COLD jobject kernlift_jvm_loader(JNIEnv *env, jclass type) {
    return kernlift_jvm_call(env, type, NULL, "getClassLoader", "()Ljava/lang/ClassLoader;");
}

static inline int kernlift_jvm_u2(const unsigned char *at) { return at[0] << 8 | at[1]; }
static inline uint32_t kernlift_jvm_u4(const unsigned char *at) { return (uint32_t)kernlift_jvm_u2(at) << 16 | (uint32_t)kernlift_jvm_u2(at + 2); }

static inline const char *kernlift_jvm_text(const kernlift_jvm_class *type, int index) {
    return index < type->pool_count && type->texts[index] ? type->texts[index] : "";
}

/* The first or the second index in an entry of the pool. */
static inline int kernlift_jvm_link(const kernlift_jvm_class *type, int index, int which) {
    return index < type->pool_count && type->pool[index] ? kernlift_jvm_u2(type->pool[index] + 1 + 2 * which) : 0;
}

typedef struct {
    const unsigned char *at, *end;
    int is_short;
} kernlift_jvm_reader;

/* The next bytes. A file that is too short stands still, and has some zeros after its end. */
KERNLIFT_JVM_COLD const unsigned char *kernlift_jvm_take(kernlift_jvm_reader *reader, size_t size) {
    reader->is_short |= size > (size_t)(reader->end - reader->at);
    if (reader->is_short) return reader->at = reader->end;
    return (reader->at += size) - size;
}

static inline int kernlift_jvm_next(kernlift_jvm_reader *reader) { return kernlift_jvm_u2(kernlift_jvm_take(reader, 2)); }

/* Passes a list of attributes, and gives a reader for the one of this name, which may be empty. */
KERNLIFT_JVM_COLD kernlift_jvm_reader kernlift_jvm_attribute(const kernlift_jvm_class *type, kernlift_jvm_reader *reader, const char *name) {
    kernlift_jvm_reader found = {reader->end, reader->end, 0};
    for (int count = kernlift_jvm_next(reader); count > 0; count--) {
        const int is_wanted = !strcmp(kernlift_jvm_text(type, kernlift_jvm_next(reader)), name);
        const unsigned char *start = kernlift_jvm_take(reader, kernlift_jvm_u4(kernlift_jvm_take(reader, 4)));
        if (is_wanted) found.at = start, found.end = reader->at;
    }
    return found;
}

KERNLIFT_JVM_COLD int kernlift_jvm_read_pool(kernlift_jvm *jvm, kernlift_jvm_class *type, kernlift_jvm_reader *reader) {
    /* The size of an entry, by its tag. */
    static const char sizes[] = "020448822444400324422";
    type->pool_count = kernlift_jvm_next(reader);
    type->pool = KERNLIFT_JVM_NEW(jvm, const unsigned char *, type->pool_count + 2);
    type->texts = KERNLIFT_JVM_NEW(jvm, const char *, type->pool_count);
    for (int index = 1; index < type->pool_count && !jvm->unread; index++) {
        const int tag = *(type->pool[index] = kernlift_jvm_take(reader, 1));
        const int size = tag == 1 ? kernlift_jvm_next(reader) : tag < (int)sizeof sizes - 1 ? sizes[tag] - '0' : 0;
        const unsigned char *bytes = kernlift_jvm_take(reader, (size_t)size);
        char *text = tag == 1 ? KERNLIFT_JVM_NEW(jvm, char, size + 1) : NULL;
        if (reader->is_short || (tag != 1 && size == 0)) return 0;
        if (text) type->texts[index] = (const char *)memcpy(text, bytes, (size_t)size);
        index += tag == 5 || tag == 6;
    }
    type->pool_end = reader->at;
    return !jvm->unread;
}

KERNLIFT_JVM_COLD int kernlift_jvm_parse(kernlift_jvm *jvm, kernlift_jvm_class *type, kernlift_jvm_reader reader) {
    kernlift_jvm_take(&reader, 8);
    if (!kernlift_jvm_read_pool(jvm, type, &reader)) return 0;
    type->flags = kernlift_jvm_next(&reader);
    kernlift_jvm_next(&reader);
    type->parent = kernlift_jvm_next(&reader);
    type->interfaces = reader.at;
    kernlift_jvm_take(&reader, 2 * (size_t)kernlift_jvm_next(&reader));
    /* No member takes fewer than eight bytes. */
    if (!(type->members = KERNLIFT_JVM_NEW(jvm, kernlift_jvm_member, (reader.end - reader.at) / 8 + 1))) return 0;
    for (int is_method = 0; is_method < 2; is_method++) {
        for (int count = kernlift_jvm_next(&reader); count > 0 && !reader.is_short; count--) {
            kernlift_jvm_member *member = &type->members[type->member_count++];
            kernlift_jvm_reader code;
            member->owner = type;
            member->is_method = is_method;
            member->flags = kernlift_jvm_next(&reader);
            member->name = kernlift_jvm_text(type, kernlift_jvm_next(&reader));
            member->type = kernlift_jvm_text(type, kernlift_jvm_next(&reader));
            code = kernlift_jvm_attribute(type, &reader, "Code");
            member->slot_count = kernlift_jvm_u2(kernlift_jvm_take(&code, 4) + 2);
            member->code_size = kernlift_jvm_u2(kernlift_jvm_take(&code, 4) + 2);
            member->code = kernlift_jvm_take(&code, (size_t)member->code_size);
            member->handlers = code.at;
            kernlift_jvm_take(&code, 8 * (size_t)kernlift_jvm_next(&code));
            if (code.is_short) member->code = NULL;
        }
    }
    type->bootstraps = kernlift_jvm_attribute(type, &reader, "BootstrapMethods").at;
    return !reader.is_short;
}

/* Reads the file of a class that is loaded. */
KERNLIFT_JVM_COLD kernlift_jvm_class *kernlift_jvm_read(kernlift_jvm *jvm, jclass object, const char *name) {
    JNIEnv *env = jvm->env;
    kernlift_jvm_class *type = KERNLIFT_JVM_NEW(jvm, kernlift_jvm_class, 1);
    char *path = KERNLIFT_JVM_NEW(jvm, char, strlen(name) + sizeof "/.class");
    jobject text, stream, bytes;
    if (jvm->unread || !object || !(type->object = (jclass)KERNLIFT_JNI(env)->NewGlobalRef(env, object))) return NULL;
    type->name = "";
    type->next = jvm->classes;
    jvm->classes = type;
    text = KERNLIFT_JNI(env)->NewStringUTF(env, strcat(strcat(strcpy(path, "/"), name), ".class"));
    if (kernlift_jvm_threw(env)) return NULL;
    stream = kernlift_jvm_call(env, object, NULL, "getResourceAsStream", "(Ljava/lang/String;)Ljava/io/InputStream;", text);
    bytes = kernlift_jvm_call(env, stream, NULL, "readAllBytes", "()[B");
    kernlift_jvm_call(env, stream, NULL, "close", "()V");
    if (bytes) {
        const jint size = KERNLIFT_JNI(env)->GetArrayLength(env, (jarray)bytes);
        unsigned char *copy = KERNLIFT_JVM_NEW(jvm, unsigned char, (size_t)size + 8);
        const kernlift_jvm_reader reader = {copy, copy ? copy + size : NULL, 0};
        if (copy) KERNLIFT_JNI(env)->GetByteArrayRegion(env, (jbyteArray)bytes, 0, size, (jbyte *)copy);
        if (copy && !kernlift_jvm_threw(env) && kernlift_jvm_parse(jvm, type, reader)) type->name = name;
    }
    return *type->name ? type : NULL;
}

/* "Inner" for "org/lab/Outer$1Inner", and for "org.lab.Outer$1Inner". */
static inline const char *kernlift_jvm_simple_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (strchr("/.$", *at)) name = at + 1;
    return name + strspn(name, "0123456789");
}

static inline int kernlift_jvm_is_jdk(const char *name) { return !*name || *name == '[' || !strncmp(name, "java/", 5); }

/* The class that an entry of the pool names. NULL for one of the JDK's. */
KERNLIFT_JVM_COLD kernlift_jvm_class *kernlift_jvm_class_at(kernlift_jvm *jvm, const kernlift_jvm_class *from, int index) {
    const char *name = kernlift_jvm_text(from, kernlift_jvm_link(from, index, 0));
    kernlift_jvm_class *type = jvm->classes;
    if (jvm->unread || kernlift_jvm_is_jdk(name)) return NULL;
    while (type && strcmp(type->name, name) != 0) type = type->next;
    if (!type && KERNLIFT_JNI(jvm->env)->PushLocalFrame(jvm->env, 16) == 0) {
        type = kernlift_jvm_read(jvm, kernlift_jvm_for_name(jvm, name, JNI_FALSE, kernlift_jvm_loader(jvm->env, from->object)), name);
        KERNLIFT_JNI(jvm->env)->PopLocalFrame(jvm->env, NULL);
    }
    if (kernlift_jvm_threw(jvm->env) || !type) jvm->unread = name;
    return type;
}

static inline int kernlift_jvm_parent_count(const kernlift_jvm_class *type) { return 1 + kernlift_jvm_u2(type->interfaces); }

/* The superclass, and then the interfaces. */
KERNLIFT_JVM_COLD kernlift_jvm_class *kernlift_jvm_parent(kernlift_jvm *jvm, const kernlift_jvm_class *type, int number) {
    return kernlift_jvm_class_at(jvm, type, number ? kernlift_jvm_u2(type->interfaces + 2 * number) : type->parent);
}

KERNLIFT_JVM_COLD kernlift_jvm_member *kernlift_jvm_declared(const kernlift_jvm_class *type, const char *name, const char *descriptor) {
    for (int at = 0; at < type->member_count; at++)
        if (!strcmp(type->members[at].name, name) && !strcmp(type->members[at].type, descriptor)) return &type->members[at];
    return NULL;
}

/* A member that a class declares or inherits. For a field, interfaces come before the superclass. */
KERNLIFT_JVM_COLD kernlift_jvm_member *kernlift_jvm_find(kernlift_jvm *jvm, const kernlift_jvm_class *type, const char *name, const char *descriptor) {
    kernlift_jvm_member *found = type ? kernlift_jvm_declared(type, name, descriptor) : NULL;
    const int count = type ? kernlift_jvm_parent_count(type) : 0;
    for (int at = 0; at < count && !found; at++)
        found = kernlift_jvm_find(jvm, kernlift_jvm_parent(jvm, type, (at + (*descriptor != '(')) % count), name, descriptor);
    return found;
}

/* A field or a method, as the pool names it. */
typedef struct {
    int class_index;
    const char *owner, *name, *type;
} kernlift_jvm_reference;

KERNLIFT_JVM_COLD kernlift_jvm_reference kernlift_jvm_reference_at(const kernlift_jvm_class *from, int index) {
    const int owner = kernlift_jvm_link(from, index, 0), both = kernlift_jvm_link(from, index, 1);
    const kernlift_jvm_reference reference = {owner, kernlift_jvm_text(from, kernlift_jvm_link(from, owner, 0)),
        kernlift_jvm_text(from, kernlift_jvm_link(from, both, 0)), kernlift_jvm_text(from, kernlift_jvm_link(from, both, 1))};
    return reference;
}

KERNLIFT_JVM_COLD kernlift_jvm_member *kernlift_jvm_resolve(kernlift_jvm *jvm, const kernlift_jvm_class *from, kernlift_jvm_reference reference) {
    return kernlift_jvm_find(jvm, kernlift_jvm_class_at(jvm, from, reference.class_index), reference.name, reference.type);
}

/* Whether a class is final, or anonymous, which javac does not mark so. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_last(const kernlift_jvm_class *type) {
    const char *last = strrchr(type->name, '$');
    return type->flags & KERNLIFT_JVM_FINAL || (last && last[1] && !last[1 + strspn(last + 1, "0123456789")]);
}

/* The method that a call runs, if the program has it and there is no other that it might run. */
KERNLIFT_JVM_COLD kernlift_jvm_member *kernlift_jvm_callee(kernlift_jvm *jvm, const kernlift_jvm_class *from, kernlift_jvm_reference reference) {
    kernlift_jvm_member *method = kernlift_jvm_resolve(jvm, from, reference);
    if (!method || !method->code || method->flags & KERNLIFT_JVM_SYNCHRONIZED) return NULL;
    return method->flags & (KERNLIFT_JVM_PRIVATE | KERNLIFT_JVM_STATIC | KERNLIFT_JVM_FINAL) || *method->name == '<' ||
        kernlift_jvm_is_last(kernlift_jvm_class_at(jvm, from, reference.class_index)) ? method : NULL;
}

/* The method of the lambda or the reference that an invokedynamic makes. Its name is empty for any other. */
KERNLIFT_JVM_COLD kernlift_jvm_reference kernlift_jvm_lambda_at(const kernlift_jvm_class *from, int index) {
    const unsigned char *entry = from->bootstraps + 2;
    int factory;
    for (int number = kernlift_jvm_link(from, index, 0); number > 0; number--) entry += 4 + 2 * kernlift_jvm_u2(entry + 2);
    factory = kernlift_jvm_u2(from->pool[kernlift_jvm_u2(entry)] + 2);
    if (strcmp(kernlift_jvm_reference_at(from, factory).owner, "java/lang/invoke/LambdaMetafactory") != 0) return kernlift_jvm_reference_at(from, 0);
    return kernlift_jvm_reference_at(from, kernlift_jvm_u2(from->pool[kernlift_jvm_u2(entry + 6)] + 2));
}

static inline void kernlift_jvm_release(jvmtiEnv *tool, void *memory) { KERNLIFT_JNI(tool)->Deallocate(tool, (unsigned char *)memory); }

KERNLIFT_JVM_COLD int kernlift_jvm_is_named(jvmtiEnv *tool, jmethodID method, const char *name, const char *descriptor) {
    char *found_name = NULL, *found_type = NULL;
    const int is_so = KERNLIFT_JNI(tool)->GetMethodName(tool, method, &found_name, &found_type, NULL) == JVMTI_ERROR_NONE &&
        !strcmp(found_name, name) && !strcmp(found_type, descriptor);
    kernlift_jvm_release(tool, found_name);
    kernlift_jvm_release(tool, found_type);
    return is_so;
}

/* Whether the JVM has this very code, and the pool that it refers to. Sets `unread` if not. */
KERNLIFT_JVM_COLD int kernlift_jvm_confirm(kernlift_jvm *jvm, kernlift_jvm_member *method) {
    jvmtiEnv *tool = jvm->tool;
    const kernlift_jvm_class *type = method->owner;
    const size_t pool_size = (size_t)(type->pool_end - type->pool[1]);
    unsigned char *pool = NULL, *code = NULL;
    jint count = 0, entries = 0, size = 0, code_size = 0;
    jmethodID *methods = NULL;
    if (method->is_confirmed || jvm->unread) return !jvm->unread;
    /* This links the class, and does not initialise it. */
    KERNLIFT_JNI(jvm->env)->DeleteLocalRef(jvm->env,
        kernlift_jvm_call(jvm->env, type->object, NULL, "getConstructors", "()[Ljava/lang/reflect/Constructor;"));
    KERNLIFT_JNI(tool)->GetConstantPool(tool, type->object, &entries, &size, &pool);
    KERNLIFT_JNI(tool)->GetClassMethods(tool, type->object, &count, &methods);
    for (jint at = 0; at < count && !code; at++)
        if (kernlift_jvm_is_named(tool, methods[at], method->name, method->type)) KERNLIFT_JNI(tool)->GetBytecodes(tool, methods[at], &code_size, &code);
    method->is_confirmed = pool && code && method->code && (size_t)size >= pool_size && code_size == method->code_size &&
        !memcmp(pool, type->pool[1], pool_size) && !memcmp(code, method->code, (size_t)code_size);
    kernlift_jvm_release(tool, pool);
    kernlift_jvm_release(tool, code);
    kernlift_jvm_release(tool, methods);
    if (!method->is_confirmed) jvm->unread = type->name;
    return method->is_confirmed;
}

#endif
