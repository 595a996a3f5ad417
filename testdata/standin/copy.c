/* Copies, which the copy engine makes, and fills, which on a real GPU are kernels. */
#include <string.h>

#include "driver.h"

/* What a call says of one end of a copy. */
enum side { EITHER, HOST, DEVICE };

struct transfer {
    struct operation operation;
    CUdeviceptr to, from;
    size_t size;
    unsigned char value;
};

static bool is_known(CUdeviceptr address) { return region_overlapping(ALLOCATED | RESERVED | ON_HOST, address, 1, NULL); }

static bool is_usable(enum side side, CUdeviceptr address, size_t size, int protection) {
    if (!is_known(address)) return side != DEVICE && address != 0;
    return regions_allow(side == HOST ? ON_HOST : ON_HOST | ON_DEVICE, address, size, protection);
}

static void run_copy(struct operation *operation) {
    const struct transfer *t = (const struct transfer *)operation;
    memmove((void *)t->to, (const void *)t->from, t->size);
}

static CUresult copy(enum side to_side, CUdeviceptr to, enum side from_side, CUdeviceptr from, size_t size, CUstream stream) {
    if (size == 0) return CUDA_SUCCESS;
    REQUIRE(is_usable(to_side, to, size, PROT_WRITE) && is_usable(from_side, from, size, PROT_READ), CUDA_ERROR_INVALID_VALUE);
    struct transfer t = {{.engine = COPY, .run = run_copy}, to, from, size, 0};
    TRY(submit(stream, &t.operation, sizeof t));
    /* The caller may use pageable memory again as soon as the call returns. */
    return is_known(to) && is_known(from) ? CUDA_SUCCESS : await_stream(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER_CONTEXT();
    return copy(EITHER, to, EITHER, from, size, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER_CONTEXT();
    return copy(DEVICE, to, HOST, (uintptr_t)from, size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER_CONTEXT();
    return copy(HOST, (uintptr_t)to, DEVICE, from, size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER_CONTEXT();
    return copy(DEVICE, to, DEVICE, from, size, stream);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    ENTER_CONTEXT();
    TRY(copy(EITHER, to, EITHER, from, size, NULL));
    return await_stream(NULL);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    ENTER_CONTEXT();
    TRY(copy(DEVICE, to, HOST, (uintptr_t)from, size, NULL));
    return await_stream(NULL);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    ENTER_CONTEXT();
    TRY(copy(HOST, (uintptr_t)to, DEVICE, from, size, NULL));
    return await_stream(NULL);
}

static void run_fill(struct operation *operation) {
    enum { PART = 1 << 16 };
    const struct transfer *t = (const struct transfer *)operation;
    for (size_t done = 0; done < t->size; done += PART) {
        engine_keep();
        memset((char *)t->to + done, t->value, t->size - done < PART ? t->size - done : PART);
    }
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    ENTER_CONTEXT();
    if (size == 0) return CUDA_SUCCESS;
    REQUIRE(is_usable(DEVICE, to, size, PROT_WRITE), CUDA_ERROR_INVALID_VALUE);
    struct transfer t = {{.engine = COMPUTE, .run = run_fill}, to, 0, size, value};
    return submit(stream, &t.operation, sizeof t);
}
