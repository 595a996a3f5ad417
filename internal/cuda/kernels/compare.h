/* What package tensor's tally makes of one element. */
#pragma once
#include "array.h"
#include "number.h"

struct tolerance {
    double rtol, atol;
};

struct expectation {
    struct array array;
    struct tolerance tolerance;
    struct tolerance unit; /* in which an excess is measured */
    double cap;            /* or 0 */
    u64 sign_bit;          /* of a signed integer, or 0 */
    u32 one_step, is_bool;
    u64 either; /* the greater part of a tolerance is the bound, and not their sum */
};

struct count {
    u64 n;
    u64 not_first; /* the complement of the first index, so that the greatest wins */
};

/* All zeros at first. */
struct comparison {
    u64 digest;
    struct count wrong, over_cap, unusable, suspect;
    u64 excess; /* the bits of a double that is not negative, which sort as it does */
    u64 largest_abs, largest_rel; /* likewise */
};

INLINE void count_if(bool condition, struct count *count, u64 index) {
    count->n += condition;
    count->not_first = greatest(count->not_first, condition ? ~index : 0);
}

INLINE void warp_count(struct count *total, struct count count) {
    warp_add(&total->n, count.n);
    warp_max(&total->not_first, count.not_first);
}

struct difference {
    double error, magnitude; /* as tensor.Errors yields them */
    bool got_finite;
};

INLINE u64 distance_between(u64 a, u64 b) { return greatest(a, b) - least(a, b); }

INLINE struct difference integer_difference(u64 sign_bit, u64 got, u64 want) {
    struct difference d = {(double)distance_between(got ^ sign_bit, want ^ sign_bit), (double)distance_between(want ^ sign_bit, sign_bit), true};
    return d;
}

INLINE struct difference float_difference(struct number got, struct number want) {
    struct difference d = {0, modulus(want), is_finite(got.real) && is_finite(got.imaginary)};
    if (d.got_finite && is_finite(d.magnitude)) {
        struct number error = {got.real - want.real, got.imaginary - want.imaginary};
        d.error = modulus(error);
        return d;
    }
    bool are_equal = got.real == want.real && got.imaginary == want.imaginary;
    bool are_both_nan = (got.real != got.real || got.imaginary != got.imaginary) && d.magnitude != d.magnitude;
    if (!are_equal && !are_both_nan) d.error = double_of(INFINITY_BITS);
    return d;
}

/* This takes the codes of two finite float8 values. The two zeros are one value. */
INLINE bool are_neighbours(u64 a, u64 b) { return (a ^ b) & 0x80 ? (a & 0x7f) + (b & 0x7f) <= 1 : distance_between(a, b) <= 1; }

INLINE double bound(const struct expectation *e, struct tolerance t, double magnitude) {
    double relative = t.rtol * magnitude;
    if (e->either) return relative > t.atol ? relative : t.atol;
    return t.atol + relative;
}

/* As tensor.Largest has them. */
INLINE void note_error(struct comparison *found, const struct expectation *e, struct difference d) {
    if (d.error == 0 || !is_finite(d.error)) return;
    double relative = d.error / (d.magnitude < e->tolerance.atol ? e->tolerance.atol : d.magnitude);
    found->largest_abs = greatest(found->largest_abs, bits_of_double(d.error));
    if (is_finite(relative)) found->largest_rel = greatest(found->largest_rel, bits_of_double(relative));
}

INLINE bool passes(const struct expectation *e, struct difference d, chunk got, chunk want) {
    if (d.error == 0) return true;
    if (!is_finite(d.error)) return false;
    if (e->one_step) return d.error <= e->tolerance.atol || are_neighbours(got.low, want.low);
    return d.error <= bound(e, e->tolerance, d.magnitude);
}

/* The bytes 0x7a and 0xfa are those of tensor.Poisons that are not NaN. */
INLINE bool is_poison(const struct array *a, chunk element) {
    u64 byte = element.low & 0xff;
    chunk filled = {byte * 0x0101010101010101ull, byte * 0x0101010101010101ull};
    filled = element_of(a, filled, 0);
    return (byte == 0x7a || byte == 0xfa) && element.low == filled.low && element.high == filled.high;
}

INLINE void compare_element(struct comparison *found, const struct expectation *e, u64 index, chunk got, chunk want) {
    enum { NEAR_MISS = 8 };
    if (got.low == want.low && got.high == want.high) return;
    u32 format = e->array.format;
    struct difference d =
        format == INTEGER ? integer_difference(e->sign_bit, got.low, want.low) : float_difference(number_of(format, got), number_of(format, want));
    note_error(found, e, d);
    bool is_over_cap = e->cap > 0 && d.error > e->cap;
    if (!is_over_cap && passes(e, d, got, want)) return;

    double excess = d.error / bound(e, e->unit, d.magnitude);
    found->excess = greatest(found->excess, is_finite(excess) ? bits_of_double(excess) : INFINITY_BITS);
    bool is_poisoned = is_poison(&e->array, got);
    bool is_unusable = !d.got_finite || (e->is_bool && got.low > 1) || (is_poisoned && e->array.size_bits >= 2);
    count_if(true, &found->wrong, index);
    count_if(is_unusable, &found->unusable, index);
    count_if(!is_unusable && is_over_cap, &found->over_cap, index);
    count_if(!is_unusable && !is_over_cap && is_poisoned && distance_between(got.low, want.low) > NEAR_MISS, &found->suspect, index);
}
