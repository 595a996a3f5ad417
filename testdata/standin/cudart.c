/* A stand-in for the CUDA runtime, on top of the stand-in driver, whose errors have the same
 * numbers. It runs no device code: a launch fails, as one with a bad configuration would. */
#include "api.h"

enum { BAD_LAUNCH = 9 };

static _Thread_local int last_error;

/* The runtime makes the primary context current when it first needs it. */
static CUresult use_context(void) {
    CUcontext context = NULL;
    if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context) return CUDA_SUCCESS;
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) result = cuDevicePrimaryCtxRetain(&context, 0);
    if (result == CUDA_SUCCESS) result = cuCtxSetCurrent(context);
    return result;
}

static int remember(unsigned result) {
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) last_error = (int)result;
    return (int)result;
}

#define FORWARD(name, parameters, call) \
    int name parameters { \
        CUresult result = use_context(); \
        return remember(result == CUDA_SUCCESS ? (call) : result); \
    }
#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))
/* The driver tells the direction of a copy from its addresses. */
#define DIRECTED(kind, call) ((kind) <= 4 ? (call) : CUDA_ERROR_INVALID_VALUE)

FORWARD(cudaSetDeviceFlags, (unsigned flags), flags <= CU_CTX_FLAGS_MASK ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)
FORWARD(cudaSetDevice, (int device), device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE)
FORWARD(cudaGetDevice, (int *device), cuCtxGetDevice(device))
FORWARD(cudaDeviceGetAttribute, (int *value, unsigned attribute, int device), cuDeviceGetAttribute(value, attribute, device))
FORWARD(cudaDeviceSynchronize, (void), cuCtxSynchronize())
FORWARD(cudaCtxResetPersistingL2Cache, (void), cuCtxResetPersistingL2Cache())
FORWARD(cudaMalloc, (CUdeviceptr *memory, size_t size), cuMemAlloc_v2(memory, size ? size : 1))
FORWARD(cudaFree, (void *memory), cuMemFree_v2(ADDRESS(memory)))
FORWARD(cudaMemGetInfo, (size_t *available, size_t *total), cuMemGetInfo_v2(available, total))
FORWARD(cudaMallocHost, (void **memory, size_t size), cuMemHostAlloc(memory, size, 0))
FORWARD(cudaHostAlloc, (void **memory, size_t size, unsigned flags), cuMemHostAlloc(memory, size, flags))
FORWARD(cudaFreeHost, (void *memory), cuMemFreeHost(memory))
FORWARD(cudaHostRegister, (void *memory, size_t size, unsigned flags), cuMemHostRegister_v2(memory, size, flags))
FORWARD(cudaHostGetDevicePointer, (CUdeviceptr *address, void *memory, unsigned flags), cuMemHostGetDevicePointer_v2(address, memory, flags))
FORWARD(cudaMemcpy, (void *to, const void *from, size_t size, unsigned kind), DIRECTED(kind, cuMemcpy(ADDRESS(to), ADDRESS(from), size)))
FORWARD(cudaMemcpyAsync, (void *to, const void *from, size_t size, unsigned kind, CUstream stream),
        DIRECTED(kind, cuMemcpyAsync(ADDRESS(to), ADDRESS(from), size, stream)))
FORWARD(cudaMemset, (void *to, int value, size_t size), cuMemsetD8Async(ADDRESS(to), (unsigned char)value, size, NULL))
FORWARD(cudaMemsetAsync, (void *to, int value, size_t size, CUstream stream), cuMemsetD8Async(ADDRESS(to), (unsigned char)value, size, stream))
FORWARD(cudaStreamCreate, (CUstream *stream), cuStreamCreate(stream, 0))
FORWARD(cudaStreamCreateWithFlags, (CUstream *stream, unsigned flags), cuStreamCreate(stream, flags))
FORWARD(cudaStreamDestroy, (CUstream stream), cuStreamDestroy_v2(stream))
FORWARD(cudaStreamQuery, (CUstream stream), cuStreamQuery(stream))
FORWARD(cudaStreamSynchronize, (CUstream stream), cuStreamSynchronize(stream))
FORWARD(cudaLaunchHostFunc, (CUstream stream, CUhostFn function, void *data), cuLaunchHostFunc(stream, function, data))

const char *cudaGetErrorName(int error) {
    switch (error) {
    case CUDA_SUCCESS: return "cudaSuccess";
    case CUDA_ERROR_INVALID_VALUE: return "cudaErrorInvalidValue";
    case CUDA_ERROR_OUT_OF_MEMORY: return "cudaErrorMemoryAllocation";
    case BAD_LAUNCH: return "cudaErrorInvalidConfiguration";
    case CUDA_ERROR_NO_DEVICE: return "cudaErrorNoDevice";
    default: return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(int error) { return error == CUDA_ERROR_NO_DEVICE ? "not exactly one GPU" : "stand-in error"; }

int cudaPeekAtLastError(void) { return last_error; }

int cudaGetLastError(void) {
    int error = last_error;
    last_error = CUDA_SUCCESS;
    return error;
}

/* What code from nvcc calls. None of the arguments matter. */
void *__cudaRegisterFatBinary(void) {
    static void *handle;
    return &handle;
}
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterFunction(void) {}
int __cudaInitModule(void) { return 1; }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
int __cudaGetKernel(void) { return 0; }
int __cudaLaunchKernel(void) { return remember(BAD_LAUNCH); }
int cudaLaunchKernel(void) { return remember(BAD_LAUNCH); }
