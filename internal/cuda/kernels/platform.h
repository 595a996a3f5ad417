/* What the kernels need of the machine that runs them.
 *
 * They are C that nvcc compiles for a GPU, and gcc for the tests' stand-in driver, which
 * runs one thread after another. So a kernel never waits for another thread, and threads
 * combine their results only through the functions here.
 *
 * Each of the verifier's kernels takes one struct. The Go package mirrors those, field for field. */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

/* The most that a thread loads or stores at once. */
typedef struct __attribute__((aligned(16))) {
    u64 low, high;
} chunk;

enum { WARP = 32, CHUNK = 16 };

#ifdef __CUDACC__

#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")

INLINE u32 block_index(void) { return blockIdx.x; }
INLINE u32 thread_index(void) { return threadIdx.x; }
INLINE u32 block_size(void) { return blockDim.x; }

/* Nanoseconds, on a clock that all contexts share. */
INLINE u64 read_timer(void) {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* Loads a word that another kernel will change. */
INLINE u64 poll_word(const u64 *word) { return *(const volatile u64 *)word; }

/* Loads exactly once, though a worker may be changing the memory. */
INLINE chunk load_once(const chunk *from) {
    chunk c;
    asm volatile("ld.cg.v2.u64 {%0, %1}, [%2];" : "=l"(c.low), "=l"(c.high) : "l"(from));
    return c;
}

INLINE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
INLINE u32 leading_zeros(u64 value) { return (u32)__clzll((i64)value); }
INLINE double square_root(double value) { return __dsqrt_rn(value); }

/* Adds one to a counter, and returns what it held. */
INLINE u64 take_ticket(u64 *counter) { return atomicAdd(counter, 1); }

/* All threads of a warp must call these two together. With only zeros they touch no memory. */

INLINE void warp_add(u64 *total, u64 value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    if (threadIdx.x % WARP == 0 && value != 0) atomicAdd(total, value);
}

INLINE void warp_max(u64 *greatest, u64 value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value = max(value, __shfl_down_sync(~0u, value, distance));
    if (threadIdx.x % WARP == 0 && value != 0) atomicMax(greatest, value);
}

#else
#include "host_platform.h"
#endif

INLINE u32 lane_index(void) { return thread_index() % WARP; }
INLINE u32 warp_index(void) { return block_index() * (block_size() / WARP) + thread_index() / WARP; }
INLINE u64 least(u64 a, u64 b) { return a < b ? a : b; }
INLINE u64 greatest(u64 a, u64 b) { return a > b ? a : b; }
