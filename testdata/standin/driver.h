/* A stand-in for libcuda.so.1, made of all the C files here but cudart.c and nvml.c.
 *
 * Device memory is ordinary memory, which the host can touch too. A process has at most one
 * context, with two threads: one plays the compute engine, which processes take turns at,
 * and one a copy engine, which waits for nobody. The compute engine runs host builds of
 * kbench's kernels, and host functions, which is how tests play other kernels. */
#pragma once
#include <stdbool.h>
#include <time.h>

#include "api.h"
#include "shared.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000, PAGE = 4096 };

static inline uint64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * SECOND + (uint64_t)t.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t time) { return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)}; }

#define TRY(call) \
    do { \
        CUresult result_ = (call); \
        if (result_ != CUDA_SUCCESS) return result_; \
    } while (0)

#define REQUIRE(condition, error) \
    do { \
        if (!(condition)) return error; \
    } while (0)

/* device.c */
extern struct gpu *gpu; /* once cuInit has found it */
extern int gpu_index;
extern int library_file;

/* entry.c: each call begins with one of these. */
#define ENTER() TRY(enter(__func__))
#define ENTER_CONTEXT() TRY(enter_context(__func__))
CUresult enter(const char *call);
CUresult enter_context(const char *call);
CUresult injected_failure(const char *call);

/* context.c */
extern int seat; /* the context's, or -1 */
bool has_current_context(void);

/* engine.c: for the compute thread only. */
void engine_acquire(void);
void engine_keep(void); /* gives way if its slice is over and another waits, and returns with the engine */
void engine_release(void);
uint64_t engine_slice_end(void);

/* timer.c: for the compute thread only. */
void timer_begin_heartbeat(void);
void timer_end_heartbeat(void);
void timer_note_gap(uint64_t start, uint64_t end);

/* hostfunc.c: for the compute thread only. */
void preemption_stop(void);

/* queue.c */
enum engine { COMPUTE, COPY };
struct operation {
    enum engine engine;
    bool (*is_ready)(const struct operation *); /* or null; only the copy engine polls it */
    void (*run)(struct operation *);
    struct operation *next;
    uint64_t number;
    CUstream stream;
};
extern _Thread_local bool is_engine_thread;
CUresult queues_start(void);
void queues_stop(void);
CUresult submit(CUstream stream, const struct operation *operation, size_t size); /* copies a struct that begins with it */
CUresult await_stream(CUstream stream);
void await_all_streams(void);
void run_beside_heartbeat(void);
void ask_for_short_turns(void);

/* region.c */
enum kind { ALLOCATED = 1, MAPPED = 2, RESERVED = 4, PINNED = 8, REGISTERED = 16 };
enum { ON_DEVICE = ALLOCATED | MAPPED, ON_HOST = PINNED | REGISTERED };
struct region {
    uint64_t address, size;
    enum kind kind;
    int protection;
};
CUresult region_add(struct region region);
bool region_overlapping(unsigned kinds, uint64_t address, uint64_t size, struct region *found);
bool region_remove(unsigned kinds, uint64_t address, uint64_t size);
bool regions_allow(unsigned kinds, uint64_t address, uint64_t size, int protection);
void regions_protect(uint64_t address, uint64_t size, int protection);

/* memory.c */
CUresult charge_memory(uint64_t size);
void refund_memory(uint64_t size);
void free_context_memory(void);

/* module.c */
void unload_modules(void);

/* kernels.c */
enum { MAX_PARAMETERS = 4, MAX_PARAMETER_BYTES = 256 };
struct CUfunc_st {
    const char *name;
    void (*run_thread)(const void *parameters);
    size_t sizes[MAX_PARAMETERS]; /* of its parameters, and then zeros */
};
const struct CUfunc_st *find_kernel(const char *name);
void run_kernel(const struct CUfunc_st *kernel, unsigned blocks, unsigned threads, const void *parameters);
