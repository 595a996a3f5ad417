/* What all processes that use the stand-in share. It is the content of /dev/nvidiactl, as
 * device nodes are all that a task is given to write to. It starts as zeros. */
#pragma once
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GPUS = 4, SEATS = 64, GPU_BYTES = 4096, DEFAULT_MEMORY = 512 << 20 };
enum { VERIFIER = 1, WORKERS = 2 };

/* Written by harness.GPUSettings, which explains them. Times are in nanoseconds. */
struct settings {
    uint64_t memory, switch_delay, idle_gap, timer_percent, corrupt_generator, no_sharing;
    uint64_t fail_in, fail_after;
    uint64_t generation; /* changes whenever they are written */
    char fail_call[56];
};

/* A context's place on a GPU. */
struct seat {
    _Atomic uint64_t waiting_since; /* for the compute engine, or 0 */
    _Atomic uint64_t lost_at;       /* when the engine was last taken from it */
    _Atomic uint64_t memory;
};

struct gpu {
    _Alignas(GPU_BYTES) volatile struct settings settings;
    _Atomic uint64_t turn;      /* see engine.c */
    _Atomic uint32_t handovers; /* a futex */
    _Atomic uint32_t next_seat;
    struct seat seats[SEATS];
};
_Static_assert(sizeof(struct gpu) == GPU_BYTES, "the harness finds each GPU's settings by this");

/* The minor numbers run backwards, so that nothing can mistake them for indices. */
static inline int minor_of(int gpu) { return GPUS - 1 - gpu; }

static inline struct gpu *map_gpus(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return NULL;
    void *gpus = mmap(NULL, GPUS * sizeof(struct gpu), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return gpus == MAP_FAILED ? NULL : gpus;
}

/* A context holds its seat by a lock on one byte of libcuda.so, the one file that is the same
 * in every task. The kernel drops the lock of a process that dies, and can name the holder. */
static inline struct flock seat_lock(int gpu, int seat, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = gpu * SEATS + seat, .l_len = 1};
}

/* Returns the process in a seat, 0 if that is in another PID namespace, or -1 for none. */
static inline int seat_holder(int library, int gpu, int seat) {
    struct flock lock = seat_lock(gpu, seat, F_WRLCK);
    if (fcntl(library, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return -1;
    return lock.l_pid;
}

static inline uint64_t memory_total(const struct gpu *gpu) { return gpu->settings.memory ? gpu->settings.memory : DEFAULT_MEMORY; }

static inline uint64_t memory_used(struct gpu *gpu, int index, int library) {
    uint64_t used = 0;
    for (int seat = 0; seat < SEATS; seat++)
        if (gpu->seats[seat].memory != 0 && seat_holder(library, index, seat) >= 0) used += gpu->seats[seat].memory;
    return used;
}
