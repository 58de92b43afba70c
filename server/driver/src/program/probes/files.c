/* Keeps a build or a program from changing files outside its copy of the project. What it writes to such a path goes
 * to the same path below the folder `outside`, where it also finds it again. */
#include "probe.h"
#include "inheritance.h"
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum use { READS, CHANGES, REPLACES, REMOVES, CREATES };

static char outside[PATH_MAX], unguarded[4 * PATH_MAX];

__attribute__((constructor)) static void read_settings(void) {
    const char *scratch = getenv("KERNLIFT_PROBE_FOLDER"), *others = getenv("KERNLIFT_PROBE_UNGUARDED");
    if (!scratch || outside[0]) return;
    snprintf(unguarded, sizeof unguarded, "%s\n%s", scratch, others ? others : "");
    snprintf(outside, sizeof outside, "%s/outside", scratch);
}

static int open_directly(const char *path, int flags, mode_t mode) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

static int stat_directly(const char *path, struct stat *found, int flags) {
    return (int)syscall(SYS_newfstatat, AT_FDCWD, path, found, flags);
}

/* The kind of a file, or 0 if there is none. */
static mode_t kind_of(const char *path) {
    struct stat found;
    return stat_directly(path, &found, AT_SYMLINK_NOFOLLOW) == 0 ? found.st_mode & S_IFMT : 0;
}

static int is_unguarded(const char *path) {
    /* A JVM's own, which it removes. */
    if (strncmp(path, "/tmp/hsperfdata_", 16) == 0) return 1;
    for (const char *folder = unguarded; *folder; folder += *folder == '\n') {
        const size_t length = strcspn(folder, "\n");
        if (is_within(path, folder, length)) return 1;
        folder += length;
    }
    return 0;
}

/* Makes a path absolute and free of links, whether or not it exists. A link at its end stays unless it `follows`. */
static int resolve(int folder, const char *path, int follows, char *real) {
    char rest[PATH_MAX], target[PATH_MAX];
    size_t length = 0;
    int links = 0;
    if (*path != '/') {
        snprintf(rest, sizeof rest, folder == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", folder);
        const ssize_t size = readlink(rest, real, PATH_MAX - 1);
        if (size <= 0) return 0;
        length = size == 1 ? 0 : (size_t)size;
    }
    if (snprintf(rest, sizeof rest, "%s", path) >= PATH_MAX) return 0;
    for (char *name = rest; real[length] = '\0', *(name += strspn(name, "/"));) {
        const size_t size = strcspn(name, "/");
        char *after = name + size;
        if (size == 2 && name[0] == '.' && name[1] == '.') {
            while (length > 0 && real[--length] != '/') continue;
        } else if (size > 1 || *name != '.') {
            if (length + size + 2 > PATH_MAX) return 0;
            sprintf(real + length, "/%.*s", (int)size, name);
            const ssize_t linked = follows || after[strspn(after, "/")] ? readlink(real, target, PATH_MAX) : -1;
            if (linked > 0) {
                if (++links > 40 || (size_t)linked + strlen(after) >= PATH_MAX) return 0;
                strcpy(target + linked, after);
                after = strcpy(rest, target);
                length = *target == '/' ? 0 : length;
            } else {
                length += size + 1;
            }
        }
        name = after;
    }
    return 1;
}

/* Gives the stand-in of a file the folders that the file itself has. */
static void make_folders(char *real, char *stand_in) {
    char *name = strrchr(real, '/');
    *name = '\0';
    const int exists = name == real || kind_of(real) == S_IFDIR;
    *name = '/';
    for (char *slash = stand_in; exists && (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        syscall(SYS_mkdirat, AT_FDCWD, stand_in, 0777);
    }
}

static void copy_file(const char *from, const char *to, int with_contents) {
    char buffer[4096];
    struct stat found;
    if (stat_directly(from, &found, 0) != 0) return;
    const int target = open_directly(to, O_WRONLY | O_CREAT | O_EXCL, found.st_mode & 0777);
    const int source = with_contents && target >= 0 ? open_directly(from, O_RDONLY, 0) : -1;
    for (ssize_t size; source >= 0 && (size = read(source, buffer, sizeof buffer)) > 0;)
        if (write(target, buffer, (size_t)size) != size) break;
    if (source >= 0) close(source);
    if (target >= 0) close(target);
}

static const char *choose(int folder, const char *path, enum use use, char *stand_in) {
    char real[PATH_MAX];
    read_settings();
    if (!path || !*path || !outside[0] || (use == READS && !kind_of(outside))) return path;
    /* No file has the empty name, so a write that cannot be followed fails. */
    if (!resolve(folder, path, use != REMOVES && use != CREATES, real)) return use == READS ? path : "";
    if (!*real || is_unguarded(real)) return path;
    if (snprintf(stand_in, PATH_MAX, "%s%s", outside, real) >= PATH_MAX) return use == READS ? path : "";
    const mode_t kind = kind_of(real);
    if (use == READS) return kind != S_IFDIR && kind_of(stand_in) ? stand_in : path;
    /* Writing to a device or a pipe changes no file. */
    if (kind && kind != S_IFREG && kind != S_IFDIR && use != REMOVES) return path;
    make_folders(real, stand_in);
    if (kind == S_IFDIR) syscall(SYS_mkdirat, AT_FDCWD, stand_in, 0777);
    if (kind == S_IFREG) copy_file(real, stand_in, use != REPLACES);
    return stand_in;
}

static const char *divert(int folder, const char *path, enum use use, char *stand_in) {
    const int saved_errno = errno;
    path = choose(folder, path, use, stand_in);
    errno = saved_errno;
    return path;
}

#define AT(folder, path, use) divert(folder, path, use, (char[PATH_MAX]){""})
#define HERE(path, use) AT(AT_FDCWD, path, use)

static enum use use_of_flags(int flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE) return READS;
    return flags & O_TRUNC ? REPLACES : flags & (O_WRONLY | O_RDWR | O_CREAT) ? CHANGES : READS;
}

static enum use use_of_mode(const char *mode) {
    return *mode == 'w' ? REPLACES : *mode == 'a' || strchr(mode, '+') ? CHANGES : READS;
}

#define MODE_AFTER(flags)                                                                           \
    ({                                                                                              \
        va_list rest;                                                                               \
        va_start(rest, flags);                                                                      \
        const int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
        va_end(rest);                                                                               \
        mode;                                                                                       \
    })

/* Gives `pattern` the name that has been chosen for its stand-in. */
#define TEMPORARY(pattern, call)                                                          \
    ({                                                                                    \
        char *chosen = (char *)HERE(pattern, CREATES);                                    \
        const __auto_type result = call;                                                  \
        if (chosen != pattern && strlen(chosen) >= 6 && strlen(pattern) >= 6)             \
            memcpy(pattern + strlen(pattern) - 6, chosen + strlen(chosen) - 6, 6);        \
        result;                                                                           \
    })

#define FOR_FILES_OF_SIZE(bits)                                                                                       \
    REPLACE_AS(int, open##bits, (const char *path, int flags, ...), (HERE(path, use_of_flags(flags)), flags, MODE_AFTER(flags))) \
    REPLACE_AS(int, openat##bits, (int folder, const char *path, int flags, ...),                                     \
               (folder, AT(folder, path, use_of_flags(flags)), flags, MODE_AFTER(flags)))                             \
    REPLACE_AS(int, __open##bits##_2, (const char *path, int flags), (HERE(path, use_of_flags(flags)), flags))        \
    REPLACE_AS(int, __openat##bits##_2, (int folder, const char *path, int flags),                                    \
               (folder, AT(folder, path, use_of_flags(flags)), flags))                                                \
    REPLACE_AS(int, creat##bits, (const char *path, mode_t mode), (HERE(path, REPLACES), mode))                       \
    REPLACE_AS(FILE *, fopen##bits, (const char *path, const char *mode), (HERE(path, use_of_mode(mode)), mode))      \
    REPLACE_AS(FILE *, freopen##bits, (const char *path, const char *mode, FILE *stream),                             \
               (HERE(path, use_of_mode(mode)), mode, stream))                                                         \
    REPLACE_AS(int, truncate##bits, (const char *path, off##bits##_t size), (HERE(path, CHANGES), size))              \
    REPLACE_AS(int, stat##bits, (const char *path, void *found), (HERE(path, READS), found))                          \
    REPLACE_AS(int, fstatat##bits, (int folder, const char *path, void *found, int flags),                            \
               (folder, AT(folder, path, READS), found, flags))                                                       \
    REPLACE_TEMPORARY(mkstemp##bits, (char *pattern), (chosen))                                                       \
    REPLACE_TEMPORARY(mkostemp##bits, (char *pattern, int flags), (chosen, flags))

#define REPLACE_TEMPORARY(name, parameters, arguments) \
    REPLACE(int, name, parameters) { return TEMPORARY(pattern, NEXT(name) arguments); }

FOR_FILES_OF_SIZE()
FOR_FILES_OF_SIZE(64)
REPLACE(char *, mkdtemp, (char *pattern)) { return TEMPORARY(pattern, NEXT(mkdtemp)(chosen)) ? pattern : NULL; }
REPLACE_AS(int, statx, (int folder, const char *path, int flags, unsigned mask, void *found),
           (folder, AT(folder, path, READS), flags, mask, found))
REPLACE_AS(int, access, (const char *path, int mode), (HERE(path, READS), mode))
REPLACE_AS(int, chdir, (const char *path), (HERE(path, READS)))
REPLACE_AS(void *, opendir, (const char *path), (HERE(path, READS)))
REPLACE_AS(int, mkdir, (const char *path, mode_t mode), (HERE(path, CREATES), mode))
REPLACE_AS(int, mkdirat, (int folder, const char *path, mode_t mode), (folder, AT(folder, path, CREATES), mode))
REPLACE_AS(int, mkfifo, (const char *path, mode_t mode), (HERE(path, CREATES), mode))
REPLACE_AS(int, chmod, (const char *path, mode_t mode), (HERE(path, CHANGES), mode))
REPLACE_AS(int, fchmodat, (int folder, const char *path, mode_t mode, int flags), (folder, AT(folder, path, CHANGES), mode, flags))
REPLACE_AS(int, remove, (const char *path), (HERE(path, REMOVES)))
REPLACE_AS(int, rmdir, (const char *path), (HERE(path, REMOVES)))
REPLACE_AS(int, unlink, (const char *path), (HERE(path, REMOVES)))
REPLACE_AS(int, unlinkat, (int folder, const char *path, int flags), (folder, AT(folder, path, REMOVES), flags))
REPLACE_AS(int, symlink, (const char *target, const char *path), (target, HERE(path, CREATES)))
REPLACE_AS(int, symlinkat, (const char *target, int folder, const char *path), (target, folder, AT(folder, path, CREATES)))
/* A second name for a file outside would be a way to change it. */
REPLACE_AS(int, link, (const char *old, const char *path), (HERE(old, CHANGES), HERE(path, CREATES)))
REPLACE_AS(int, linkat, (int from, const char *old, int folder, const char *path, int flags),
           (from, AT(from, old, CHANGES), folder, AT(folder, path, CREATES), flags))
REPLACE_AS(int, rename, (const char *old, const char *path), (HERE(old, REMOVES), HERE(path, REMOVES)))
REPLACE_AS(int, renameat, (int from, const char *old, int folder, const char *path),
           (from, AT(from, old, REMOVES), folder, AT(folder, path, REMOVES)))
REPLACE_AS(int, renameat2, (int from, const char *old, int folder, const char *path, unsigned flags),
           (from, AT(from, old, REMOVES), folder, AT(folder, path, REMOVES), flags))
