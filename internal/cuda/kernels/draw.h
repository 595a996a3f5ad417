/* Random inputs. A call's data is what tensor.Generator makes of the ChaCha8 stream whose
 * nonce is the call's number. Every index into a local array is a constant once the loops
 * are unrolled, which keeps the arrays in registers. */
#pragma once
#include "chacha.h"
#include "normal.h"
#include "number.h"

enum { NORMAL, UNIFORM, INTEGERS };

/* A line is what one thread draws at a time: two sectors. */
enum { LINE = 64, LINE_WORDS = 16, SECTOR = 32 };

struct draw {
    u32 key[8];
    double offset, scale;
    u64 low, span;
    const struct normal_table *normal;
    u32 distribution, format;
    u32 size;   /* of an element */
    u32 blocks; /* of the stream, for each line */
};

/* Shifts count words into the end of a line. */
INLINE void append(u32 *line, const u32 *words, int count) {
    UNROLL
    for (int i = 0; i < LINE_WORDS; i++) line[i] = i + count < LINE_WORDS ? line[i + count] : words[i + count - LINE_WORDS];
}

/* Appends the low size bytes of each of eight values. */
INLINE void append_narrowed(u32 *line, const u64 *values, int size) {
    u32 words[LINE_WORDS] = {0};
    UNROLL
    for (int i = 0; i < 8; i++) {
        u64 value = values[i] & ~0ull >> (64 - 8 * size);
        words[i * size / 4] |= (u32)value << (i * size % 4 * 8);
        if (size == 8) words[2 * i + 1] = (u32)(value >> 32);
    }
    append(line, words, 2 * size);
}

INLINE u64 element_of_64_bits(const struct draw *d, u64 random) {
    if (d->distribution == UNIFORM) return bits_of_double(d->offset + d->scale * (0x1p-53 * (double)(i64)(random >> 11)));
    if (d->distribution == NORMAL) return bits_of_double(d->offset + d->scale * normal64(d->normal, random));
    u64 value = d->low + (d->span == ~0ull ? random : multiply_high(random, d->span + 1));
    return d->format == INTEGER ? value : encode(d->format, (double)(i64)value);
}

/* Integers and doubles take 64 random bits each. */
INLINE void append_8_elements(u32 *line, const struct draw *d, const u32 *block) {
    u64 values[8];
    UNROLL
    for (int i = 0; i < 8; i++) values[i] = element_of_64_bits(d, (u64)block[2 * i + 1] << 32 | block[2 * i]);
    if (d->size == 8) append_narrowed(line, values, 8);
    else if (d->size == 4) append_narrowed(line, values, 4);
    else if (d->size == 2) append_narrowed(line, values, 2);
    else append_narrowed(line, values, 1);
}

/* The narrower floats take 32. */
INLINE void append_16_elements(u32 *line, const struct draw *d, const u32 *block) {
    u32 words[BLOCK_WORDS];
    if (d->distribution == UNIFORM) {
        double step = d->scale * 0x1p-32;
        UNROLL
        for (int i = 0; i < BLOCK_WORDS; i++) words[i] = bits_of_float((float)(d->offset + step * (double)block[i]));
    } else {
        float offset = (float)d->offset;
        float scale = (float)d->scale;
        UNROLL
        for (int i = 0; i < BLOCK_WORDS; i++) words[i] = bits_of_float(offset + scale * normal32(d->normal, block[i]));
    }
    if (d->format == FLOAT32) {
        append(line, words, BLOCK_WORDS);
        return;
    }
    if (is_float8(d->format)) {
        u32 packed[BLOCK_WORDS / 4] = {0};
        UNROLL
        for (int i = 0; i < BLOCK_WORDS; i++) packed[i / 4] |= to_float8(d->format, float_of(words[i])) << (i % 4 * 8);
        append(line, packed, BLOCK_WORDS / 4);
        return;
    }
    UNROLL
    for (int i = 0; i < BLOCK_WORDS / 2; i++)
        words[i] = to_half(d->format, float_of(words[2 * i])) | to_half(d->format, float_of(words[2 * i + 1])) << 16;
    append(line, words, BLOCK_WORDS / 2);
}

/* Draws the line of that index in a call's data. Each of its sectors has a disguise: if that
 * is not 0 it scrambles the random bits, which gives other values of the same distribution. */
INLINE void draw_line(u32 *line, const struct draw *d, u64 call, u64 index, u32 first_disguise, u32 second_disguise) {
    for (u32 b = 0; b < d->blocks; b++) {
        u32 block[BLOCK_WORDS];
        chacha8(block, d->key, call, index * d->blocks + b);
        UNROLL
        for (u32 i = 0; i < BLOCK_WORDS; i++) {
            bool is_first = 2 * b + i / (BLOCK_WORDS / 2) < d->blocks;
            block[i] ^= (is_first ? first_disguise : second_disguise) * (0x9e3779b9 * (2 * i + 1));
        }
        if (d->distribution == INTEGERS || d->format == FLOAT64) append_8_elements(line, d, block);
        else append_16_elements(line, d, block);
    }
}
