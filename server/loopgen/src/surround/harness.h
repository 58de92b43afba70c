/* What a random program needs to run, and to have its results compared. */
#include <stddef.h>

enum { MOST_MARKS = 1024 };

/* All host threads update these. */
extern unsigned shared_bins[8], shared_lanes[2 * MOST_MARKS];

int thread_number(void);
long datum(long at, long factor, long shift, long modulus);
void *reserve(size_t size, long first, long end);
void absorb(long long value);
void absorb_marks(const unsigned *marks);
void report(const char *name);
