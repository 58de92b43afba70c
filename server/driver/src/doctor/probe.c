/* Lists the devices of one target, and runs a kernel through the runtime on the one that a program
 * would use. Prints a line for each device and the kind of the chosen one, and fails with the reason on stderr. */
#ifdef __CUDACC__
#include "runtime/cuda.h"

__global__ void probe(int *answer) {
    if (threadIdx.x == 0) *answer = 42;
}

static void list_devices(void) {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) return;
    for (int at = 0; at < count; at++) {
        cudaDeviceProp device;
        if (cudaGetDeviceProperties(&device, at) != cudaSuccess) continue;
        printf("%d: %s (GPU, %zu MiB, compute capability %d.%d)%s\n", at, device.name, device.totalGlobalMem >> 20,
               device.major, device.minor, kernlift_device_driver()->status == KERNLIFT_RUNNING &&
               at == kernlift_state(0)->device ? ", in use" : "");
    }
}

static void launch(kernlift_call *call, void *buffer) {
    const kernlift_shape shape = kernlift_shape_for(call, KERNLIFT_BY_AXES, 1, 1, 1);
    probe<<<shape.grid, shape.block>>>((int *)buffer);
    kernlift_launched(call);
}
#else
#include "runtime/opencl.h"

static void list_job(kernlift_call *call, void *nothing) {
    static kernlift_opencl found[KERNLIFT_MAX_DEVICES];
    const int count = kernlift_inspect_devices(found);
    (void)call, (void)nothing;
    for (int at = 0; at < count; at++) {
        const kernlift_opencl *state = &found[at];
        printf("%d: %s (%s, %.0f MiB%s%s%s%s)%s\n", at, state->driver.device[0] ? state->driver.device : "unnamed",
               state->type & CL_DEVICE_TYPE_GPU ? "GPU" : state->type & CL_DEVICE_TYPE_CPU ? "CPU" : "accelerator",
               state->driver.memory / KERNLIFT_USABLE_MEMORY / (1 << 20),
               state->features & KERNLIFT_NEEDS_DOUBLE ? "" : ", no doubles",
               state->features & KERNLIFT_NEEDS_FLOAT ? "" : ", no exact floats",
               state->features & KERNLIFT_NEEDS_DIVISION_MACROS ? "" : ", no exact float division",
               state->features & KERNLIFT_NEEDS_ATOMICS_64 ? "" : ", no 64-bit atomics",
               kernlift_state(0)->queue && state->device == kernlift_state(0)->device ? ", in use" : "");
    }
}

static void list_devices(void) {
    static kernlift_call call;
    kernlift_drive(&call, list_job, NULL);
}

static void launch(kernlift_call *call, void *buffer) {
    static const char *const source[] = {
        "kernel void probe(global int *answer) { if (get_global_id(0) == 0) *answer = 42; }", NULL};
    static kernlift_program program = KERNLIFT_PROGRAM("probe", source, 0);
    const kernlift_argument argument = KERNLIFT_VALUE(buffer);
    kernlift_launch(call, &program, &argument, 1, 1, 1, 1);
}
#endif

int main(void) {
    static kernlift_call call;
    void *buffer = NULL;
    int answer = 0;
    call.unit = KERNLIFT_UNIT;
    call.name = call.launcher = "probe";
    kernlift_start_driver(&call);
    list_devices();
#ifdef __CUDACC__
    if (kernlift_ok(&call)) puts("chosen=other");
#else
    if (kernlift_state(0)->queue) puts(kernlift_state(0)->type & CL_DEVICE_TYPE_CPU ? "chosen=cpu" : "chosen=other");
#endif
    fflush(stdout);
    if (kernlift_ok(&call)) buffer = kernlift_device_allocate(&call, sizeof answer);
    if (kernlift_ok(&call)) launch(&call, buffer);
    if (kernlift_ok(&call)) kernlift_device_read(&call, buffer, 0, &answer, sizeof answer);
    if (answer != 42) kernlift_fail(&call, "the test kernel gave a wrong result");
    if (!kernlift_ok(&call)) fprintf(stderr, "error: %s\n", call.reason);
    return !kernlift_ok(&call);
}
