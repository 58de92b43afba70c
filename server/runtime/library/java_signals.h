/* kernlift runtime: keeps an OpenCL driver away from the signals that the JVM lives on.
 *
 * opencl_signals.h gives the handlers back after a build, which is too late for the JVM's other
 * threads. PoCL is told to leave SIGFPE alone, since no kernel of Java's divides by zero, and Intel's
 * runtime to print no stack after a crash, which is all that it wants signals for. An LLVM of the system's
 * takes its signals once in a process, so it is made to do that now, and loses them again at once. */
#ifndef KERNLIFT_JAVA_SIGNALS_H
#define KERNLIFT_JAVA_SIGNALS_H

#include "opencl_launch.h"

#ifdef __linux__
#include <dlfcn.h>

extern int kernlift_setenv(const char *name, const char *value, int replaces) __asm__("setenv");
/* The first of the four words is the path of the library that holds the address. */
extern int kernlift_dladdr(const void *address, const char *found[4]) __asm__("dladdr");

static inline void kernlift_disarm_llvm(cl_platform_id platform) {
    const char *found[4];
    /* A platform begins with the address of its driver's table of functions. */
    void *driver = kernlift_dladdr(*(void **)platform, found) ? dlopen(found[0], RTLD_LAZY) : NULL;
    void *symbol = driver ? dlsym(driver, "_ZN4llvm3sys20SetInterruptFunctionEPFvvE") : NULL;
    if (symbol) {
        void (*set_interrupt_function)(void (*)(void));
        kernlift_signals signals;
        memcpy(&set_interrupt_function, &symbol, sizeof symbol);
        kernlift_save_signals(&signals);
        set_interrupt_function(NULL);
        kernlift_restore_signals(&signals, NULL);
    }
    if (driver) dlclose(driver);
}

static inline void kernlift_java_keep_signals(void) {
    cl_platform_id platforms[KERNLIFT_MAX_DEVICES];
    cl_uint count = 0;
    kernlift_setenv("POCL_SIGFPE_HANDLER", "0", 1);
    kernlift_setenv("CL_DISABLE_STACK_TRACE", "1", 1);
    if (clGetPlatformIDs(KERNLIFT_MAX_DEVICES, platforms, &count) == CL_SUCCESS)
        for (cl_uint at = 0; at < count && at < KERNLIFT_MAX_DEVICES; at++) kernlift_disarm_llvm(platforms[at]);
}
#endif

#endif
