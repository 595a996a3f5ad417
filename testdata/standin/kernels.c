/* The host build of kbench's kernels, by name. */
#include "driver.h"
#include "runner.c"
#include "verifier.c"

struct position position;

#define ONE_STRUCT(kernel, args) \
    static void run_##kernel(const void *parameters) { kernel(*(const struct args *)parameters); }
#define VERIFIER_KERNELS(X) \
    X(place_early, place_args) \
    X(place_late, place_args) \
    X(sweep, sweep_args) \
    X(digest, digest_args) \
    X(compare, compare_args) \
    X(count_others, count_others_args) \
    X(gather, gather_args) \
    X(sample, sample_args) \
    X(heartbeat, heartbeat_args) \
    X(end_heartbeat, end_heartbeat_args)
VERIFIER_KERNELS(ONE_STRUCT)

static void run_spin(const void *parameters) { spin(*(const u64 *)parameters); }

static void run_exchange(const void *parameters) {
    const u64 *words = parameters;
    exchange(words[0], words[1], words[2], words[3]);
}

#define LIST(kernel, args) {#kernel, run_##kernel, {sizeof(struct args)}},
static const struct CUfunc_st kernels[] = {{"spin", run_spin, {8}}, {"exchange", run_exchange, {8, 8, 8, 8}}, VERIFIER_KERNELS(LIST)};

const struct CUfunc_st *find_kernel(const char *name) {
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (strcmp(kernels[i].name, name) == 0) return &kernels[i];
    return NULL;
}

/* The last kernel of the placing reads the same table, so the data is consistent, but wrong. */
static void corrupt_keys(const struct place_args *args) {
    for (u64 i = 0; i < args->run_count; i++) ((struct run *)args->runs)[i].draw.key[0] ^= 1;
}

void run_kernel(const struct CUfunc_st *kernel, unsigned blocks, unsigned threads, const void *parameters) {
    if (kernel->run_thread == run_place_early && gpu->settings.corrupt_generator) corrupt_keys(parameters);
    if (kernel->run_thread == run_heartbeat) timer_begin_heartbeat();
    for (unsigned block = 0; block < blocks; block++) {
        engine_keep();
        for (unsigned thread = 0; thread < threads; thread++) {
            position = (struct position){block, thread, threads};
            kernel->run_thread(parameters);
        }
    }
    if (kernel->run_thread == run_heartbeat) timer_end_heartbeat();
}
