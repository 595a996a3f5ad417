/* Choices that a worker must not foresee. Their keys last for one window, and no worker
 * sees a result in time to study it, so quick mixing functions are enough. */
#pragma once
#include "platform.h"

/* A bijection in which each bit of x moves every bit of the result: SplitMix64's. */
INLINE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

enum { ORDER_ROUNDS = 4 };

/* A secret order of count tiles. The warp of each index takes one tile. */
struct order {
    u32 count;
    u32 bits; /* enough to write count - 1, and at most 31 */
    u32 multipliers[ORDER_ROUNDS], addends[ORDER_ROUNDS];
};

/* The rounds permute all numbers of that many bits. Repeating them until the result is
 * in range permutes the tiles. */
INLINE u32 tile_at(const struct order *order, u32 index) {
    u32 mask = (1u << order->bits) - 1;
    do {
        UNROLL
        for (int round = 0; round < ORDER_ROUNDS; round++) {
            index = (index * (order->multipliers[round] | 1) + order->addends[round]) & mask;
            index ^= index >> (order->bits / 2 + 1);
        }
    } while (index >= order->count);
    return index;
}
