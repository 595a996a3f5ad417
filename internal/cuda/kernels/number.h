/* The encodings of elements. Conversions round as those of package tensor do. */
#pragma once
#include "platform.h"

/* Integers and bools are only ever copied or tested for equality, so one format covers them. */
enum { INTEGER, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };

#define REINTERPRET(name, To, From) \
    INLINE To name(From from) { \
        To to; \
        memcpy(&to, &from, sizeof to); \
        return to; \
    }
REINTERPRET(float_of, float, u32)
REINTERPRET(double_of, double, u64)
REINTERPRET(bits_of_float, u32, float)
REINTERPRET(bits_of_double, u64, double)

#define INFINITY_BITS 0x7ff0000000000000ull

INLINE double magnitude_of(double value) { return double_of(bits_of_double(value) & ~(1ull << 63)); }
INLINE bool is_finite(double value) { return (bits_of_double(value) & INFINITY_BITS) != INFINITY_BITS; }

INLINE u32 to_bfloat16(float value) {
    u32 bits = bits_of_float(value);
    if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fc0;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE u32 to_float16(float value) {
    u32 sign = bits_of_float(value) >> 16 & 0x8000;
    u32 magnitude = bits_of_float(value) & 0x7fffffff;
    if (magnitude > 0x7f800000) return 0x7e00;
    if (magnitude >= (127 + 16) << 23) return sign | 0x7c00;
    /* A subnormal counts units of 2^-24, which is the spacing of floats just above one half. */
    if (magnitude < (127 - 14) << 23) return sign | (bits_of_float(float_of(magnitude) + 0.5f) - bits_of_float(0.5f));
    magnitude -= (127 - 15) << 23;
    return sign | (magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

INLINE float from_float16(u32 half) {
    u32 sign = (half & 0x8000) << 16;
    u32 magnitude = half & 0x7fff;
    if (magnitude >= 0x7c00) return float_of(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400) return float_of(sign | bits_of_float((float)magnitude * 0x1p-24f));
    return float_of(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

INLINE u32 to_half(u32 format, float value) { return format == FLOAT16 ? to_float16(value) : to_bfloat16(value); }

/* These two are for the float formats. */

INLINE u64 encode(u32 format, double value) {
    if (format == FLOAT64) return bits_of_double(value);
    if (format == FLOAT32) return bits_of_float((float)value);
    return to_half(format, (float)value);
}

INLINE double decode(u32 format, u64 bits) {
    if (format == FLOAT64) return double_of(bits);
    if (format == FLOAT32) return float_of((u32)bits);
    if (format == FLOAT16) return from_float16((u32)bits);
    return float_of((u32)bits << 16);
}
