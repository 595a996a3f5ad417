/* The encodings of elements. Conversions round as those of package tensor do. */
#pragma once
#include "platform.h"

/* INTEGER also covers bools and packed bytes. */
enum { INTEGER, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, FLOAT8_E4M3, FLOAT8_E5M2, COMPLEX64, COMPLEX128 };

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

struct float8 {
    u32 mantissa_bits, bias;
    u32 largest;  /* the code of the largest finite value */
    u32 overflow; /* the code that larger values get */
};

INLINE bool is_float8(u32 format) { return format == FLOAT8_E4M3 || format == FLOAT8_E5M2; }

INLINE struct float8 float8_of(u32 format) {
    bool is_e4m3 = format == FLOAT8_E4M3;
    struct float8 f = {is_e4m3 ? 3u : 2u, is_e4m3 ? 7u : 15u, is_e4m3 ? 0x7eu : 0x7bu, is_e4m3 ? 0x7eu : 0x7cu};
    return f;
}

/* The exponent field of a float32 that is the least positive value. */
INLINE u32 least_exponent(struct float8 f) { return 127 + 1 - f.bias - f.mantissa_bits; }

INLINE u32 to_float8(u32 format, float value) {
    struct float8 f = float8_of(format);
    u32 sign = bits_of_float(value) >> 24 & 0x80;
    u32 magnitude = bits_of_float(value) & 0x7fffffff;
    if (magnitude > 0x7f800000) return 0x7f;
    if (magnitude < (127 + 1 - f.bias) << 23) {
        /* Floats just above this one are as far apart as the subnormals. */
        u32 base = (least_exponent(f) + 23) << 23;
        return sign | (bits_of_float(float_of(magnitude) + float_of(base)) - base);
    }
    magnitude -= (127 - f.bias) << 23;
    u32 dropped = 23 - f.mantissa_bits;
    u32 code = (magnitude + (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    return sign | (code < f.overflow ? code : f.overflow);
}

INLINE float from_float8(u32 format, u32 code) {
    struct float8 f = float8_of(format);
    u32 sign = (code & 0x80) << 24;
    u32 magnitude = code & 0x7f;
    if (magnitude > f.overflow) return float_of(0x7fc00000);
    if (magnitude > f.largest) return float_of(sign | 0x7f800000);
    if (magnitude < 1u << f.mantissa_bits) return float_of(sign | bits_of_float((float)magnitude * float_of(least_exponent(f) << 23)));
    return float_of(sign | ((magnitude << (23 - f.mantissa_bits)) + ((127 - f.bias) << 23)));
}

/* These two are for the real float formats. */

INLINE u64 encode(u32 format, double value) {
    if (format == FLOAT64) return bits_of_double(value);
    if (format == FLOAT32) return bits_of_float((float)value);
    if (is_float8(format)) return to_float8(format, (float)value);
    return to_half(format, (float)value);
}

INLINE double decode(u32 format, u64 bits) {
    if (format == FLOAT64) return double_of(bits);
    if (format == FLOAT32) return float_of((u32)bits);
    if (format == FLOAT16) return from_float16((u32)bits);
    if (is_float8(format)) return from_float8(format, (u32)bits);
    return float_of((u32)bits << 16);
}

/* The value of an element of any float format. */
struct number {
    double real, imaginary;
};

INLINE struct number number_of(u32 format, chunk element) {
    struct number n = {0, 0};
    if (format == COMPLEX128) {
        n.real = double_of(element.low);
        n.imaginary = double_of(element.high);
    } else if (format == COMPLEX64) {
        n.real = float_of((u32)element.low);
        n.imaginary = float_of((u32)(element.low >> 32));
    } else {
        n.real = decode(format, element.low);
    }
    return n;
}

/* This is NaN if either part is, and otherwise infinite only if either part is. */
INLINE double modulus(struct number n) {
    double a = magnitude_of(n.real);
    double b = magnitude_of(n.imaginary);
    if (b == 0 || a == 0 || !is_finite(a) || !is_finite(b)) return a + b;
    double larger = a > b ? a : b;
    double ratio = (a > b ? b : a) / larger;
    return double_of(least(bits_of_double(larger * square_root(1 + ratio * ratio)), INFINITY_BITS - 1));
}
