/* The kernels that digest and compare outputs, with one warp for each tile. */
#pragma once
#include "array.h"
#include "compare.h"
#include "secret.h"

/* An array's digest is the sum of these, so the order of reading does not matter. Each is a
 * bijection of either half of the chunk, so a change to one element always shows. */
INLINE u64 digest_chunk(const u64 *key, u64 index, chunk c) {
    u64 place = index * (key[0] | 1) + key[1];
    return mix((mix(c.low ^ place) + mix(c.high ^ (place + key[2]))) ^ key[3]);
}

/* The usual tile is whole, contiguous and aligned. With several of its loads under way at once,
 * a thread is bound by the memory's bandwidth, and not by its latency. */
INLINE u64 digest_plain_tile(const u64 *key, const chunk *chunks, u64 first) {
    enum { AT_ONCE = 4 };
    u64 sum = 0;
    for (u32 done = 0; done < TILE_CHUNKS; done += AT_ONCE * WARP) {
        u64 index = first + done + lane_index();
        chunk loaded[AT_ONCE];
        UNROLL
        for (u32 i = 0; i < AT_ONCE; i++) loaded[i] = load_once(chunks + index + i * WARP);
        UNROLL
        for (u32 i = 0; i < AT_ONCE; i++) sum += digest_chunk(key, index + i * WARP, loaded[i]);
    }
    return sum;
}

struct digest_args {
    const struct array *arrays;
    u64 *digests;
    u64 count;
    u64 key[4];
    struct order order;
};

KERNEL digest(struct digest_args args) {
    if (warp_index() >= args.order.count) return;
    u32 tile = tile_at(&args.order, warp_index());
    u32 which = array_of_tile(args.arrays, (u32)args.count, tile);
    const struct array a = args.arrays[which];
    u64 first = (u64)(tile - a.first_tile) * TILE_CHUNKS;
    u64 sum = 0;
    if (a.dimensions == 0 && (u64)a.address % CHUNK == 0 && first_element(&a, first + TILE_CHUNKS) <= a.count) {
        sum = digest_plain_tile(args.key, (const chunk *)a.address, first);
    } else {
        FOR_CHUNKS(index, &a, tile) sum += digest_chunk(args.key, index, load_chunk(&a, index));
    }
    warp_add(args.digests + which, sum);
}

struct compare_args {
    const struct array *got;
    const struct expectation *want;
    struct comparison *results;
    u64 count;
    u64 key[4];
    struct order order;
};

KERNEL compare(struct compare_args args) {
    if (warp_index() >= args.order.count) return;
    u32 tile = tile_at(&args.order, warp_index());
    u32 which = array_of_tile(args.got, (u32)args.count, tile);
    const struct array a = args.got[which];
    const struct expectation e = args.want[which];
    struct comparison found = {0, {0, 0}, {0, 0}, {0, 0}, {0, 0}, 0, 0, 0};
    FOR_CHUNKS(index, &a, tile) {
        chunk got = load_chunk(&a, index);
        chunk want = load_chunk(&e.array, index);
        found.digest += digest_chunk(args.key, index, got);
        if (got.low == want.low && got.high == want.high) continue;
        for (u32 i = 0; i < elements_in(&a, index); i++)
            compare_element(&found, &e, first_element(&a, index) + i, element_of(&a, got, i), element_of(&a, want, i));
    }
    struct comparison *result = args.results + which;
    warp_add(&result->digest, found.digest);
    warp_count(&result->wrong, found.wrong);
    warp_count(&result->over_cap, found.over_cap);
    warp_count(&result->unusable, found.unusable);
    warp_count(&result->suspect, found.suspect);
    warp_max(&result->excess, found.excess);
    warp_max(&result->largest_abs, found.largest_abs);
    warp_max(&result->largest_rel, found.largest_rel);
}
