/* The process's context, and its seat on the GPU. */
#include <pthread.h>

#include "driver.h"

int seat = -1;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* Each context gets a new handle, so that the use of a destroyed one shows. */
static uintptr_t contexts_made;
static _Atomic(CUcontext) live;
static bool is_primary;
static _Thread_local CUcontext current;

bool has_current_context(void) { return current && current == live; }

static CUresult take_seat(void) {
    for (int tries = 0; tries < SEATS; tries++) {
        int next = (int)(gpu->next_seat++ % SEATS);
        if (seat_holder(library_file, gpu_index, next) >= 0) continue;
        gpu->seats[next].waiting_since = 0;
        gpu->seats[next].memory = 0;
        struct flock lock = seat_lock(gpu_index, next, F_RDLCK);
        REQUIRE(fcntl(library_file, F_SETLK, &lock) == 0, CUDA_ERROR_OPERATING_SYSTEM);
        seat = next;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void leave_seat(void) {
    struct flock lock = seat_lock(gpu_index, seat, F_UNLCK);
    fcntl(library_file, F_SETLK, &lock);
    seat = -1;
}

static CUresult create(bool primary) {
    if (live) return primary && is_primary ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
    TRY(take_seat());
    CUresult result = queues_start();
    if (result != CUDA_SUCCESS) {
        leave_seat();
        return result;
    }
    is_primary = primary;
    live = (CUcontext)(++contexts_made * PAGE);
    return CUDA_SUCCESS;
}

static CUresult get_context(CUcontext *context, CUdevice device, bool primary) {
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device == 0, CUDA_ERROR_INVALID_DEVICE);
    pthread_mutex_lock(&mutex);
    CUresult result = create(primary);
    if (result == CUDA_SUCCESS) *context = live;
    pthread_mutex_unlock(&mutex);
    return result;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    ENTER();
    REQUIRE((flags & ~(unsigned)CU_CTX_FLAGS_MASK) == 0, CUDA_ERROR_INVALID_VALUE);
    TRY(get_context(context, device, false));
    current = *context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER();
    return get_context(context, device, true);
}

/* As with the real driver, what cuMemMap mapped outlives the context. */
CUresult cuCtxDestroy_v2(CUcontext context) {
    REQUIRE(gpu, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(context && context == live && !is_primary, CUDA_ERROR_INVALID_CONTEXT);
    pthread_mutex_lock(&mutex);
    queues_stop();
    unload_modules();
    free_context_memory();
    leave_seat();
    live = NULL;
    current = NULL;
    pthread_mutex_unlock(&mutex);
    /* It fails only now, or the process could never have another context. */
    return injected_failure(__func__);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER();
    REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    REQUIRE(!context || context == live, CUDA_ERROR_INVALID_CONTEXT);
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER_CONTEXT();
    REQUIRE(device, CUDA_ERROR_INVALID_VALUE);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT();
    await_all_streams();
    return CUDA_SUCCESS;
}

CUresult cuCtxResetPersistingL2Cache(void) {
    ENTER_CONTEXT();
    return CUDA_SUCCESS;
}
