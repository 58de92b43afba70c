/* Keeps the probes in each program that is started, also if its environment has been cleared or has an LD_PRELOAD of its own. */
#define PRELOAD "LD_PRELOAD="

/* The probes' part of that list, and the variables that they cannot do without. */
static char preloaded[2 * PATH_MAX], *inherited[2];

static int is_variable(const char *entry, const char *like) { return strncmp(entry, like, strcspn(like, "=") + 1) == 0; }

__attribute__((constructor)) static void remember_environment(void) {
    const char *scratch = getenv("KERNLIFT_PROBE_FOLDER"), *list = getenv("LD_PRELOAD");
    for (size_t length; scratch && list && *list; list += length + (list[length] != '\0')) {
        const size_t used = strlen(preloaded);
        length = strcspn(list, ": ");
        if (is_within(list, scratch, strlen(scratch)))
            snprintf(preloaded + used, sizeof preloaded - used, "%s%.*s", used ? ":" : "", (int)length, list);
    }
    for (char **entry = environ; entry && *entry; entry++) {
        if (is_variable(*entry, "KERNLIFT_PROBE_FOLDER=")) inherited[0] = strdup(*entry);
        if (is_variable(*entry, "KERNLIFT_PROBE_UNGUARDED=")) inherited[1] = strdup(*entry);
    }
}

static size_t count_of(char *const *words) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

/* Fills `kept`, which has room for four more, with the `given` variables and those that they lack. */
static char *const *with_probes(char *const *given, char **kept, char *list, size_t size) {
    char *missing[2] = {inherited[0], inherited[1]}, **next = kept;
    const char *own = "";
    for (; given && *given; given++) {
        for (int at = 0; at < 2; at++)
            if (missing[at] && is_variable(*given, missing[at])) missing[at] = NULL;
        if (is_variable(*given, PRELOAD))
            own = *given + strlen(PRELOAD);
        else
            *next++ = *given;
    }
    for (int at = 0; at < 2; at++)
        if (missing[at]) *next++ = missing[at];
    const int has_probes = strstr(own, preloaded) != NULL;
    snprintf(*next++ = list, size, PRELOAD "%s%s%s", has_probes ? "" : preloaded, has_probes || !*own ? "" : ":", own);
    *next = NULL;
    return kept;
}

/* All on the stack, as this may be the child of a `vfork`. */
#define REPLACE_START(name, parameters, next, ...)                       \
    REPLACE(int, name, parameters) {                                     \
        char *kept[count_of(variables) + 4], list[4 * PATH_MAX];         \
        return NEXT(next)(__VA_ARGS__, with_probes(variables, kept, list, sizeof list)); \
    }
#define REPLACE_SPAWN(name)                                                                                 \
    REPLACE_START(name, (pid_t *child, const char *path, const void *actions, const void *attributes,       \
                         char *const *arguments, char *const *variables), name, child, path, actions, attributes, arguments)

REPLACE_START(execve, (const char *path, char *const *arguments, char *const *variables), execve, path, arguments)
REPLACE_START(execvpe, (const char *path, char *const *arguments, char *const *variables), execvpe, path, arguments)
REPLACE_SPAWN(posix_spawn)
REPLACE_SPAWN(posix_spawnp)
#define variables environ
REPLACE_START(execv, (const char *path, char *const *arguments), execve, path, arguments)
REPLACE_START(execvp, (const char *path, char *const *arguments), execvpe, path, arguments)
#undef variables
