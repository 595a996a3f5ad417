/* How calls fail: the checks that all begin with, the failures that tests ask for, and the errors' names. */
#include <dlfcn.h>
#include <string.h>

#include "driver.h"

/* The verifier is the only Go program that loads the driver. */
static uint64_t role(void) { return dlsym(RTLD_DEFAULT, "crosscall2") ? VERIFIER : WORKERS; }

/* The name of a call leaves out its version, as in cuMemAlloc for cuMemAlloc_v2. */
static bool is_named(const char *call, const char *name) {
    size_t length = strcspn(call, "_");
    return strncmp(call, name, length) == 0 && (name[length] == '\0' || name[length] == '_');
}

CUresult injected_failure(const char *call) {
    static _Atomic uint64_t generation, calls;
    const struct settings *settings = (const struct settings *)&gpu->settings;
    if (!is_named(call, settings->fail_call) || !(settings->fail_in & role())) return CUDA_SUCCESS;
    if (atomic_exchange(&generation, settings->generation) != settings->generation) calls = 0;
    return calls++ < settings->fail_after ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult enter(const char *call) {
    REQUIRE(gpu, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(!is_engine_thread, CUDA_ERROR_NOT_PERMITTED);
    return injected_failure(call);
}

CUresult enter_context(const char *call) {
    TRY(enter(call));
    return has_current_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static const char *error_name(unsigned error) {
#define NAME(name, value) \
    case name: return #name;
    switch (error) {
        NAME(CUDA_SUCCESS, 0)
        NAME(CUDA_ERROR_NOT_READY, 600)
        ERRORS(NAME)
    default: return NULL;
    }
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error_name(error);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }
