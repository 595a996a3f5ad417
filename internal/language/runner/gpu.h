/* The task's one GPU. The runner and the code under test share the CUDA runtime,
 * so a failed launch of theirs is seen here. */
#include <cuda_runtime_api.h>

static void *memory, *cache_filler;
static size_t filler_size;

static void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorName(status), cudaGetErrorString(status));
}

static void device_open(void) {
    int l2_size;
    check(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
    check(cudaDeviceGetAttribute(&l2_size, cudaDevAttrL2CacheSize, 0));
    check(cudaMalloc(&memory, arena_size));
    check(cudaMalloc(&cache_filler, filler_size = 2 * (size_t)l2_size));
    /* Pinning makes the copies quicker, but not every sandbox allows it. */
    if (cudaHostRegister(arena, arena_size, cudaHostRegisterDefault) != cudaSuccess) cudaGetLastError();
}

static char *device_memory(void) { return memory; }
static void to_device(char *to, const char *from, size_t size) { check(cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice, 0)); }
static void from_device(char *to, const char *from, size_t size) { check(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, 0)); }
static void device_fill(char *to, int value, size_t size) { check(cudaMemsetAsync(to, value, size, 0)); }

static void device_clear_cache(void) {
    if (cudaCtxResetPersistingL2Cache() != cudaSuccess) cudaGetLastError(); /* older GPUs have none */
    device_fill(cache_filler, 0, filler_size);
}

/* Waits for every stream, not just the default one. */
static void device_finish(void) {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
