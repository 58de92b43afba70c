/* kernlift runtime: what a back end provides, and the parts of start-up that all share. */
#ifndef KERNLIFT_DEVICE_H
#define KERNLIFT_DEVICE_H

#include "choice.h"
#include "driver_thread.h"
#include "shapes.h"

/* The back ends define these. Those that take a call work on its device, and fail it when that reports an error. */
static inline void kernlift_device_open(kernlift_call *call);  /* once a process, on the drivers' thread */
static inline int kernlift_device_join(kernlift_call *call);   /* opens a further one, if it is there; on that thread too */
static inline kernlift_device_set *kernlift_device_all(void);
static inline void kernlift_device_enter(kernlift_call *call); /* before a thread uses the device */
static inline int kernlift_device_is_entered(void);            /* and has not left it since */
static inline void *kernlift_device_allocate(kernlift_call *call, size_t size);
static inline void kernlift_device_write(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                         size_t size);
/* The same, but `host` has to stay as it is until the next kernlift_device_write has returned. */
static inline void kernlift_device_start_write(kernlift_call *call, void *buffer, size_t offset, const void *host, size_t size);
/* Locks whole pages in memory for the device's own copies, or lets go of them. Either may do nothing. */
static inline void kernlift_device_pin(void *pages, size_t size);
static inline void kernlift_device_unpin(void *pages);
static inline void kernlift_device_read(kernlift_call *call, void *buffer, size_t offset, void *host, size_t size);
/* Strips lie as far apart in `host` as on the device when they are written, and are packed when they are read. */
static inline void kernlift_device_write_strips(kernlift_call *call, void *buffer, size_t offset, const void *host,
                                                kernlift_strips strips);
static inline void kernlift_device_read_strips(kernlift_call *call, void *buffer, size_t offset, void *host,
                                               kernlift_strips strips);
static inline void kernlift_device_copy(kernlift_call *call, void *target, size_t to, void *source, size_t from,
                                        size_t size);
static inline void *kernlift_device_share(kernlift_call *call, void *host, size_t size, int is_written);
static inline void kernlift_device_wait(kernlift_call *call); /* for its pending kernels, on any device */
static inline void kernlift_device_free(void *buffer);

static inline void kernlift_abandon_driver(const char *problem) {
    kernlift_driver *driver = kernlift_device_driver();
    if (KERNLIFT_LOAD(driver->status) == KERNLIFT_UNUSABLE) return;
    snprintf(driver->problem, sizeof driver->problem, "%s", problem);
    KERNLIFT_STORE(driver->status, KERNLIFT_UNUSABLE);
}

/* A driver's threads and handles do not survive a fork. */
static inline void kernlift_forked(void) { kernlift_abandon_driver(KERNLIFT_FORKED); }

/* Fails the call if the driver is known not to work. Starts nothing. */
static inline int kernlift_check_driver(kernlift_call *call) {
    kernlift_driver *driver = kernlift_device_driver();
    if (KERNLIFT_LOAD(driver->status) == KERNLIFT_UNUSABLE) kernlift_fail(call, "%s", driver->problem);
    return kernlift_ok(call);
}

static inline void kernlift_start_job(kernlift_call *call, void *context) {
    kernlift_driver *driver = (kernlift_driver *)context;
    if (KERNLIFT_LOAD(driver->status) != KERNLIFT_UNSTARTED) return;
    kernlift_after_fork(kernlift_forked);
    kernlift_device_open(call);
    if (kernlift_ok(call)) {
        kernlift_load_shapes(driver);
        KERNLIFT_STORE(driver->status, KERNLIFT_RUNNING);
    } else {
        kernlift_abandon_driver(call->reason);
    }
}

/* Makes the device ready for this thread. The first call in a process starts the driver. */
static inline void kernlift_start_driver(kernlift_call *call) {
    kernlift_driver *driver = kernlift_device_driver();
    const double started = kernlift_now();
    call->flushes = (kernlift_deviations(kernlift_get_floats()) & KERNLIFT_FLUSHES) != 0;
    if (KERNLIFT_LOAD(driver->status) == KERNLIFT_UNSTARTED) kernlift_drive_setup(call, kernlift_start_job, driver);
    if (kernlift_check_driver(call)) kernlift_device_enter(call);
    call->setup_seconds += kernlift_now() - started;
}

static inline void kernlift_open_devices_job(kernlift_call *joining, void *context) {
    kernlift_device_set *all = (kernlift_device_set *)context;
    long size = 1;
    if (KERNLIFT_LOAD(all->size) > 0) return;
    all->memory = kernlift_device_driver()->memory;
    all->largest_buffer = kernlift_device_driver()->largest_buffer;
    for (joining->device = 1; kernlift_device_join(joining); joining->device++) size++;
    if (!kernlift_ok(joining)) kernlift_trace(joining, "no further device: %s", joining->reason);
    KERNLIFT_STORE(all->size, size);
}

/* The number of devices for distributed arrays, once the driver runs. The first call in a process opens them. */
static inline int kernlift_open_devices(kernlift_call *call) {
    kernlift_device_set *all = kernlift_device_all();
    if (KERNLIFT_LOAD(all->size) == 0) {
        kernlift_call joining;
        memset(&joining, 0, sizeof joining);
        joining.unit = call->unit;
        joining.name = call->name;
        joining.trace = call->trace;
        kernlift_drive_setup(&joining, kernlift_open_devices_job, all);
        kernlift_device_enter(call);
    }
    return (int)kernlift_max(1, KERNLIFT_LOAD(all->size));
}

/* Lowers the set's limits to those of a device that has joined it. Returns 1. */
static inline int kernlift_limit_device_set(const kernlift_driver *joined) {
    kernlift_device_set *all = kernlift_device_all();
    if (joined->memory < all->memory) all->memory = joined->memory;
    if (joined->largest_buffer < all->largest_buffer) all->largest_buffer = joined->largest_buffer;
    return 1;
}

#endif
