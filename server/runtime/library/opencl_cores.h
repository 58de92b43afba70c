/* kernlift runtime: keeps each chunk of a kernel on one core from launch to launch, where PoCL runs it.
 *
 * Its threads take work groups as they come, and the system moves them about. Data that has to follow
 * them to another core's cache may take longer than the kernel's own work. */
#ifndef KERNLIFT_OPENCL_CORES_H
#define KERNLIFT_OPENCL_CORES_H

#include "opencl_choice.h"
#include "races.h"
#include "threads.h"

/* The words for each core in the table below, so that no two counts share a line of a cache. */
#define KERNLIFT_CORE_WORDS 32
/* Waking a thread takes a few hundredths of this. */
#define KERNLIFT_POLLING_SECONDS 1e-3

/* Each thread owns an equal run of the groups, and takes those of others once it has none left. The table's first
 * words name the threads, by their local memory. Then each has two counts of the groups that are taken, which
 * launches use in turn. A kernel sees the number of the group that it has taken in place of its own. */
static const char *const kernlift_cores_prelude[] = {
    "static uint kernlift_take_group(ulong address, __local char *mark, uint cores, uint turn) {\n",
    "    const uint groups = get_num_groups(0) * get_num_groups(1) * get_num_groups(2), name = (uint)((size_t)mark >> 7) | 1;\n",
    "    __global volatile uint *const table = (__global uint *)(size_t)address, *const counts = table + (cores + 31) / 32 * 32;\n",
    "    uint core = 0;\n",
    "    if (get_group_id(0) + get_group_id(1) + get_group_id(2) == 0)\n",
    "        for (uint each = 0; each < cores; each++) counts[32 * each + 16 * !turn] = 0;\n",
    "    while (core + 1 < cores && table[core] != name && (table[core] || atomic_cmpxchg(&table[core], 0, name))) core++;\n",
    "    for (;; core = (core + 1) % cores) {\n",
    "        const uint first = (ulong)groups * core / cores, size = (ulong)groups * (core + 1) / cores - first;\n",
    "        __global volatile uint *const count = &counts[32 * core + 16 * turn];\n",
    "        const uint taken = *count < size ? atomic_inc(count) : size;\n",
    "        if (taken < size) return first + taken;\n",
    "    }\n",
    "}\n",
    "#define KERNLIFT_CORES , ulong kernlift_table, __local char *kernlift_mark, uint kernlift_cores, uint kernlift_turn, \\\n",
    "    ulong kernlift_ticks, uint kernlift_order\n",
    "#define KERNLIFT_TAKE_GROUP \\\n",
    "    const uint kernlift_taken = kernlift_take_group(kernlift_table, kernlift_mark, kernlift_cores, kernlift_turn), \\\n",
    "        kernlift_rest = kernlift_taken / (uint)get_num_groups(0), kernlift_x = kernlift_taken % (uint)get_num_groups(0), \\\n",
    "        kernlift_y = kernlift_rest % (uint)get_num_groups(1), kernlift_z = kernlift_rest / (uint)get_num_groups(1);\n",
    "#define get_group_id(axis) ((size_t)((axis) == 0 ? kernlift_x : (axis) == 1 ? kernlift_y : kernlift_z))\n",
    "#define get_global_id get_group_id\n",
    NULL,
};

#define KERNLIFT_GENERATED_KERNEL "__kernel "

/* Whether a kernel takes its groups so. Those of a generated one have one thread each. */
static inline int kernlift_takes_groups(const kernlift_call *call, const kernlift_program *program) {
    return kernlift_state(call->device)->has_workers && (program->needs & KERNLIFT_BY_ANY) &&
           kernlift_source_has(program->source, KERNLIFT_GENERATED_KERNEL);
}

/* A new text of a source's lines, in which each kernel starts by taking a group. NULL after a failure. */
static inline char *kernlift_with_cores(kernlift_call *call, const char *const *lines, size_t count) {
    static const char kernel[] = KERNLIFT_GENERATED_KERNEL, opening[] = " KERNLIFT_CORES) { KERNLIFT_TAKE_GROUP";
    size_t size = 1;
    char *text, *at;
    for (size_t line = 0; line < count; line++) {
        size += strlen(lines[line]);
        for (const char *found = lines[line]; (found = strstr(found, kernel)) != NULL; found++) size += sizeof opening;
    }
    if (!(text = at = (char *)kernlift_allocated(call, malloc(size)))) return NULL;
    for (size_t line = 0; line < count; at += strlen(lines[line++])) strcpy(at, lines[line]);
    for (at = text; (at = strstr(at, kernel)) != NULL && strchr(at, '{'); at++) {
        char *const body = strchr(at, '{') + 1, *end = body - 1;
        /* A longer name may end like that, and parameters end in a bracket. */
        if (at > text && !strchr(" \n;}", at[-1])) continue;
        while (end > at && *end != ')') end--;
        memmove(end + strlen(opening), body, strlen(body) + 1);
        memcpy(end, opening, strlen(opening));
    }
    return text;
}

/* Sets the arguments that such a kernel has after its own. */
static inline void kernlift_pass_cores(kernlift_call *call, cl_kernel kernel, cl_uint first, kernlift_race *race) {
    kernlift_opencl *state = kernlift_state(call->device);
    const size_t words = (state->cores + (size_t)kernlift_ceil_div(state->cores, KERNLIFT_CORE_WORDS)) * KERNLIFT_CORE_WORDS;
    const cl_ulong ticks = (uintptr_t)race->ticks;
    const cl_uint was_scalar = race->lead > 0, order = kernlift_next_heat(race);
    cl_ulong table;
    const kernlift_argument arguments[] = {KERNLIFT_VALUE(table), {NULL, 1}, KERNLIFT_VALUE(state->cores), KERNLIFT_VALUE(state->turn),
                                           KERNLIFT_VALUE(ticks), KERNLIFT_VALUE(order)};
    if (was_scalar != (order & 1)) kernlift_trace(call, "go on %s vectors", was_scalar ? "with" : "without");
    if (!state->core_table) state->core_table = (cl_uint *)kernlift_allocated(call, calloc(words, sizeof(cl_uint)));
    table = (uintptr_t)state->core_table;
    for (cl_uint at = 0; at < sizeof arguments / sizeof *arguments && kernlift_ok(call); at++)
        kernlift_check(call, "clSetKernelArg", clSetKernelArg(kernel, first + at, arguments[at].size, arguments[at].value));
}

/* Follows its launch. After a failure there is no telling which counts it has used. */
static inline void kernlift_end_turn(const kernlift_call *call) {
    kernlift_opencl *state = kernlift_state(call->device);
    state->turn ^= 1;
    if (kernlift_ok(call)) return;
    clFinish(state->queue);
    free(state->core_table);
    state->core_table = NULL;
}

#ifdef KERNLIFT_LINUX
/* Gives each thread that the driver has started a core of its own, if there is one for each core that they may use. */
static inline void kernlift_bind_workers(const kernlift_call *call) {
    const int cores = (int)kernlift_state(call->device)->cores;
    const long own = kernlift_thread_id();
    int workers[KERNLIFT_MAX_CORES + 1], count = 0;
    kernlift_cores usable;
    void *folder;
    if (kernlift_variable("POCL_AFFINITY") || kernlift_usable_cores(&usable) != cores) return;
    if (!(folder = kernlift_opendir("/proc/self/task"))) return;
    for (const kernlift_dirent *thread; count <= cores && (thread = kernlift_readdir(folder)) != NULL;)
        if (atol(thread->name) != own && kernlift_is_driver_thread(atol(thread->name))) workers[count++] = atoi(thread->name);
    kernlift_closedir(folder);
    if (count != cores) return;
    for (int core = 0; count > 0; core++) {
        kernlift_cores only = {{0}};
        only.bits[core / KERNLIFT_LONG_BITS] = 1UL << core % KERNLIFT_LONG_BITS;
        if (kernlift_has_core(&usable, core)) kernlift_set_affinity(workers[--count], sizeof only.bits, only.bits);
    }
}
#else
static inline void kernlift_bind_workers(const kernlift_call *call) { (void)call; }
#endif

/* Waits for an event. PoCL's workers are given way to, for as long as it is quicker not to sleep. */
static inline cl_int kernlift_await(const kernlift_call *call, cl_event event) {
#ifdef KERNLIFT_LINUX
    const kernlift_opencl *state = kernlift_state(call->device);
    if (state->has_workers && clFlush(state->queue) == CL_SUCCESS) {
        const double deadline = kernlift_now() + KERNLIFT_POLLING_SECONDS;
        cl_int stage = CL_QUEUED;
        while (clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof stage, &stage, NULL) == CL_SUCCESS &&
               stage > CL_COMPLETE && kernlift_now() < deadline)
            kernlift_yield();
        if (stage == CL_COMPLETE) return CL_SUCCESS;
        kernlift_admit_signals();
    }
#else
    (void)call;
#endif
    return clWaitForEvents(1, &event);
}

/* Runs a job that waits for kernels which have been compiled. With workers for those, any thread can. */
static inline void kernlift_drive_waiting(kernlift_call *call, kernlift_job job, void *context) {
    (kernlift_state(call->device)->has_workers ? kernlift_drive_briefly : kernlift_drive)(call, job, context);
}

#endif
