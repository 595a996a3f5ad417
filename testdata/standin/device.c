/* Finding the process's one GPU, and what can be asked about it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

struct gpu *gpu;
int gpu_index;
/* It is never closed, as closing any descriptor of a file drops the process's locks on it. */
int library_file;

/* The GPU is the one whose node is there. A test outside a container says where to look. */
static void attach(void) {
    const char *dir = getenv("STANDIN_DEV") ? getenv("STANDIN_DEV") : "/dev";
    char path[4096];
    int found = 0;
    for (int index = 0; index < GPUS; index++) {
        snprintf(path, sizeof path, "%s/nvidia%d", dir, minor_of(index));
        if (access(path, R_OK | W_OK) != 0) continue;
        gpu_index = index;
        found++;
    }
    Dl_info library;
    if (found != 1 || !dladdr(&gpu, &library)) return;
    library_file = open(library.dli_fname, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "%s/nvidiactl", dir);
    struct gpu *gpus = map_gpus(path);
    if (gpus && library_file >= 0) gpu = gpus + gpu_index;
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    pthread_once(&once, attach);
    REQUIRE(gpu, CUDA_ERROR_NO_DEVICE);
    return injected_failure(__func__);
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    REQUIRE(count, CUDA_ERROR_INVALID_VALUE);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(ordinal == 0, CUDA_ERROR_INVALID_DEVICE);
    *device = 0;
    return CUDA_SUCCESS;
}

/* Returns -1 for an attribute that the stand-in does not know. */
static int attribute_value(unsigned attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 1;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 1 << 16;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 8;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 9;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return 1;
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: return !gpu->settings.no_sharing;
    default: return -1;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER();
    REQUIRE(device == 0, CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(value && attribute_value(attribute) >= 0, CUDA_ERROR_INVALID_VALUE);
    *value = attribute_value(attribute);
    return CUDA_SUCCESS;
}
