/* Calls into the GPU's driver, which a build cannot link against. */
#include <cuda.h>
#include <dlfcn.h>

static char driver_failure[200];

static void *driver_function(const char *name) {
    static void *driver;
    if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver ? dlsym(driver, name) : NULL;
}

static int driver_succeeded(const char *name, CUresult status) {
    if (status == CUDA_SUCCESS) return 1;
    __typeof__(cuGetErrorName) *name_of = (__typeof__(cuGetErrorName) *)driver_function("cuGetErrorName");
    const char *error = NULL;
    if (name_of) name_of(status, &error);
    snprintf(driver_failure, sizeof driver_failure, "%s: %s", name, error ? error : "unknown error");
    return 0;
}

/* Is true if the call succeeded, and otherwise sets driver_failure. */
#define DRIVER(name, ...)                                                                     \
    ({                                                                                        \
        static __typeof__(name) *function_;                                                   \
        if (!function_) function_ = (__typeof__(name) *)driver_function(#name);               \
        driver_succeeded(#name, function_ ? function_(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND);   \
    })
