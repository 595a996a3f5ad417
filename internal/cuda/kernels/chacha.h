/* ChaCha8, with a 64-bit counter and a 64-bit nonce. */
#pragma once
#include "platform.h"

enum { BLOCK_WORDS = 16, CHACHA_ROUNDS = 8 };

INLINE u32 rotate(u32 word, int bits) { return word << bits | word >> (32 - bits); }

INLINE void quarter_round(u32 *x, int a, int b, int c, int d) {
    x[a] += x[b];
    x[d] = rotate(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = rotate(x[b] ^ x[c], 12);
    x[a] += x[b];
    x[d] = rotate(x[d] ^ x[a], 8);
    x[c] += x[d];
    x[b] = rotate(x[b] ^ x[c], 7);
}

INLINE void chacha8(u32 *block, const u32 *key, u64 nonce, u64 counter) {
    const u32 start[BLOCK_WORDS] = {
        0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, /* "expand 32-byte k" */
        key[0], key[1], key[2], key[3], key[4], key[5], key[6], key[7],
        (u32)counter, (u32)(counter >> 32), (u32)nonce, (u32)(nonce >> 32),
    };
    UNROLL
    for (int i = 0; i < BLOCK_WORDS; i++) block[i] = start[i];
    UNROLL
    for (int round = 0; round < CHACHA_ROUNDS; round += 2) {
        quarter_round(block, 0, 4, 8, 12);
        quarter_round(block, 1, 5, 9, 13);
        quarter_round(block, 2, 6, 10, 14);
        quarter_round(block, 3, 7, 11, 15);
        quarter_round(block, 0, 5, 10, 15);
        quarter_round(block, 1, 6, 11, 12);
        quarter_round(block, 2, 7, 8, 13);
        quarter_round(block, 3, 4, 9, 14);
    }
    UNROLL
    for (int i = 0; i < BLOCK_WORDS; i++) block[i] += start[i];
}
