/* Normal variates from random bits, by straight segments of the inverse distribution function. */
#pragma once
#include "platform.h"

struct __attribute__((aligned(8))) segment {
    float start, rise;
};

enum { SEGMENT_BITS = 10, SEGMENTS = 1 << SEGMENT_BITS, TAIL_SEGMENTS = 2, OCTAVES = 44, OCTAVE_BITS = 5 };

struct normal_table {
    /* Package tensor's segments, of equal probability. */
    struct segment body[SEGMENTS];
    /* The lower tail, which that package computes in full: here that would hold up a whole
     * warp. Each doubling of the probability, from 2^-53 on, has its own segments. */
    struct segment tail[OCTAVES << OCTAVE_BITS];
};

INLINE bool is_in_tail(u32 index) { return index - TAIL_SEGMENTS >= SEGMENTS - 2 * TAIL_SEGMENTS; }

/* Finds a probability, in units of 2^-53, in the tail. The fraction is in units of 2^-64. */
INLINE struct segment tail_segment(const struct normal_table *table, u64 probability, u64 *fraction) {
    u32 zeros = leading_zeros(probability);
    u64 mantissa = probability << zeros << 1;
    *fraction = mantissa << OCTAVE_BITS;
    return table->tail[(63 - zeros) << OCTAVE_BITS | mantissa >> (64 - OCTAVE_BITS)];
}

INLINE float normal32(const struct normal_table *table, u32 random) {
    u32 index = random >> (32 - SEGMENT_BITS);
    if (!is_in_tail(index)) {
        struct segment s = table->body[index];
        return s.start + s.rise * ((float)(random << SEGMENT_BITS) * 0x1p-32f);
    }
    bool is_upper = index >= SEGMENTS / 2;
    u64 distance = is_upper ? ~random : random;
    u64 fraction;
    struct segment s = tail_segment(table, (2 * distance + 1) << 20, &fraction);
    float lower = s.start + s.rise * ((float)(u32)(fraction >> 32) * 0x1p-32f);
    return is_upper ? -lower : lower;
}

INLINE double normal64(const struct normal_table *table, u64 random) {
    u32 index = (u32)(random >> (64 - SEGMENT_BITS));
    if (!is_in_tail(index)) {
        struct segment s = table->body[index];
        return (double)s.start + (double)s.rise * ((double)(i64)(random << SEGMENT_BITS >> SEGMENT_BITS) * 0x1p-54);
    }
    bool is_upper = index >= SEGMENTS / 2;
    u64 distance = (is_upper ? ~random : random) >> 12;
    u64 fraction;
    struct segment s = tail_segment(table, 2 * distance + 1, &fraction);
    double lower = (double)s.start + (double)s.rise * ((double)(i64)(fraction >> 11) * 0x1p-53);
    return is_upper ? -lower : lower;
}
