/* A second process on the stand-in GPU: worker RUNNER_PTX.
 * It shares an arena, and answers each line of "COMMAND NUMBER" with the arena's descriptor. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

#define CHECK(call) \
    do { \
        CUresult result = (call); \
        if (result != CUDA_SUCCESS) { \
            fprintf(stderr, "%s: %d\n", #call, (int)result); \
            exit(1); \
        } \
    } while (0)

enum { ARENA = 2 << 20 };

static CUdeviceptr arena;
static CUmodule module;
static CUstream side;

static int share_arena(void) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    int descriptor;
    CHECK(cuMemCreate(&handle, ARENA, &properties, 0));
    CHECK(cuMemAddressReserve(&arena, ARENA, 0, 0, 0));
    CHECK(cuMemMap(arena, ARENA, 0, handle, 0));
    CHECK(cuMemSetAccess(arena, ARENA, &access, 1));
    CHECK(cuMemExportToShareableHandle(&descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    return descriptor;
}

static void launch(const char *name, unsigned blocks, unsigned threads, void **parameters) {
    CUfunction kernel;
    CHECK(cuModuleGetFunction(&kernel, module, name));
    CHECK(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, NULL, parameters, NULL));
    CHECK(cuCtxSynchronize());
}

/* Moves the arena's first three bytes to offset, by way of the host. */
static void exchange(uint64_t offset) {
    static uint64_t parcel[10] = {0, 3};
    CUdeviceptr table;
    uint64_t count = 1, inward = 0;
    void *parameters[] = {&arena, &table, &count, &inward};
    CHECK(cuMemHostRegister_v2(parcel, sizeof parcel, 0));
    CHECK(cuMemHostGetDevicePointer_v2(&table, parcel, 0));
    launch("exchange", 1, 64, parameters);
    parcel[0] = offset;
    inward = 1;
    launch("exchange", 1, 64, parameters);
}

/* A kernel that counts in the arena's second word for ever. */
static void count_for_ever(void *unused) {
    (void)unused;
    for (;;) ((volatile uint32_t *)(uintptr_t)arena)[1]++;
}

int main(int argc, char **argv) {
    CUcontext context;
    if (argc != 2) return 2;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, argv[1]));
    CHECK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    int descriptor = share_arena();

    char command[16];
    unsigned long long number;
    while (scanf("%15s %llu", command, &number) == 2) {
        if (strcmp(command, "spin") == 0) launch("spin", 1, 1, (void *[]){&number});
        if (strcmp(command, "exchange") == 0) exchange(number);
        if (strcmp(command, "park") == 0) CHECK(cuStreamWaitValue32_v2(side, arena, (uint32_t)number, CU_STREAM_WAIT_VALUE_EQ));
        if (strcmp(command, "count") == 0) CHECK(cuLaunchHostFunc(side, count_for_ever, NULL));
        if (strcmp(command, "copy") == 0) CHECK(cuMemcpyDtoDAsync_v2(arena + number, arena, 4, side));
        printf("%d\n", descriptor);
        fflush(stdout);
    }
    return 0;
}
