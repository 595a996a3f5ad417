/* Device memory that can be shared. An allocation is a memfd, and its handle is a descriptor of that. */
#include <string.h>
#include <sys/stat.h>

#include "driver.h"

enum { GRANULARITY = 2 << 20, MAX_HANDLES = 4096 };

/* By descriptor. A handle is one more than that, so as never to be 0. */
static struct allocation {
    uint64_t size; /* or 0 for none */
    bool is_exportable;
} allocations[MAX_HANDLES];

/* A mode that no other file has marks an allocation, and says which GPU it is on. */
static mode_t mark(void) { return S_IFREG | S_ISVTX | 0600 | (mode_t)gpu_index; }

static struct allocation *find(CUmemGenericAllocationHandle handle) {
    return handle - 1 < MAX_HANDLES && allocations[handle - 1].size != 0 ? &allocations[handle - 1] : NULL;
}

/* It takes over the descriptor. */
static CUresult make_handle(CUmemGenericAllocationHandle *handle, int file, struct allocation allocation) {
    REQUIRE(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    if (file >= MAX_HANDLES) {
        close(file);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    allocations[file] = allocation;
    *handle = (unsigned)file + 1;
    return CUDA_SUCCESS;
}

static CUresult check_location(CUmemLocation location) {
    REQUIRE(location.type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_INVALID_VALUE);
    return location.id == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_properties(const CUmemAllocationProp *p) {
    static const CUmemAllocationProp plain;
    REQUIRE(p && p->type == CU_MEM_ALLOCATION_TYPE_PINNED && !p->win32HandleMetaData, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(memcmp(&p->allocFlags, &plain.allocFlags, sizeof p->allocFlags) == 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(p->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(p->requestedHandleTypes == 0 || !gpu->settings.no_sharing, CUDA_ERROR_NOT_SUPPORTED);
    return check_location(p->location);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags option) {
    ENTER();
    REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, CUDA_ERROR_INVALID_VALUE);
    TRY(check_properties(properties));
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

/* The pages are allocated at once, so that they count against the task that made them, and not one that fills them. */
static int make_file(size_t size) {
    int file = memfd_create("standin-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0) return -1;
    if (fallocate(file, 0, 0, (off_t)size) == 0 && fchmod(file, mark()) == 0 && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return file;
    close(file);
    return -1;
}

/* The memory counts as used until the context ends, as there is no telling who else has mapped it. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER_CONTEXT();
    REQUIRE(handle && size > 0 && size % GRANULARITY == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(check_properties(properties));
    TRY(charge_memory(size));
    CUresult result = make_handle(handle, make_file(size), (struct allocation){size, properties->requestedHandleTypes != 0});
    if (result != CUDA_SUCCESS) refund_memory(size);
    return result;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER();
    REQUIRE(find(handle), CUDA_ERROR_INVALID_VALUE);
    find(handle)->size = 0;
    close((int)handle - 1);
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type, unsigned long long flags) {
    ENTER();
    REQUIRE(shared && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(find(handle) && find(handle)->is_exportable, CUDA_ERROR_INVALID_VALUE);
    int file = fcntl((int)handle - 1, F_DUPFD_CLOEXEC, 0);
    REQUIRE(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    *(int *)shared = file;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared, CUmemAllocationHandleType type) {
    ENTER_CONTEXT();
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(handle && (uintptr_t)shared <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    int file = (int)(uintptr_t)shared;
    struct stat status;
    REQUIRE(fstat(file, &status) == 0 && status.st_mode == mark() && status.st_size > 0, CUDA_ERROR_INVALID_VALUE);
    return make_handle(handle, fcntl(file, F_DUPFD_CLOEXEC, 0), (struct allocation){(uint64_t)status.st_size, true});
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle) {
    ENTER();
    REQUIRE(properties && find(handle), CUDA_ERROR_INVALID_VALUE);
    memset(properties, 0, sizeof *properties);
    properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties->location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    if (find(handle)->is_exportable) properties->requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    return CUDA_SUCCESS;
}

/* Maps addresses that cannot be used, under a name that lets a test find leaks. */
static char *reserve(void *address, size_t size, int flags) {
    int file = memfd_create("standin-reservation", MFD_CLOEXEC);
    char *reserved = mmap(address, size, PROT_NONE, MAP_SHARED | flags, file, 0);
    close(file);
    return reserved;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    ENTER();
    REQUIRE(address && size > 0 && size % GRANULARITY == 0 && hint % PAGE == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE((alignment & (alignment - 1)) == 0, CUDA_ERROR_INVALID_VALUE);
    if (alignment < GRANULARITY) alignment = GRANULARITY;
    char *start = reserve(NULL, size + alignment, 0);
    REQUIRE(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    size_t before = -(uintptr_t)start % alignment;
    if (before > 0) munmap(start, before);
    munmap(start + before + size, alignment - before);
    *address = (uintptr_t)start + before;
    return region_add((struct region){*address, size, RESERVED, PROT_NONE});
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    ENTER();
    REQUIRE(!region_overlapping(MAPPED, address, size, NULL) && region_remove(RESERVED, address, size), CUDA_ERROR_INVALID_VALUE);
    munmap((void *)address, size);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
    ENTER();
    REQUIRE(find(handle) && flags == 0 && address % GRANULARITY == 0 && size % GRANULARITY == 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(regions_allow(RESERVED, address, size, PROT_NONE) && !region_overlapping(MAPPED, address, size, NULL), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(offset == 0 && size == find(handle)->size, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(mmap((void *)address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, (int)handle - 1, 0) != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    return region_add((struct region){address, size, MAPPED, PROT_NONE});
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    ENTER();
    REQUIRE(region_remove(MAPPED, address, size), CUDA_ERROR_INVALID_VALUE);
    return reserve((void *)address, size, MAP_FIXED) == MAP_FAILED ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) {
    ENTER();
    REQUIRE(access && count == 1 && address % GRANULARITY == 0 && size % GRANULARITY == 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(size > 0 && regions_allow(MAPPED, address, size, PROT_NONE), CUDA_ERROR_INVALID_VALUE);
    TRY(check_location(access->location));
    int protection = PROT_NONE;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) protection = PROT_READ | PROT_WRITE;
    else if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READ) protection = PROT_READ;
    else REQUIRE(access->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(mprotect((void *)address, size, protection) == 0, CUDA_ERROR_OPERATING_SYSTEM);
    regions_protect(address, size, protection);
    return CUDA_SUCCESS;
}
