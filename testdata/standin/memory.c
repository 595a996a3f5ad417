/* Memory that belongs to the context: on the device, pinned, or registered. */
#include <string.h>

#include "driver.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE };

CUresult charge_memory(uint64_t size) {
    uint64_t total = memory_total(gpu);
    REQUIRE(size <= total && memory_used(gpu, gpu_index, library_file) <= total - size, CUDA_ERROR_OUT_OF_MEMORY);
    gpu->seats[seat].memory += size;
    return CUDA_SUCCESS;
}

void refund_memory(uint64_t size) {
    if (seat >= 0 && gpu->seats[seat].memory >= size) gpu->seats[seat].memory -= size;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER_CONTEXT();
    REQUIRE(available && total, CUDA_ERROR_INVALID_VALUE);
    uint64_t used = memory_used(gpu, gpu_index, library_file);
    *total = memory_total(gpu);
    *available = used < *total ? *total - used : 0;
    return CUDA_SUCCESS;
}

/* It maps a file, whose name lets a test find leaks in /proc/self/maps. */
static CUresult allocate(uint64_t *address, size_t size, enum kind kind) {
    await_all_streams(); /* as the real driver may */
    int file = memfd_create("standin-allocation", MFD_CLOEXEC);
    REQUIRE(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    void *memory = ftruncate(file, (off_t)size) == 0 ? mmap(NULL, size, READ_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    close(file);
    REQUIRE(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    /* Nothing may count on new memory being zeros. */
    memset(memory, 0xcd, size < PAGE ? size : PAGE);
    *address = (uintptr_t)memory;
    CUresult result = region_add((struct region){*address, size, kind, READ_WRITE});
    if (result != CUDA_SUCCESS) munmap(memory, size);
    return result;
}

static void forget(struct region r) {
    region_remove(r.kind, r.address, r.size);
    if (r.kind != REGISTERED) munmap((void *)r.address, r.size);
    if (r.kind == ALLOCATED) refund_memory(r.size);
}

static CUresult release(enum kind kind, uint64_t address, CUresult unknown) {
    struct region r;
    REQUIRE(region_overlapping(kind, address, 1, &r) && r.address == address, unknown);
    await_all_streams();
    forget(r);
    return CUDA_SUCCESS;
}

void free_context_memory(void) {
    struct region r;
    while (region_overlapping(ALLOCATED | ON_HOST, 0, UINT64_MAX, &r)) forget(r);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER_CONTEXT();
    REQUIRE(address && size > 0, CUDA_ERROR_INVALID_VALUE);
    TRY(charge_memory(size));
    uint64_t allocated = 0;
    CUresult result = allocate(&allocated, size, ALLOCATED);
    if (result != CUDA_SUCCESS) refund_memory(size);
    *address = allocated;
    return result;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_CONTEXT();
    return address == 0 ? CUDA_SUCCESS : release(ALLOCATED, address, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(memory && size > 0 && flags < 8, CUDA_ERROR_INVALID_VALUE);
    uint64_t address;
    TRY(allocate(&address, size, PINNED));
    *memory = (void *)address;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    ENTER_CONTEXT();
    return release(PINNED, (uintptr_t)memory, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags) {
    ENTER_CONTEXT();
    uint64_t address = (uintptr_t)memory;
    REQUIRE(memory && size > 0 && flags < 16, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!region_overlapping(REGISTERED, address, size, NULL), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    REQUIRE(!region_overlapping(ALLOCATED | RESERVED | PINNED, address, size, NULL), CUDA_ERROR_INVALID_VALUE);
    /* This fails if any of it is not mapped. */
    REQUIRE(msync((void *)(address - address % PAGE), size + address % PAGE, MS_ASYNC) == 0, CUDA_ERROR_INVALID_VALUE);
    return region_add((struct region){address, size, REGISTERED, READ_WRITE});
}

CUresult cuMemHostUnregister(void *memory) {
    ENTER_CONTEXT();
    return release(REGISTERED, (uintptr_t)memory, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(address && flags == 0 && region_overlapping(ON_HOST, (uintptr_t)memory, 1, NULL), CUDA_ERROR_INVALID_VALUE);
    *address = (uintptr_t)memory;
    return CUDA_SUCCESS;
}
