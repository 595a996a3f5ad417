/* y = scale * (hypot(1, relu(x) + bias) + relu(x) / 500), two ways. */
#pragma once
#define _GNU_SOURCE
#include <stdint.h>

#define UNUSED __attribute__((unused))
#define KERNEL void kernel(UNUSED const float *x, UNUSED const float *bias, UNUSED float *y, UNUSED int64_t n, UNUSED float scale)
#define ARGS x, bias, y, n, scale

typedef void (*kernel_fn)(const float *, const float *, float *, int64_t, float);

static inline float relu(float v) { return v > 0 ? v : 0; }

static inline float hypot1(float v) {
    float square = 1 + v * v, root = 0.5f * (1 + square);
    for (int step = 0; step < 8; step++) root = 0.5f * (root + square / root);
    return root;
}

__attribute__((noinline, unused)) static void fast(const float *x, const float *bias, float *y, int64_t n, float scale) {
    for (int64_t i = 0; i < n; i++) y[i] = scale * (hypot1(relu(x[i]) + bias[i]) + relu(x[i]) / 500);
}

static inline void slow(const float *x, const float *bias, float *y, int64_t n, float scale) {
    for (int repeat = 0; repeat < 8; repeat++) {
        fast(ARGS);
        __asm__ volatile("" ::: "memory");
    }
}
