/* kernlift runtime: what a process knows of a back end's driver and its devices. */
#ifndef KERNLIFT_DRIVER_H
#define KERNLIFT_DRIVER_H

#include "../include/platform.h"

/* Whether a back end's driver has been started, and how that went. */
enum { KERNLIFT_UNSTARTED, KERNLIFT_RUNNING, KERNLIFT_UNUSABLE };

typedef struct {
    long status;       /* atomic */
    int shares_memory; /* whether a kernel can work on the host's memory as it is */
    int shares_addresses; /* and reach all of it from any buffer */
    double memory, largest_buffer; /* in bytes */
    double launch_limit;           /* the operations of a launch that a watchdog is sure to let finish, or 0 */
    char device[KERNLIFT_REASON_SIZE];
    struct kernlift_tuned *tuned; /* the shapes that are stored for the device */
    int is_timed;
    char problem[KERNLIFT_REASON_SIZE];
} kernlift_driver;

/* The devices that distributed arrays are spread over. The first is the driver's own. */
typedef struct {
    long size;                     /* atomic; 0 until the others have been opened */
    double memory, largest_buffer; /* of the smallest */
} kernlift_device_set;

static inline kernlift_driver *kernlift_device_driver(void);

#endif
