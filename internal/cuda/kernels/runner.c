/* The workers' kernels. scripts/generate-ptx makes ../runner.ptx of them, so that a worker
 * needs no compiler to have them. */
#include "platform.h"

/* Keeps the GPU for a known time, with one thread. */
KERNEL spin(u64 nanoseconds) {
    u64 start = read_timer();
    while (read_timer() - start < nanoseconds) continue;
}

struct parcel {
    u64 offset, size;
    u8 data[64];
};

/* Moves a window's patches or probes with one launch. They are on the clock, and a copy for
 * each takes four times as long. Each block moves a parcel, and each thread a byte of it. */
KERNEL exchange(u64 memory, u64 table, u64 count, u64 inward) {
    if (block_index() >= count) return;
    volatile struct parcel *parcel = (volatile struct parcel *)table + block_index();
    /* Both are loaded before either is used, as each load crosses the bus. */
    u64 offset = parcel->offset;
    u64 size = parcel->size;
    if (thread_index() >= size) return;
    volatile u8 *on_device = (volatile u8 *)(memory + offset) + thread_index();
    if (inward) *on_device = parcel->data[thread_index()];
    else parcel->data[thread_index()] = *on_device;
}
