/* Copies a table from a stand-in for the JVM, in which each row stands twice. Prints the number of
 * copies, and the steps that it takes to find each of them once. */
#include "java_opencl.h"

#define ROWS 100000
#define TABLE ((jobject)(uintptr_t)(ROWS + 1))

static jsize length(JNIEnv *env, jarray array) { return array == TABLE ? 2 * ROWS : 3; }
static jobject row(JNIEnv *env, jobjectArray table, jsize index) { return (jobject)(uintptr_t)(index % ROWS + 1); }
static jboolean is_same(JNIEnv *env, jobject a, jobject b) { return a == b; }
static jclass find_class(JNIEnv *env, const char *name) { return TABLE; }
static jmethodID find_method(JNIEnv *env, jclass owner, const char *name, const char *type) { return (jmethodID)TABLE; }
static jboolean has_thrown(JNIEnv *env) { return 0; }
static void clear(JNIEnv *env) {}
static jobject keep(JNIEnv *env, jobject object) { return object; }
static void drop(JNIEnv *env, jobject object) {}
static void read_doubles(JNIEnv *env, jdoubleArray array, jsize first, jsize count, jdouble *target) {}

static jint hash_code(JNIEnv *env, jclass owner, jmethodID method, ...) {
    va_list arguments;
    uint64_t hash;
    va_start(arguments, method);
    hash = kernlift_jvm_mix(KERNLIFT_JVM_EMPTY, (uintptr_t)va_arg(arguments, jobject));
    va_end(arguments);
    return (jint)(kernlift_jvm_mix(hash, 0) & 0x7fffffff);
}

int main(void) {
    static const struct JNINativeInterface_ functions = {
        .GetArrayLength = length, .GetObjectArrayElement = row, .IsSameObject = is_same, .FindClass = find_class,
        .GetStaticMethodID = find_method, .CallStaticIntMethod = hash_code, .ExceptionCheck = has_thrown,
        .ExceptionClear = clear, .NewGlobalRef = keep, .DeleteLocalRef = drop, .GetDoubleArrayRegion = read_doubles};
    JNIEnv env = &functions;
    size_t steps = 0;
    kernlift_java.env = kernlift_java.registry.env = &env;
    kernlift_java_copy_of(TABLE, "rows", kernlift_java_numbers('D'), 2);
    for (size_t at = 0; at < kernlift_java.bucket_count; at++) {
        size_t depth = 0;
        for (const kernlift_java_copy *copy = kernlift_java.buckets[at]; copy; copy = copy->next_alike) steps += ++depth;
    }
    printf("%zu %zu\n", kernlift_java.array_count, steps);
    return 0;
}
