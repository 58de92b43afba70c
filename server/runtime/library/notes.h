/* kernlift runtime: the file in which times are kept from one run to the next.
 *
 * It is a list of notes, the latest first, which hold only hashes and numbers. Each has a checksum, and one that
 * does not match is passed over. A process puts a whole new file in its place, so a race costs only the loser's notes. */
#ifndef KERNLIFT_NOTES_H
#define KERNLIFT_NOTES_H

#include "system.h"
#include "timings.h"

#define KERNLIFT_MAX_NOTES 2048
#define KERNLIFT_FIRST_HASH 0xcbf29ce484222325u

typedef struct {
    kernlift_note *items;
    size_t count;
} kernlift_notes;

static inline uint64_t kernlift_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at++) hash = (hash ^ ((const unsigned char *)bytes)[at]) * 0x100000001b3u;
    return hash;
}

static inline uint64_t kernlift_hash_string(uint64_t hash, const char *text) {
    return kernlift_hash_bytes(hash, text ? text : "", text ? strlen(text) + 1 : 1);
}

static inline uint64_t kernlift_checksum(const kernlift_note *note) {
    return kernlift_hash_bytes(KERNLIFT_FIRST_HASH, note, offsetof(kernlift_note, check));
}

static inline const kernlift_note *kernlift_find_note(const kernlift_notes *notes, uint64_t key) {
    for (const kernlift_note *note = notes->items; note && note < notes->items + notes->count; note++)
        if (note->key == key && note->check == kernlift_checksum(note)) return note;
    return NULL;
}

#ifdef KERNLIFT_LINUX
#define KERNLIFT_PATH_SIZE 4096

/* The file's path, for the caller to free, or NULL if nothing is to be kept. */
static inline char *kernlift_notes_path(void) {
    const char *chosen = kernlift_variable("KERNLIFT_CHOICES"), *cache = kernlift_variable("XDG_CACHE_HOME");
    const char *folder = chosen ? chosen : cache ? cache : kernlift_variable("HOME");
    const int is_off = !folder || *folder != '/' || kernlift_getauxval(23 /* AT_SECURE */);
    char *path = is_off ? NULL : (char *)malloc(KERNLIFT_PATH_SIZE);
    if (path && snprintf(path, KERNLIFT_PATH_SIZE, "%s%s/choices", folder, chosen ? "" : cache ? "/kernlift" : "/.cache/kernlift") < KERNLIFT_PATH_SIZE)
        return path;
    free(path);
    return NULL;
}

static inline kernlift_notes kernlift_read_notes(const char *path) {
    kernlift_notes notes = {NULL, 0};
    FILE *file = path ? fopen(path, "rbe") : NULL;
    if (!file) return notes;
    notes.items = (kernlift_note *)malloc(KERNLIFT_MAX_NOTES * sizeof *notes.items);
    if (notes.items) notes.count = fread(notes.items, sizeof *notes.items, KERNLIFT_MAX_NOTES, file);
    fclose(file);
    return notes;
}

static inline void kernlift_make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        kernlift_mkdir(path, 0700);
    }
}

/* Puts notes, which have their checksums, in front of those that the file has by now. */
static inline void kernlift_write_notes(const char *path, const kernlift_notes *fresh) {
    const size_t size = strlen(path) + 32;
    kernlift_notes old = kernlift_read_notes(path);
    kernlift_rlimit limit;
    char *draft = (char *)malloc(size);
    FILE *file = NULL;
    /* To pass that limit would end the program. */
    if (draft && kernlift_getrlimit(KERNLIFT_RLIMIT_FSIZE, &limit) == 0 && limit.soft >= KERNLIFT_MAX_NOTES * sizeof *old.items) {
        snprintf(draft, size, "%s.%d", path, kernlift_getpid());
        kernlift_make_folders(draft);
        remove(draft);
        file = fopen(draft, "wbxe");
    }
    if (file) {
        size_t count = fwrite(fresh->items, sizeof *fresh->items, fresh->count, file);
        for (size_t at = 0; at < old.count && count < KERNLIFT_MAX_NOTES; at++)
            if (old.items[at].check == kernlift_checksum(&old.items[at]) && !kernlift_find_note(fresh, old.items[at].key))
                count += fwrite(&old.items[at], sizeof *old.items, 1, file);
        if (fclose(file) != 0 || rename(draft, path) != 0) remove(draft);
    }
    free(draft);
    free(old.items);
}

/* Adds what times depend on, and is known before a driver starts: the build, the machine, and the choice of a device. */
static inline uint64_t kernlift_hash_surroundings(uint64_t hash) {
    const char *const variables[] = {"KERNLIFT_DEVICE", "CUDA_VISIBLE_DEVICES", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "POCL_DEVICES",
                                     "POCL_CACHE_DIR",  "POCL_MAX_PTHREAD_COUNT", "OMP_NUM_THREADS"};
    struct {
        long size;
        unsigned long cores[16];
        char host[72];
    } found;
    FILE *program = fopen("/proc/self/exe", "rbe");
    memset(&found, 0, sizeof found);
    if (program && fseek(program, 0, SEEK_END) == 0) found.size = ftell(program);
    if (program) fclose(program);
    kernlift_get_affinity(0, sizeof found.cores, found.cores);
    kernlift_gethostname(found.host, sizeof found.host);
    for (size_t at = 0; at < sizeof variables / sizeof *variables; at++) hash = kernlift_hash_string(hash, kernlift_variable(variables[at]));
#ifdef KERNLIFT_RELEASE
    hash ^= KERNLIFT_RELEASE;
#endif
    return kernlift_hash_bytes(hash, &found, sizeof found);
}

static inline uint64_t kernlift_hash_arguments(uint64_t hash) {
    char arguments[1024] = "";
    kernlift_read_start("/proc/self/cmdline", arguments, sizeof arguments);
    return kernlift_hash_bytes(hash, arguments, sizeof arguments);
}
#else
/* Elsewhere nothing is kept. */
static inline char *kernlift_notes_path(void) { return NULL; }
static inline kernlift_notes kernlift_read_notes(const char *path) {
    const kernlift_notes none = {NULL, 0};
    return (void)path, none;
}
static inline uint64_t kernlift_hash_surroundings(uint64_t hash) { return hash; }
static inline uint64_t kernlift_hash_arguments(uint64_t hash) { return hash; }
#endif

#endif
