/* kernlift runtime: keeps a driver from ending the program where the process is short of something.
 *
 * A driver that compiles at run time aborts when it lacks memory, files or a linker, and drivers differ in
 * what they need. So where anything is short, a child process tries the driver first. */
#ifndef KERNLIFT_SHORTAGES_H
#define KERNLIFT_SHORTAGES_H

#include "children.h"
#include "driver_thread.h"

enum {
    KERNLIFT_SHORT_OF_MEMORY = 1,
    KERNLIFT_SHORT_OF_FILES = 2,
    KERNLIFT_SHORT_OF_FILE_SIZE = 4,
    KERNLIFT_SHORT_OF_PROCESSES = 8,
    KERNLIFT_SHORT_OF_LINKER = 16,
    KERNLIFT_SHORT_OF_CACHE = 32,
    /* The program may use these up after the driver has been tried. */
    KERNLIFT_CONSUMABLES = KERNLIFT_SHORT_OF_MEMORY | KERNLIFT_SHORT_OF_FILES
};

static inline const char *kernlift_describe_shortage(int shortages) {
    return shortages & KERNLIFT_SHORT_OF_MEMORY      ? "little address space"
           : shortages & KERNLIFT_SHORT_OF_FILES     ? "few file descriptors"
           : shortages & KERNLIFT_SHORT_OF_FILE_SIZE ? "a limit on the size of files"
           : shortages & KERNLIFT_SHORT_OF_PROCESSES ? "a limit on the number of processes"
           : shortages & KERNLIFT_SHORT_OF_LINKER    ? "no ld on the path that works"
                                                     : "a cache folder that is full or read-only";
}

#ifdef KERNLIFT_LINUX
#define KERNLIFT_MIB (1024.0 * 1024)

static inline double kernlift_limit(int resource) {
    kernlift_rlimit limit;
    return kernlift_getrlimit(resource, &limit) == 0 && limit.soft != ULONG_MAX ? (double)limit.soft : 1e30;
}

/* What the process may still map under KERNLIFT_RLIMIT_AS or KERNLIFT_RLIMIT_DATA, in bytes. */
static inline double kernlift_spare_memory(int resource) {
    const double limit = kernlift_limit(resource);
    char status[8192] = "";
    if (limit < 1e30) kernlift_read_start("/proc/thread-self/status", status, sizeof status);
    return limit - 1024 * (double)kernlift_status_field(status, resource == KERNLIFT_RLIMIT_AS ? "\nVmSize:" : "\nVmData:", 10);
}

/* How many more files it may open, counting up to `enough`. */
static inline int kernlift_spare_files(int enough) {
    const double limit = kernlift_limit(KERNLIFT_RLIMIT_NOFILE);
    int spare = 0;
    for (int descriptor = limit < INT_MAX ? (int)limit : INT_MAX; descriptor > 0 && spare < enough; descriptor--)
        spare += kernlift_fcntl(descriptor - 1, 1 /* F_GETFD */) < 0;
    return spare;
}

static inline int kernlift_finds_linker(void) {
    char path[4096];
    for (const char *folder = kernlift_variable("PATH"); folder && *folder; folder += strspn(folder, ":")) {
        const int length = (int)strcspn(folder, ":");
        if (snprintf(path, sizeof path, "%.*s/ld", length, folder) > 0 && kernlift_access(path, 1 /* X_OK */) == 0) return 1;
        folder += length;
    }
    return 0;
}

/* Whether the OpenCL loader may find PoCL. */
static inline int kernlift_may_have_pocl(void) {
    const int is_told = kernlift_variable("OCL_ICD_VENDORS") || kernlift_variable("OCL_ICD_FILENAMES") || kernlift_variable("CONDA_PREFIX");
    void *folder = is_told ? NULL : kernlift_opendir("/etc/OpenCL/vendors");
    int is_listed = 0;
    if (!folder) return 1;
    for (const kernlift_dirent *entry; (entry = kernlift_readdir(folder)) != NULL;) is_listed |= strstr(entry->name, "pocl") != NULL;
    kernlift_closedir(folder);
    return is_listed;
}

/* Whether the linker that PoCL would run fails to make an empty library. For the drivers' thread. */
static inline int kernlift_has_broken_linker(void) {
    kernlift_children children;
    FILE *linker;
    int status;
    if (!kernlift_may_have_pocl()) return 0;
    kernlift_allow_children(&children);
    linker = kernlift_popen("exec ld -shared -lm -o /dev/null </dev/null >/dev/null 2>&1", "re");
    status = linker ? kernlift_pclose(linker) : -1;
    kernlift_restore_children(&children);
    return status != 0;
}

static inline int kernlift_has_cache(void) {
    const char *variables[] = {"POCL_CACHE_DIR", "XDG_CACHE_HOME", "HOME"}, *folder = NULL;
    char path[4096];
    unsigned long disk[32]; /* room for a struct statvfs */
    for (int at = 0; at < 3 && !folder; at++) folder = kernlift_variable(variables[at]);
    snprintf(path, sizeof path, "%s", folder ? folder : "/tmp");
    /* A driver makes the folders that are missing. */
    while (kernlift_access(path, 2 /* W_OK */) != 0) {
        char *slash = strrchr(path, '/');
        if (errno != ENOENT || !slash) return errno == ENOENT;
        *slash = '\0';
    }
    return kernlift_statvfs(path, disk) != 0 || disk[2] == 0 || (double)disk[1] * (double)disk[4] >= 64 * KERNLIFT_MIB;
}

/* What may be too short for starting a driver, or for one more compilation if it is running. */
static inline int kernlift_find_shortages(int is_running) {
    const double cores = (double)kernlift_sysconf(84 /* _SC_NPROCESSORS_ONLN */);
    const double memory = (is_running ? 192 : 2048 + 256 * cores) * KERNLIFT_MIB;
    const int files = is_running ? 8 : 64;
    int shortages = 0;
    if (kernlift_spare_memory(KERNLIFT_RLIMIT_AS) < memory || kernlift_spare_memory(KERNLIFT_RLIMIT_DATA) < memory)
        shortages |= KERNLIFT_SHORT_OF_MEMORY;
    if (kernlift_spare_files(files) < files) shortages |= KERNLIFT_SHORT_OF_FILES;
    if (kernlift_limit(KERNLIFT_RLIMIT_FSIZE) < 64 * KERNLIFT_MIB) shortages |= KERNLIFT_SHORT_OF_FILE_SIZE;
    if (kernlift_limit(KERNLIFT_RLIMIT_NPROC) < 1024) shortages |= KERNLIFT_SHORT_OF_PROCESSES;
    if (!kernlift_finds_linker()) shortages |= KERNLIFT_SHORT_OF_LINKER;
    if (!kernlift_has_cache()) shortages |= KERNLIFT_SHORT_OF_CACHE;
    return shortages;
}

static inline void kernlift_lower_limit(int resource, double amount) {
    kernlift_rlimit limit;
    if (kernlift_getrlimit(resource, &limit) != 0 || amount < 0 || amount >= (double)limit.soft) return;
    limit.soft = (unsigned long)amount;
    kernlift_setrlimit(resource, &limit);
}

static inline void kernlift_end_child(void) { _Exit(EXIT_FAILURE); }

/* Cuts a child off from the program's files and handlers. It keeps only two thirds of what the limits leave, as
 * real kernels need more than a trivial one, and the program needs some for itself. */
static inline void kernlift_isolate_child(void) {
    const int memories[] = {KERNLIFT_RLIMIT_AS, KERNLIFT_RLIMIT_DATA}, files = kernlift_spare_files(256);
    const kernlift_action by_default = {0, {0}};
    const kernlift_mask none = {0, {0}};
    const double descriptors = kernlift_limit(KERNLIFT_RLIMIT_NOFILE);
    atexit(kernlift_end_child);
    for (int number = 1; number < KERNLIFT_SIGNALS; number++) kernlift_sigaction(number, &by_default, NULL);
    kernlift_sigmask(KERNLIFT_SIG_SETMASK, &none, NULL);
    kernlift_alarm(60);
    for (int descriptor = 0; descriptor < 65536 && descriptor < descriptors; descriptor++) kernlift_close_descriptor(descriptor);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        if (!fopen("/dev/null", "r+")) kernlift_end_child();
    kernlift_lower_limit(KERNLIFT_RLIMIT_CORE, 0);
    for (int at = 0; at < 2; at++) kernlift_lower_limit(memories[at], kernlift_limit(memories[at]) - kernlift_spare_memory(memories[at]) / 3);
    kernlift_lower_limit(KERNLIFT_RLIMIT_FSIZE, kernlift_limit(KERNLIFT_RLIMIT_FSIZE) * 2 / 3);
    kernlift_lower_limit(KERNLIFT_RLIMIT_NOFILE, 3 + files * 2 / 3);
}

/* Runs a job in a child process. Returns whether it came to its end without failing the call.
 * For the drivers' thread, with children allowed, and only before the driver has started. */
static inline int kernlift_survives(kernlift_call *call, kernlift_job job) {
    const int child = kernlift_fork();
    int status = -1;
    if (child == 0) {
        kernlift_isolate_child();
        call->trace = 0;
        job(call, NULL);
        _Exit(!kernlift_ok(call));
    }
    while (child > 0 && kernlift_waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status == 0;
}
#else
static inline int kernlift_has_broken_linker(void) { return 0; }
static inline int kernlift_find_shortages(int is_running) { return (void)is_running, 0; }
static inline int kernlift_survives(kernlift_call *call, kernlift_job job) { return (void)call, (void)job, 1; }
#endif

#endif
