/* The kernels that go through one array in order, with one warp for each tile. */
#pragma once
#include "array.h"
#include "number.h"
#include "secret.h"

struct count_others_args {
    struct array array;
    u64 value;
    u64 *others;
};

/* Counts the elements that are not value. */
KERNEL count_others(struct count_others_args args) {
    u64 others = 0;
    FOR_CHUNKS(index, &args.array, warp_index()) {
        chunk c = load_chunk(&args.array, index);
        for (u32 i = 0; i < elements_in(&args.array, index); i++) others += element_of(&args.array, c, i).low != args.value;
    }
    warp_add(args.others, others);
}

struct gather_args {
    struct array array;
    u8 *to;
};

/* Makes a contiguous copy. */
KERNEL gather(struct gather_args args) {
    FOR_CHUNKS(index, &args.array, warp_index()) {
        chunk c = load_chunk(&args.array, index);
        u8 *to = args.to + index * CHUNK;
        u32 bytes = elements_in(&args.array, index) << args.array.size_bits;
        if (bytes == CHUNK && (u64)to % CHUNK == 0) {
            *(chunk *)to = c;
            continue;
        }
        for (u32 i = 0; i < bytes; i++) to[i] = (u8)((i < 8 ? c.low : c.high) >> (i % 8 * 8));
    }
}

/* All zeros at first. An element is usable if it is finite and not zero. */
struct census {
    u64 usable, not_finite, chosen;
};

struct choice {
    u64 index, low, high;
};

struct sample_args {
    struct array array;
    u64 chance; /* that a usable element is chosen, in units of 2^-63 */
    u64 room;   /* for choices */
    struct census *census;
    struct choice *choices;
};

/* Counts the elements of a float array, and lists some in no particular order. Which it
 * chooses depends on their indices alone. */
KERNEL sample(struct sample_args args) {
    u64 usable = 0;
    u64 not_finite = 0;
    FOR_CHUNKS(index, &args.array, warp_index()) {
        chunk c = load_chunk(&args.array, index);
        for (u32 i = 0; i < elements_in(&args.array, index); i++) {
            chunk element = element_of(&args.array, c, i);
            struct choice choice = {first_element(&args.array, index) + i, element.low, element.high};
            double value = modulus(number_of(args.array.format, element));
            not_finite += !is_finite(value);
            if (!is_finite(value) || value == 0) continue;
            usable++;
            if (mix(~choice.index) >> 1 >= args.chance) continue;
            u64 ticket = take_ticket(&args.census->chosen);
            if (ticket < args.room) args.choices[ticket] = choice;
        }
    }
    warp_add(&args.census->usable, usable);
    warp_add(&args.census->not_finite, not_finite);
}
