/* Reading arrays. Whatever its strides, an array is read as the chunks that a contiguous
 * copy of it would have, the last of them filled up with zeros. */
#pragma once
#include "platform.h"

/* The chunks that one warp reads. */
enum { TILE_CHUNKS = 1024 };

struct axis {
    u64 length, stride; /* in elements */
};

struct array {
    const u8 *address;
    u64 count;
    const struct axis *axes; /* innermost first */
    u32 dimensions;          /* 0 if it is contiguous */
    u32 first_tile;          /* among those of all the arrays in a launch */
    u32 format;
    u32 size_bits; /* an element has 1 << size_bits bytes */
};

/* Returns the index of the array that has a tile. */
INLINE u32 array_of_tile(const struct array *arrays, u32 count, u32 tile) {
    u32 low = 0;
    u32 high = count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (arrays[middle].first_tile <= tile) low = middle;
        else high = middle;
    }
    return low;
}

/* Runs the statement that follows for this thread's share of a tile's chunks. */
#define FOR_CHUNKS(index, array, tile) \
    for (u64 index = (u64)((tile) - (array)->first_tile) * TILE_CHUNKS + lane_index(), \
             end_ = least(index - lane_index() + TILE_CHUNKS, (((array)->count << (array)->size_bits) + CHUNK - 1) / CHUNK); \
         index < end_; index += WARP)

INLINE u64 first_element(const struct array *a, u64 chunk_index) { return chunk_index * CHUNK >> a->size_bits; }
INLINE u32 elements_in(const struct array *a, u64 chunk_index) { return (u32)least(CHUNK >> a->size_bits, a->count - first_element(a, chunk_index)); }

/* Returns an element in the first bytes of a chunk, with zeros after it. */
INLINE chunk element_of(const struct array *a, chunk c, u32 i) {
    if (1u << a->size_bits == CHUNK) return c;
    u32 offset = i << a->size_bits;
    u64 word = offset < 8 ? c.low : c.high;
    chunk element = {word >> (offset % 8 * 8) & ~0ull >> (64 - (8 << a->size_bits)), 0};
    return element;
}

/* A place in an array, and the elements that follow it in its row. */
struct cursor {
    const u8 *address;
    u64 step; /* in bytes */
    u64 left; /* counting this one */
};

INLINE struct cursor seek(const struct array *a, u64 index) {
    struct cursor at;
    if (a->dimensions == 0) {
        at.address = a->address + (index << a->size_bits);
        at.step = 1u << a->size_bits;
        at.left = a->count - index;
        return at;
    }
    at.step = a->axes[0].stride << a->size_bits;
    at.left = a->axes[0].length - index % a->axes[0].length;
    u64 offset = 0;
    for (u32 d = 0; d + 1 < a->dimensions; d++) {
        offset += index % a->axes[d].length * a->axes[d].stride;
        index /= a->axes[d].length;
    }
    offset += index * a->axes[a->dimensions - 1].stride;
    at.address = a->address + (offset << a->size_bits);
    return at;
}

INLINE u64 load_element(const u8 *address, u32 size_bits) {
    if (size_bits == 3) return *(const u64 *)address;
    if (size_bits == 2) return *(const u32 *)address;
    if (size_bits == 1) return *(const u16 *)address;
    return *address;
}

INLINE chunk load_chunk(const struct array *a, u64 chunk_index) {
    u64 first = first_element(a, chunk_index);
    struct cursor at = seek(a, first);
    bool is_dense = 1u << a->size_bits == CHUNK || (at.step == 1u << a->size_bits && at.left << a->size_bits >= CHUNK);
    if (is_dense && (u64)at.address % CHUNK == 0) return load_once((const chunk *)at.address);
    chunk c = {0, 0};
    for (u32 i = 0; i < elements_in(a, chunk_index); i++) {
        if (at.left == 0) at = seek(a, first + i);
        u32 offset = i << a->size_bits;
        u64 shifted = load_element(at.address, a->size_bits) << (offset % 8 * 8);
        c.low |= offset < 8 ? shifted : 0;
        c.high |= offset < 8 ? 0 : shifted;
        at.address += at.step;
        at.left--;
    }
    return c;
}
