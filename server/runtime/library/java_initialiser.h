/* kernlift runtime: whether a kernel may use a Java class that the loop would be the first to use.
 *
 * Only the loop knows whether and when that happens. So a kernel waits until the class is initialised,
 * unless nobody can tell when that is done: the initialiser computes with its own class's variables
 * and new objects alone, and has been seen to end without an exception in a copy of the class. */
#ifndef KERNLIFT_JAVA_INITIALISER_H
#define KERNLIFT_JAVA_INITIALISER_H

#include "java_code.h"

KERNLIFT_JVM_COLD int kernlift_jvm_is_initialised(jvmtiEnv *tool, jclass type) {
    jint status = 0;
    KERNLIFT_JNI(tool)->GetClassStatus(tool, type, &status);
    return (status & (JVMTI_CLASS_STATUS_INITIALIZED | JVMTI_CLASS_STATUS_ERROR)) == JVMTI_CLASS_STATUS_INITIALIZED;
}

/* Whether this thread is in the initialiser of a class, which then counts as initialised for it. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_initialising(JNIEnv *env, jvmtiEnv *tool, jclass type) {
    jmethodID method;
    jlocation location;
    int is_so = 0;
    for (jint depth = 0; !is_so && KERNLIFT_JNI(tool)->GetFrameLocation(tool, NULL, depth, &method, &location) == JVMTI_ERROR_NONE; depth++) {
        jclass owner = NULL;
        if (kernlift_jvm_is_named(tool, method, "<clinit>", "()V")) KERNLIFT_JNI(tool)->GetMethodDeclaringClass(tool, method, &owner);
        is_so = owner && KERNLIFT_JNI(env)->IsSameObject(env, owner, type);
        KERNLIFT_JNI(env)->DeleteLocalRef(env, owner);
    }
    return is_so;
}

/* Whether a method of the JDK does nothing but work on its arguments. The first pattern that fits decides. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_pure(kernlift_jvm_reference method) {
    static const char *const patterns[] = {
        "-Math.random", "-Integer.getInteger", "-Long.getLong", "+lang/Math.", "+lang/StrictMath.", "+lang/Integer.", "+lang/Long.",
        "+lang/Float.", "+lang/Double.", "+lang/Object.<init>", "+lang/Enum.<init>", "+lang/Enum.ordinal", "+lang/Record.<init>",
        "+lang/String.length", "+lang/String.charAt", "+lang/String.toCharArray", "+lang/System.arraycopy",
        "+lang/Class.desiredAssertionStatus", "+lang/AssertionError.<init>()", "+Exception.<init>()", "+Exception.<init>(Ljava/lang/String;)",
        "+util/Arrays.fill", "+util/Arrays.copyOf", "+util/Arrays.setAll", "+util/Objects.requireNonNull(Ljava/lang/Object;)",
        "+util/Random.<init>(J)", "+util/Random.next", "+util/SplittableRandom.<init>(J)", "+util/SplittableRandom.next",
        "+util/Random.ints", "+util/Random.longs", "+util/Random.doubles", "+util/Arrays.stream", "-Stream.parallel",
        "+stream/IntStream.", "+stream/LongStream.", "+stream/DoubleStream."};
    char text[KERNLIFT_REASON_SIZE];
    if (*method.owner == '[') return !strcmp(method.name, "clone");
    snprintf(text, sizeof text, "%s.%s%s", method.owner, method.name, method.type);
    for (size_t at = 0; at < sizeof patterns / sizeof *patterns; at++)
        if (strstr(text, patterns[at] + 1)) return *patterns[at] == '+';
    return 0;
}

KERNLIFT_JVM_COLD int kernlift_jvm_is_unnoticed(kernlift_jvm *jvm, kernlift_jvm_class *type);

/* Whether a method, and all that it calls, keeps to the static variables of `type`. */
KERNLIFT_JVM_COLD int kernlift_jvm_keeps_to(kernlift_jvm *jvm, kernlift_jvm_member *method, const kernlift_jvm_class *type, int depth) {
    const kernlift_jvm_class *from = method ? method->owner : NULL;
    kernlift_jvm_instruction found;
    if (!method || depth > 32 || !kernlift_jvm_confirm(jvm, method)) return 0;
    if (method->read_for == type) return 1;
    method->read_for = type;
    for (int at = 0; at < method->code_size; at = found.next) {
        kernlift_jvm_reference reference;
        kernlift_jvm_member *member;
        found = kernlift_jvm_decode(method, at);
        if (found.code == KERNLIFT_GETSTATIC || found.code == KERNLIFT_PUTSTATIC) {
            member = kernlift_jvm_resolve(jvm, from, kernlift_jvm_reference_at(from, found.operand));
            if (!member || member->owner != type) return 0;
        } else if (kernlift_jvm_is_call(found.code) || found.code == KERNLIFT_INVOKEDYNAMIC) {
            reference = (found.code == KERNLIFT_INVOKEDYNAMIC ? kernlift_jvm_lambda_at : kernlift_jvm_reference_at)(from, found.operand);
            if (kernlift_jvm_is_jdk(reference.owner)) {
                /* Such a parent may call a method that the class overrides. */
                const int is_parent = reference.class_index == from->parent && !strstr("java/lang/Object java/lang/Enum java/lang/Record", reference.owner);
                if (is_parent || !kernlift_jvm_is_pure(reference)) return 0;
            } else {
                member = kernlift_jvm_callee(jvm, from, reference);
                /* Through an interface, the JDK could call any method of a new object. */
                if (member && *member->name == '<' && kernlift_jvm_parent_count(member->owner) > 1) return 0;
                if (!kernlift_jvm_keeps_to(jvm, member, type, depth + 1) || !kernlift_jvm_is_unnoticed(jvm, member->owner)) return 0;
            }
        }
    }
    return 1;
}

/* Whether initialising a class initialises this parent: an interface only if it has a default method, as its own parents may. */
KERNLIFT_JVM_COLD int kernlift_jvm_brings_in(const kernlift_jvm_class *parent) {
    int is_so = parent && (!(parent->flags & KERNLIFT_JVM_INTERFACE) || kernlift_jvm_parent_count(parent) > 1);
    for (int at = 0; parent && at < parent->member_count; at++) is_so |= parent->members[at].code && !(parent->members[at].flags & KERNLIFT_JVM_STATIC);
    return is_so;
}

/* Whether nothing but an exception could tell that a class and its parents are initialised. After a
 * "no", the marks have to be cleared. */
KERNLIFT_JVM_COLD int kernlift_jvm_is_unnoticed(kernlift_jvm *jvm, kernlift_jvm_class *type) {
    kernlift_jvm_member *initialiser = kernlift_jvm_declared(type, "<clinit>", "()V");
    if (type->is_followed++) return 1;
    for (int at = 0; at < kernlift_jvm_parent_count(type); at++) {
        kernlift_jvm_class *parent = kernlift_jvm_parent(jvm, type, at);
        if (kernlift_jvm_brings_in(parent) && !kernlift_jvm_is_unnoticed(jvm, parent)) return 0;
    }
    return !jvm->unread && (!initialiser || kernlift_jvm_keeps_to(jvm, initialiser, type, 0));
}

/* Initialises a copy of a class, which a loader of its own reads from where the known classes came from. */
KERNLIFT_JVM_COLD int kernlift_jvm_rehearse(kernlift_jvm *jvm, const kernlift_jvm_class *wanted) {
    JNIEnv *env = jvm->env;
    const jclass url = KERNLIFT_JNI(env)->FindClass(env, "java/net/URL");
    jobject places, loader, copy;
    jint count = 0;
    for (const kernlift_jvm_class *type = jvm->classes; type; type = type->next) count += type->is_followed > 0;
    places = url ? KERNLIFT_JNI(env)->NewObjectArray(env, count, url, NULL) : NULL;
    if (kernlift_jvm_threw(env) || KERNLIFT_JNI(env)->EnsureLocalCapacity(env, 16 + 3 * count) != 0) return kernlift_jvm_threw(env), 0;
    for (const kernlift_jvm_class *type = jvm->classes; type; type = type->next) {
        jobject place = type->is_followed ? type->object : NULL;
        place = kernlift_jvm_call(env, place, NULL, "getProtectionDomain", "()Ljava/security/ProtectionDomain;");
        place = kernlift_jvm_call(env, place, NULL, "getCodeSource", "()Ljava/security/CodeSource;");
        place = kernlift_jvm_call(env, place, NULL, "getLocation", "()Ljava/net/URL;");
        if (place) KERNLIFT_JNI(env)->SetObjectArrayElement(env, (jobjectArray)places, --count, place);
        if (kernlift_jvm_threw(env)) return 0;
    }
    loader = kernlift_jvm_call(env, NULL, "java/net/URLClassLoader", "<init>", "([Ljava/net/URL;Ljava/lang/ClassLoader;)V", places, (jobject)NULL);
    copy = loader ? kernlift_jvm_for_name(jvm, wanted->name, JNI_TRUE, loader) : NULL;
    kernlift_jvm_call(env, loader, NULL, "close", "()V");
    return copy != NULL;
}

/* Initialises a class if nobody can tell. Gives whether it is initialised. */
KERNLIFT_JVM_COLD int kernlift_jvm_initialise(kernlift_jvm *jvm, kernlift_jvm_class *type) {
    const int has_code = kernlift_jvm_declared(type, "<clinit>", "()V") != NULL;
    int may = 1;
    if (kernlift_jvm_is_initialised(jvm->tool, type->object)) return 1;
    for (kernlift_jvm_class *known = jvm->classes; known; known = known->next) {
        known->is_followed = 0;
        for (int at = 0; at < known->member_count; at++) known->members[at].read_for = NULL;
    }
    for (int at = 0; !has_code && may && at < kernlift_jvm_parent_count(type); at++) {
        kernlift_jvm_class *parent = kernlift_jvm_parent(jvm, type, at);
        may = !kernlift_jvm_brings_in(parent) || kernlift_jvm_initialise(jvm, parent);
    }
    if (may && (!has_code || kernlift_jvm_is_unnoticed(jvm, type)) && !jvm->unread && KERNLIFT_JNI(jvm->env)->PushLocalFrame(jvm->env, 16) == 0) {
        if (!has_code || kernlift_jvm_rehearse(jvm, type))
            kernlift_jvm_for_name(jvm, type->name, JNI_TRUE, kernlift_jvm_loader(jvm->env, type->object));
        KERNLIFT_JNI(jvm->env)->PopLocalFrame(jvm->env, NULL);
    }
    kernlift_jvm_threw(jvm->env);
    /* A class that only an initialiser needs, and that cannot be read, is a reason to wait and no more. */
    jvm->unread = NULL;
    return kernlift_jvm_is_initialised(jvm->tool, type->object);
}

#endif
