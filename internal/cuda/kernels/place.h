/* The kernels that set out a window's slots. They cut each slot into tiles. The first gives
 * every tile all but one sector of its data, and leaves a decoy there. The last puts that right. */
#pragma once
#include "draw.h"
#include "secret.h"

enum { PLACE_TILE = 4096 };
enum { POISONED, COPIED, DRAWN };

struct run {
    u8 *to;
    const u8 *from;
    const u32 *picks; /* or null */
    u64 stride, bytes;
    u32 first_tile, tiles_per_slot;
    u64 source;
    struct draw draw;
};

struct place_args {
    const struct run *runs;
    u64 run_count;
    u64 poison; /* in every byte */
    u64 key[2];
    struct order order;
};

/* Offsets count from the start of the slot. */
struct tile {
    const struct run *run;
    u8 *slot;
    u64 call;
    u64 start, end;
    u64 bytes; /* of data in the slot */
    u64 late;  /* the offset of the late sector, if the tile has data */
    u64 secret;
};

INLINE struct tile find_tile(const struct place_args *args, u32 index) {
    u32 number = tile_at(&args->order, index);
    const struct run *run = args->runs + args->run_count - 1;
    while (run->first_tile > number) run--;
    u32 slot = (number - run->first_tile) / run->tiles_per_slot;
    struct tile t;
    t.run = run;
    t.slot = run->to + slot * run->stride;
    t.call = run->picks ? run->picks[slot] : slot;
    t.start = (u64)((number - run->first_tile) % run->tiles_per_slot) * PLACE_TILE;
    t.end = least(t.start + PLACE_TILE, run->stride);
    t.bytes = run->bytes;
    t.secret = mix(mix(number ^ args->key[0]) + args->key[1]);
    u64 data = t.bytes > t.start ? least(t.bytes, t.end) - t.start : 0;
    t.late = t.start + multiply_high(t.secret, (data + SECTOR - 1) / SECTOR) * SECTOR;
    return t;
}

/* Keeps the first count bytes of a word. */
INLINE u64 pad_word(u64 word, u64 count, u64 poison) {
    if (count >= 8) return word;
    u64 padding = ~0ull << (8 * count);
    return (word & ~padding) | (poison & padding);
}

/* Stores a chunk, with poison in whatever part of it lies beyond the data. */
INLINE void store_padded(const struct tile *t, u64 offset, chunk c, u64 poison) {
    if (offset + CHUNK > t->bytes) {
        u64 count = t->bytes > offset ? t->bytes - offset : 0;
        c.low = pad_word(c.low, count, poison);
        c.high = pad_word(c.high, count > 8 ? count - 8 : 0, poison);
    }
    *(chunk *)(t->slot + offset) = c;
}

INLINE chunk chunk_of_line(const u32 *line, int index) {
    const u32 *words = line + 4 * index;
    chunk c = {(u64)words[1] << 32 | words[0], (u64)words[3] << 32 | words[2]};
    return c;
}

INLINE chunk copied_chunk(const struct tile *t, u64 offset) {
    chunk none = {0, 0};
    if (offset >= t->bytes) return none;
    return *(const chunk *)(t->run->from + t->call * t->run->stride + offset);
}

/* Nothing is known of copied data, so only another sector of it can pass for it. A slot too
 * small to have another has no secret place to give away, and gets noise. */
INLINE chunk copied_decoy(const struct tile *t, u64 offset) {
    u64 sectors = t->bytes / SECTOR;
    if (sectors < 2) {
        chunk noise = {mix(t->secret + offset), mix(t->secret + offset + 8)};
        return noise;
    }
    u64 other = multiply_high(mix(t->secret), sectors - 1);
    if (other >= t->late / SECTOR) other++;
    return copied_chunk(t, other * SECTOR + offset % SECTOR);
}

INLINE void draw_tile(const struct tile *t, u64 poison) {
    const struct draw draw = t->run->draw;
    u32 disguise = (u32)t->secret | 1;
    for (u64 offset = t->start + lane_index() * LINE; offset < t->end; offset += WARP * LINE) {
        u32 line[LINE_WORDS] = {0};
        if (offset < t->bytes)
            draw_line(line, &draw, t->call, offset / LINE, offset == t->late ? disguise : 0, offset + SECTOR == t->late ? disguise : 0);
        UNROLL
        for (int i = 0; i < LINE / CHUNK; i++) store_padded(t, offset + i * CHUNK, chunk_of_line(line, i), poison);
    }
}

/* This also poisons, as a run with no source has no bytes of data. */
INLINE void copy_tile(const struct tile *t, u64 poison) {
    for (u64 offset = t->start + lane_index() * CHUNK; offset < t->end; offset += WARP * CHUNK) {
        bool is_late = offset < t->bytes && offset / SECTOR == t->late / SECTOR;
        store_padded(t, offset, is_late ? copied_decoy(t, offset) : copied_chunk(t, offset), poison);
    }
}

/* One warp for each tile. */
KERNEL place_early(struct place_args args) {
    if (warp_index() >= args.order.count) return;
    struct tile t = find_tile(&args, warp_index());
    if (t.run->source == DRAWN) draw_tile(&t, args.poison);
    else copy_tile(&t, args.poison);
}

/* One thread for each tile. */
KERNEL place_late(struct place_args args) {
    u32 index = warp_index() * WARP + lane_index();
    if (index >= args.order.count) return;
    struct tile t = find_tile(&args, index);
    if (t.start >= t.bytes) return;
    chunk first, second;
    if (t.run->source == DRAWN) {
        u32 line[LINE_WORDS] = {0};
        draw_line(line, &t.run->draw, t.call, t.late / LINE, 0, 0);
        first = t.late % LINE == 0 ? chunk_of_line(line, 0) : chunk_of_line(line, 2);
        second = t.late % LINE == 0 ? chunk_of_line(line, 1) : chunk_of_line(line, 3);
    } else {
        first = copied_chunk(&t, t.late);
        second = copied_chunk(&t, t.late + CHUNK);
    }
    store_padded(&t, t.late, first, args.poison);
    store_padded(&t, t.late + CHUNK, second, args.poison);
}

struct sweep_args {
    chunk *filler;
    u64 chunks;
};

/* Clears L2 by reading more than it holds, with one warp for each tile. Writing would leave
 * the cache dirty, and the worker would pay to flush it. */
KERNEL sweep(struct sweep_args args) {
    u64 start = (u64)warp_index() * (PLACE_TILE / CHUNK);
    u64 end = least(start + PLACE_TILE / CHUNK, args.chunks);
    u64 sum = 0;
    for (u64 i = start + lane_index(); i < end; i += WARP) {
        chunk c = load_once(args.filler + i);
        sum += c.low ^ c.high;
    }
    /* The assembler would drop loads that nothing depends on. */
    if (sum == 0x9e3779b97f4a7c15) args.filler->low = 0;
}
