/* Lists the devices of one target, and runs a kernel through the runtime on the one that a program
 * would use. Prints a line for each device, and fails with the reason on stderr. */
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

static void list_devices(void) {
    cl_device_id devices[KERNLIFT_MAX_DEVICES];
    const cl_uint count = kernlift_list_devices(devices);
    for (cl_uint at = 0; at < count; at++) {
        kernlift_call call = {0};
        kernlift_opencl state = {0};
        char *name = kernlift_query_text(&call, devices[at], CL_DEVICE_NAME);
        cl_device_type type;
        cl_ulong memory;
        state.device = devices[at];
        kernlift_query(&call, state.device, CL_DEVICE_TYPE, &type, sizeof type);
        kernlift_query(&call, state.device, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory);
        kernlift_inspect_device(&call, &state);
        printf("%u: %s (%s, %llu MiB%s%s%s%s)%s\n", (unsigned)at, name ? name : "unnamed",
               type & CL_DEVICE_TYPE_GPU ? "GPU" : type & CL_DEVICE_TYPE_CPU ? "CPU" : "accelerator",
               (unsigned long long)(memory >> 20),
               state.features & KERNLIFT_NEEDS_DOUBLE ? "" : ", no doubles",
               state.features & KERNLIFT_NEEDS_FLOAT ? "" : ", no exact floats",
               state.features & KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION ? "" : ", no exact float division",
               state.features & KERNLIFT_NEEDS_ATOMICS_64 ? "" : ", no 64-bit atomics",
               kernlift_opencl_1.queue && state.device == kernlift_opencl_1.device ? ", in use" : "");
        free(name);
    }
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
    call.name = call.launcher = "probe";
    kernlift_start_driver(&call);
    list_devices();
    fflush(stdout);
    if (kernlift_ok(&call)) buffer = kernlift_device_allocate(&call, sizeof answer);
    if (kernlift_ok(&call)) launch(&call, buffer);
    if (kernlift_ok(&call)) kernlift_device_read(&call, buffer, 0, &answer, sizeof answer);
    if (answer != 42) kernlift_fail(&call, "the test kernel gave a wrong result");
    if (!kernlift_ok(&call)) fprintf(stderr, "error: %s\n", call.reason);
    return !kernlift_ok(&call);
}
