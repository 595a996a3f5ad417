/* The worker's side of the probe: worker RUNNER_PTX ARENA_BYTES.
 * It exports an arena on the GPU, and then serves the mailbox, which is its descriptor 3.
 * It needs no part of CUDA to build, and exits at the first driver call that fails. */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "api.h"

enum { MAILBOX_FILE = 3 };

/* test/e2e/hardware_probe_worker_test.go has the same layout. */
struct mailbox {
    _Atomic uint64_t posted, answered; /* counts of commands */
    uint64_t argument;
    uint64_t exported; /* the number of the arena's descriptor */
    char command[16];
};

static void *driver;
static CUstream stream;
static CUfunction spinner, exchanger;
static CUdeviceptr arena;
static size_t arena_size;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static void *driver_function(const char *name) {
    void *function = dlsym(driver, name);
    if (!function) fail(name, "the driver has no such call");
    return function;
}

static void check(const char *name, CUresult result) {
    if (result == CUDA_SUCCESS) return;
    __typeof__(cuGetErrorName) *name_of = driver_function("cuGetErrorName");
    const char *error = NULL;
    name_of(result, &error);
    fail(name, error ? error : "unknown error");
}

/* Each call is looked up only once, as some are on the clock. */
#define RESULT_OF(name, ...) \
    ({ \
        static __typeof__(name) *function; \
        if (!function) function = driver_function(#name); \
        function(__VA_ARGS__); \
    })
#define CALL(name, ...) check(#name, RESULT_OF(name, __VA_ARGS__))

static void open_context(const char *ptx_path) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) fail("dlopen", dlerror());
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device, 0);
    CALL(cuCtxCreate_v2, &context, CU_CTX_SCHED_SPIN, device);
    CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CALL(cuModuleLoad, &module, ptx_path);
    CALL(cuModuleGetFunction, &spinner, module, "spin");
    CALL(cuModuleGetFunction, &exchanger, module, "exchange");
}

/* Makes the arena as the runners do, and returns its descriptor. */
static int export_arena(void) {
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {.location = kind.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t unit;
    CALL(cuMemGetAllocationGranularity, &unit, &kind, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    size_t whole = (arena_size + unit - 1) / unit * unit;
    CUmemGenericAllocationHandle handle;
    int descriptor;
    CALL(cuMemCreate, &handle, whole, &kind, 0);
    CALL(cuMemAddressReserve, &arena, whole, 0, 0, 0);
    CALL(cuMemMap, arena, whole, 0, handle, 0);
    CALL(cuMemSetAccess, arena, whole, &access, 1);
    CALL(cuMemExportToShareableHandle, &descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    return descriptor;
}

static void launch(CUfunction kernel, void **parameters) { CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL); }

/* Asking makes the driver submit what is queued, which a frozen process could not do. */
static void submit(void) {
    CUresult result = RESULT_OF(cuStreamQuery, stream);
    if (result != CUDA_ERROR_NOT_READY) check("cuStreamQuery", result);
}

static void finish(void) { CALL(cuCtxSynchronize); }

/* Runs a kernel, and waits for it as a runner does. */
static void call(uint64_t nanoseconds) {
    launch(spinner, (void *[]){&nanoseconds});
    finish();
}

/* Queues a kernel. */
static void spin(uint64_t nanoseconds) {
    launch(spinner, (void *[]){&nanoseconds});
    submit();
}

/* Holds back all that is queued later, until the arena's first word has that value. */
static void park(uint64_t value) { CALL(cuStreamWaitValue32_v2, stream, arena, (uint32_t)value, CU_STREAM_WAIT_VALUE_EQ); }

/* Queues a copy to the arena's last bytes, from those just before them. */
static void copy(uint64_t size) {
    CUdeviceptr to = arena + arena_size - size;
    CALL(cuMemcpyDtoDAsync_v2, to, to - size, size, stream);
    submit();
}

/* Queues a copy of ones to the arena's last bytes, from the host. The size must always be the same. */
static void upload(uint64_t size) {
    static void *ones;
    if (!ones) {
        CALL(cuMemHostAlloc, &ones, size, 0);
        memset(ones, 1, size);
    }
    CALL(cuMemcpyHtoDAsync_v2, arena + arena_size - size, ones, size, stream);
    submit();
}

/* Runs a kernel that reads from an address at which nothing is mapped. */
static void fault(void) {
    uint64_t table = 4096, count = 1, inward = 0;
    launch(exchanger, (void *[]){&arena, &table, &count, &inward});
    finish();
}

static void obey(struct mailbox *mailbox) {
    const char *command = mailbox->command;
    if (strcmp(command, "call") == 0) call(mailbox->argument);
    else if (strcmp(command, "spin") == 0) spin(mailbox->argument);
    else if (strcmp(command, "finish") == 0) finish();
    else if (strcmp(command, "park") == 0) park(mailbox->argument);
    else if (strcmp(command, "copy") == 0) copy(mailbox->argument);
    else if (strcmp(command, "upload") == 0) upload(mailbox->argument);
    else if (strcmp(command, "fault") == 0) fault();
    else if (strcmp(command, "export") == 0) mailbox->exported = (uint64_t)export_arena();
    else fail(command, "there is no such command");
}

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "worker RUNNER_PTX ARENA_BYTES");
    arena_size = strtoull(argv[2], NULL, 10);
    struct mailbox *mailbox = mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, MAILBOX_FILE, 0);
    if (mailbox == MAP_FAILED) fail("mmap", "descriptor 3 is no mailbox");
    open_context(argv[1]);
    for (;;) {
        /* Yielding costs nothing on a CPU of its own, and the stand-in's threads may need this one. */
        while (mailbox->answered == mailbox->posted) sched_yield();
        obey(mailbox);
        mailbox->answered++;
    }
}
