/* The host's side of internal/cuda/kernels/platform.h. A kernel's threads run one after another. */
#pragma once
#include <stdbool.h>
#include <string.h>

#define KERNEL static inline void
#define INLINE static inline
#define UNROLL _Pragma("GCC unroll 16")

struct position {
    u32 block, thread, block_size;
};
/* Hidden, so that gcc reaches it directly. */
extern struct position position __attribute__((visibility("hidden")));

INLINE u32 block_index(void) { return position.block; }
INLINE u32 thread_index(void) { return position.thread; }
INLINE u32 block_size(void) { return position.block_size; }

/* These two are in timer.c. */
u64 read_timer(void);
u64 poll_word(const u64 *word);

INLINE chunk load_once(const chunk *from) { return *(const volatile chunk *)from; }
INLINE u64 multiply_high(u64 a, u64 b) { return (u64)((unsigned __int128)a * b >> 64); }
INLINE u32 leading_zeros(u64 value) { return (u32)__builtin_clzll(value); }
INLINE double square_root(double value) { return __builtin_sqrt(value); }
INLINE u64 take_ticket(u64 *counter) { return (*counter)++; }

INLINE void warp_add(u64 *total, u64 value) {
    if (value != 0) *total += value;
}

INLINE void warp_max(u64 *greatest, u64 value) {
    if (value != 0 && value > *greatest) *greatest = value;
}
