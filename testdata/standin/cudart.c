/* A stand-in for the CUDA runtime. "Device memory" is private to the process, so data
 * gets there only by the runner's copies. It runs no device code: a launch fails, as
 * one with a bad configuration would. Host functions in a stream run at the next
 * device-wide synchronise, and no sooner. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_MEMORY = 2, BAD_LAUNCH = 9, NO_DEVICE = 100, NOT_SUPPORTED = 801, QUEUE = 1 << 20 };

static int last_error;
static size_t queued;
static struct {
    void (*function)(void *);
    void *data;
} queue[QUEUE];

int cudaSetDeviceFlags(unsigned flags) {
    int nodes = 0;
    for (char path[] = "/dev/nvidia0"; path[11] <= '9'; path[11]++) nodes += access(path, R_OK | W_OK) == 0;
    return (void)flags, nodes == 1 && access("/kbench-driver/libcuda.so.1", R_OK) == 0 ? 0 : NO_DEVICE;
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) { return (void)attribute, (void)device, *value = 1 << 16, 0; }
int cudaMalloc(void **memory, size_t size) { return posix_memalign(memory, 4096, size) == 0 ? 0 : NO_MEMORY; }
int cudaHostRegister(void *memory, size_t size, unsigned flags) { return (void)memory, (void)size, (void)flags, last_error = NOT_SUPPORTED; }
int cudaCtxResetPersistingL2Cache(void) { return 0; }
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) { return (void)kind, (void)stream, memcpy(to, from, size), 0; }
int cudaMemsetAsync(void *to, int value, size_t size, void *stream) { return (void)stream, memset(to, value, size), 0; }
int cudaStreamCreate(void **stream) { return *stream = queue, 0; }
const char *cudaGetErrorName(int error) { return error == BAD_LAUNCH ? "cudaErrorInvalidConfiguration" : "cudaErrorUnknown"; }
const char *cudaGetErrorString(int error) { return error == NO_DEVICE ? "not exactly one GPU" : "stand-in error"; }

int cudaGetLastError(void) {
    int error = last_error;
    return last_error = 0, error;
}

int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
    if (queued == QUEUE) abort();
    queue[queued].function = function, queue[queued++].data = data;
    return (void)stream, 0;
}

int cudaDeviceSynchronize(void) {
    for (size_t i = 0; i < queued; i++) queue[i].function(queue[i].data);
    return (int)(queued = 0);
}

/* What code from nvcc calls. None of the arguments matter. */
void *__cudaRegisterFatBinary(void) { return queue; }
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterFunction(void) {}
int __cudaInitModule(void) { return 1; }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
int __cudaGetKernel(void) { return 0; }
int __cudaLaunchKernel(void) { return last_error = BAD_LAUNCH; }
int cudaLaunchKernel(void) { return last_error = BAD_LAUNCH; }
