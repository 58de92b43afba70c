/* kernlift runtime: the end of a program whose data is lost. */
#ifndef KERNLIFT_FAILURE_H
#define KERNLIFT_FAILURE_H

#include "../include/platform.h"

/* After a failure that has lost data. Handlers that run at exit would see it. */
static inline void kernlift_end_program(const char *name, const char *reason) {
#ifdef KERNLIFT_RECOVER
    KERNLIFT_RECOVER(reason);
#endif
    fflush(NULL);
    fprintf(stderr, "kernlift: %s: %s, too late for the CPU to take over; KERNLIFT_MODE=cpu avoids the device\n", name, reason);
    _Exit(EXIT_FAILURE);
}

#endif
