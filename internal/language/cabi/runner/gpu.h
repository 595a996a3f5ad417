/* The task's one GPU. The runner and the code under test share the CUDA runtime,
 * so a failed launch of theirs is seen here. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>

static void *memory, *cache_filler;
static size_t filler_size;

/* exchange.ptx, and the arena as it sees it. The driver's calls return 0 for success. */
static void *exchanger;
static uint64_t mapped_arena;
static int (*launch)(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

static void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorName(status), cudaGetErrorString(status));
}

static void load_exchanger(void) {
    int (*map)(uint64_t *, void *, unsigned), (*load)(void **, const char *), (*get)(void **, void *, const char *);
    void *module, *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(function, name) (*(void **)&function = dlsym(driver, name))
    if (!driver || !FIND(map, "cuMemHostGetDevicePointer_v2") || !FIND(load, "cuModuleLoad") || !FIND(get, "cuModuleGetFunction") ||
        !FIND(launch, "cuLaunchKernel") || map(&mapped_arena, arena, 0) || load(&module, "/kbench/exchange.ptx") ||
        get(&exchanger, module, "exchange"))
        exchanger = NULL;
}

static void device_open(void) {
    int l2_size;
    check(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
    check(cudaDeviceGetAttribute(&l2_size, cudaDevAttrL2CacheSize, 0));
    check(cudaMalloc(&memory, arena_size));
    check(cudaMalloc(&cache_filler, filler_size = 2 * (size_t)l2_size));
    /* Pinning makes the copies quicker, but not every sandbox allows it. */
    if (cudaHostRegister(arena, arena_size, cudaHostRegisterDefault) == cudaSuccess) load_exchanger();
    else cudaGetLastError();
}

static char *device_memory(void) { return memory; }
static void to_device(char *to, const char *from, size_t size) { check(cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice, 0)); }
static void from_device(char *to, const char *from, size_t size) { check(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, 0)); }
static void device_fill(char *to, int value, size_t size) { check(cudaMemsetAsync(to, value, size, 0)); }

/* Returns whether it has moved the chunks. */
static int device_exchange(char *packed, uint64_t count, uint64_t inward) {
    uint64_t mapped = mapped_arena + (uint64_t)(packed - arena);
    void *parameters[] = {&memory, &mapped, &count, &inward, header->chunks};
    return exchanger && launch(exchanger, MAX_CHUNKS, 1, 1, CHUNK_SIZE, 1, 1, 0, NULL, parameters, NULL) == 0;
}

/* Waits for every stream, not just the default one. */
static void device_finish(void) {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}

static void device_get_ready(void) {
    if (cudaCtxResetPersistingL2Cache() != cudaSuccess) cudaGetLastError(); /* older GPUs have none */
    device_fill(cache_filler, 0, filler_size);
    /* Warms the path of a launch, off the clock. */
    for (int i = 0; i < 3 && device_exchange(arena, 0, 1); i++) device_finish();
}
