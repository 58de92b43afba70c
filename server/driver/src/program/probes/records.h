/* A file of 64-bit words that a process fills in memory, so that they are kept however it ends. */
#include "probe.h"
#include <stdint.h>
#include <sys/mman.h>

/* Maps the file with this extension, one for each program that starts. Pages that stay empty take no room. */
static inline uint64_t *map_records(const char *extension, size_t words, char *path) {
    const char *scratch = getenv("KERNLIFT_PROBE_FOLDER");
    void *records = MAP_FAILED;
    int file = -1;
    for (int number = 0; scratch && file < 0 && (number == 0 || errno == EEXIST); number++) {
        snprintf(path, PATH_MAX, "%s/records/%d-%d.%s", scratch, (int)getpid(), number, extension);
        file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    if (file >= 0 && ftruncate(file, (off_t)(words * 8)) == 0) records = mmap(NULL, words * 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    return records == MAP_FAILED ? NULL : records;
}
