/* The device behind the stand-in cuda_runtime.h. It must be linked with AddressSanitizer.
 *
 * Each device has its own memory. That starts as garbage, and is poisoned except while a kernel or a
 * copy runs on that device. Blocks run one after another, and a block's threads take turns from
 * barrier to barrier.
 *   TESTKIT_DEVICES=N    there are 1, 2 or 3 devices, and without it 2
 *   TESTKIT_REVERSE=1    blocks and threads run last to first
 *   TESTKIT_NO_TRAP=1    SIGFPE stays with the program, as a JVM needs
 *   TESTKIT_NO_DEVICE=1  calls fail as they do without a driver
 *   TESTKIT_NO_CODE=01   the program has only PTX for these devices, and the driver is too old for it
 *   TESTKIT_BUSY=01      another process has these devices to itself
 *   TESTKIT_LAUNCH_ERROR=N   every launch fails with this error
 *   TESTKIT_KERNEL_ERROR=N   every kernel ends with this error, which is sticky
 *   TESTKIT_WATCHDOG=N   a grid of more than N threads ends with error 702, which is sticky */
#include <map>
#include <mutex>

#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "cuda_runtime.h"
#include "faults.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

const size_t memory_limit = size_t(1) << 32;
const size_t stack_size = 1 << 20;
const char *const device_names[] = {"Host GPU Alpha", "Host GPU Beta", "Host GPU Gamma"};

std::mutex device_lock;
std::map<char *, size_t> memories[3];
thread_local int current_device;
thread_local cudaError_t last_error;

cudaError_t failure(cudaError_t error) { return last_error = error; }

/* What every call on a device returns once its context is spoilt. */
cudaError_t sticky_errors[3];

long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

bool lists_device(const char *name) { return getenv(name) && strchr(getenv(name), '0' + current_device); }

cudaError_t context_error() {
    const cudaError_t error = lists_device("TESTKIT_BUSY") ? cudaErrorDevicesUnavailable : sticky_errors[current_device];
    return error ? failure(error) : cudaSuccess;
}

cudaError_t code_error() {
    return context_error() ? last_error : lists_device("TESTKIT_NO_CODE") ? failure(cudaError_t(222)) : cudaSuccess;
}

bool has_context;

/* A failure before the first context is the driver's, so that no other device can stand in. */
bool fails_to_start(const char *function) {
    static bool has_failed;
    return has_context ? fails(function) : (has_failed = has_failed || fails(function));
}

int device_count() { return getenv("TESTKIT_DEVICES") ? atoi(getenv("TESTKIT_DEVICES")) : 2; }

[[noreturn]] void misuse(const char *what) {
    fprintf(stderr, "testkit: %s\n", what);
    abort();
}

void expose_memory(bool exposed) {
    for (const auto &allocation : memories[current_device])
        (exposed ? __asan_unpoison_memory_region : __asan_poison_memory_region)(allocation.first, allocation.second);
}

/* A stack that runs threads, one after another, until one of them waits at a barrier. */
struct Fiber {
    void *stack, *resume[5], *next_thread[5];
    dim3 thread;
    unsigned exchanges;
    bool started, waiting;
};

Fiber fibers[1024], *current;
void *scheduler[5];
void (*kernel)(void *);
void *kernel_closure;
size_t threads_begun;
bool reversed;

size_t volume(dim3 size) { return size_t(size.x) * size.y * size.z; }

dim3 coordinates(size_t number, dim3 size) {
    if (reversed) number = volume(size) - 1 - number;
    return dim3(number % size.x, number / size.x % size.y, number / size.x / size.y);
}

/* Unlike swapcontext, the built-in jumps make no system call and are not intercepted. */
__attribute__((noinline)) void jump(void **target) { __builtin_longjmp(target, 1); }

__attribute__((noinline)) void yield() {
    if (!__builtin_setjmp(current->resume)) jump(scheduler);
}

void run_threads() {
    if (__builtin_setjmp(current->next_thread)) __asan_unpoison_memory_region(current->stack, stack_size);
    for (;;) {
        while (threads_begun < volume(blockDim)) {
            threadIdx = current->thread = coordinates(threads_begun++, blockDim);
            current->exchanges = 0;
            kernel(kernel_closure);
        }
        yield();
    }
}

/* A GPU does not trap on division by zero. The thread's results are undefined, so it just ends. */
void abandon_thread(int) { jump(current->next_thread); }

__attribute__((noinline)) void resume(Fiber *fiber) {
    current = fiber;
    fiber->waiting = false;
    threadIdx = fiber->thread;
    if (__builtin_setjmp(scheduler)) return;
    if (current->started) jump(current->resume);

    ucontext_t context;
    current->started = true;
    current->stack = mmap(nullptr, stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (current->stack == MAP_FAILED) misuse("no memory for a thread's stack");
    getcontext(&context);
    context.uc_stack.ss_sp = current->stack;
    context.uc_stack.ss_size = stack_size;
    context.uc_link = nullptr;
    makecontext(&context, run_threads, 0);
    setcontext(&context);
}

void run_block() {
    size_t used = 0;
    for (threads_begun = 0; threads_begun < volume(blockDim);) resume(&fibers[used++]);
    for (bool any = true; any;) {
        any = false;
        for (Fiber *fiber = fibers; fiber < fibers + used; fiber++) {
            if (!fiber->waiting) continue;
            any = true;
            resume(fiber);
        }
    }
}

bool fits(dim3 size, unsigned x, unsigned y, unsigned z) {
    return volume(size) > 0 && size.x <= x && size.y <= y && size.z <= z;
}

} // namespace

void __syncthreads() {
    current->waiting = true;
    yield();
}

/* All the threads of a block, which is a row, have to take part. Two slots keep a thread that is one
 * exchange ahead from overwriting what another has yet to read. */
unsigned __shfl_down_sync(unsigned mask, unsigned value, unsigned distance) {
    static unsigned slots[1024][2];
    const unsigned thread = threadIdx.x, turn = current->exchanges++ % 2;
    if (mask != (blockDim.x < 32 ? (1u << blockDim.x) - 1 : ~0u)) misuse("a shuffle's mask is not its warp");
    slots[thread][turn] = value;
    __syncthreads();
    if (thread % 32 + distance >= 32) return value;
    return thread + distance < blockDim.x ? slots[thread + distance][turn] : 0xa5a5a5a5;
}

void cuda_host::run_grid(dim3 grid, dim3 block, void (*thread)(void *), void *closure) {
    if (!fits(grid, INT_MAX, 65535, 65535) || !fits(block, 1024, 1024, 64) || volume(block) > 1024) {
        failure(cudaErrorInvalidConfiguration);
        return;
    }
    if (fails("the launch")) {
        failure(cudaErrorUnknown);
        return;
    }
    if (code_error()) return;
    if (const long error = setting("TESTKIT_LAUNCH_ERROR")) {
        failure(cudaError_t(error));
        return;
    }
    std::lock_guard<std::mutex> hold(device_lock);
    const size_t patience = setting("TESTKIT_WATCHDOG");
    if (const long error = patience && volume(grid) * volume(block) > patience ? 702 : setting("TESTKIT_KERNEL_ERROR")) {
        sticky_errors[current_device] = cudaError_t(error);
        return;
    }
    struct sigaction trap = {}, previous;
    trap.sa_handler = abandon_thread;
    trap.sa_flags = SA_NODEFER;
    const bool traps = !getenv("TESTKIT_NO_TRAP");
    if (traps) sigaction(SIGFPE, &trap, &previous);
    expose_memory(true);

    reversed = getenv("TESTKIT_REVERSE");
    kernel = thread;
    kernel_closure = closure;
    gridDim = grid;
    blockDim = block;
    for (size_t number = 0; number < volume(grid); number++) {
        blockIdx = coordinates(number, grid);
        run_block();
    }

    expose_memory(false);
    if (traps) sigaction(SIGFPE, &previous, nullptr);
}

void cuda_host::check_bound(unsigned threads, unsigned) {
    if (volume(blockDim) > threads) misuse("a block is larger than its kernel's launch bound");
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (getenv("TESTKIT_NO_DEVICE")) return failure(cudaErrorInsufficientDriver);
    if (fails(__func__)) return failure(cudaErrorUnknown);
    *count = device_count();
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    if (fails_to_start(__func__)) return failure(cudaErrorUnknown);
    strcpy(properties->name, device_names[device]);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    *value = attribute == cudaDevAttrMultiProcessorCount ? 2 : setting("TESTKIT_WATCHDOG") > 0;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *) {
    attributes->maxThreadsPerBlock = 1024;
    if (lists_device("TESTKIT_NO_CODE")) fprintf(stderr, "testkit: no code for device %d\n", current_device);
    return code_error();
}

cudaError_t cudaGetDevice(int *device) {
    *device = current_device;
    return cudaSuccess;
}

__attribute__((destructor)) static void check_device_at_exit() {
    if (current_device != 0 && !getenv("TESTKIT_FAIL_CALL")) misuse("the program's own device has not been restored");
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= device_count()) return failure(cudaErrorInvalidValue);
    if (device != current_device && fails_to_start(__func__)) return failure(cudaErrorUnknown);
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    if (context_error()) return last_error;
    *available = *total = memory_limit;
    if (fails_to_start(__func__)) return failure(cudaErrorUnknown);
    has_context = true;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **buffer, size_t size) {
    if (context_error()) return last_error;
    if (fails(__func__) || size > memory_limit || posix_memalign(buffer, 256, size) != 0)
        return failure(cudaErrorMemoryAllocation);
    std::lock_guard<std::mutex> hold(device_lock);
    memset(*buffer, 0xa5, size);
    __asan_poison_memory_region(*buffer, size);
    memories[current_device][static_cast<char *>(*buffer)] = size;
    count_buffers(1);
    return cudaSuccess;
}

cudaError_t cudaMallocAsync(void **buffer, size_t size, cudaStream_t) { return cudaMalloc(buffer, size); }

/* A pool is just the number of bytes that it may keep. */
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device) {
    static unsigned long long thresholds[3];
    return *pool = &thresholds[device], cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, int, void *value) { return memcpy(value, pool, sizeof *pool), cudaSuccess; }

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int, void *value) { return memcpy(pool, value, sizeof *pool), cudaSuccess; }

cudaError_t cudaHostRegister(void *pages, size_t size, unsigned) {
    if (((size_t)pages | size) % 4096 != 0) misuse("pinned memory shares a page with other memory");
    return fails(__func__) ? failure(cudaErrorMemoryAllocation) : cudaSuccess;
}

cudaError_t cudaHostUnregister(void *) { return cudaSuccess; }

cudaError_t cudaFree(void *buffer) {
    if (!buffer) return fails(__func__) ? failure(cudaErrorUnknown) : cudaSuccess;
    std::lock_guard<std::mutex> hold(device_lock);
    size_t found = 0;
    for (auto &memory : memories) found += memory.erase(static_cast<char *>(buffer));
    if (!found) misuse("cudaFree was given no device buffer");
    free(buffer);
    count_buffers(-1);
    return cudaSuccess;
}

/* Opens or closes the device buffer that holds some bytes. */
static void expose_buffer(const void *bytes, size_t size, bool exposed) {
    char *device = static_cast<char *>(const_cast<void *>(bytes));
    auto &allocations = memories[current_device];
    auto allocation = allocations.upper_bound(device);
    if (allocation == allocations.begin() || (--allocation, device + size > allocation->first + allocation->second))
        misuse("a copy leaves its buffer, or that is on another device");
    (exposed ? __asan_unpoison_memory_region : __asan_poison_memory_region)(allocation->first, allocation->second);
}

cudaError_t cudaMemcpy2D(void *target, size_t target_pitch, const void *source, size_t source_pitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
    if (context_error()) return last_error;
    if (width > target_pitch || width > source_pitch) return failure(cudaErrorInvalidValue);
    if (height > 1 && (target_pitch > INT_MAX || source_pitch > INT_MAX)) return failure(cudaErrorInvalidValue);
    std::lock_guard<std::mutex> hold(device_lock);
    const auto expose = [&](bool exposed) {
        if (kind != cudaMemcpyDeviceToHost) expose_buffer(target, (height - 1) * target_pitch + width, exposed);
        if (kind != cudaMemcpyHostToDevice) expose_buffer(source, (height - 1) * source_pitch + width, exposed);
    };
    const bool failed = fails("cudaMemcpy");
    expose(true);
    for (size_t row = 0; row < height; row++) {
        char *to = static_cast<char *>(target) + row * target_pitch;
        failed ? memset(to, 0xa5, width) : memcpy(to, static_cast<const char *>(source) + row * source_pitch, width);
    }
    expose(false);
    return failed ? failure(cudaErrorUnknown) : cudaSuccess;
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t size, cudaMemcpyKind kind) {
    return cudaMemcpy2D(target, size, source, size, size, 1, kind);
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t size, cudaMemcpyKind kind, cudaStream_t) {
    return cudaMemcpy(target, source, size, kind);
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return fails(__func__) ? failure(cudaErrorUnknown) : context_error(); }

cudaError_t cudaStreamQuery(cudaStream_t) { return context_error(); }

cudaError_t cudaGetLastError() {
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorInsufficientDriver ? "no driver" : "an error of the test device";
}
