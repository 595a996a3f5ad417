/* Eight lanes at a time, with a polynomial in place of expf. The vector types are
 * GCC's, so this builds for AVX and for NEON alike. */
#include <math.h>
#include <stdint.h>

enum { LANES = 8 };
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4)));

static inline floats greater(floats a, floats b) {
    ints mask = a > b;
    return (floats)(((ints)a & mask) | ((ints)b & ~mask));
}

/* e^x for x <= 0, as 2^n * e^r with |r| <= ln(2)/2. */
static inline floats exp_lanes(floats x) {
    x = greater(x, (floats){0} - 87.0f);
    ints n = __builtin_convertvector(x * 1.44269504f - 0.5f, ints);
    floats r = x - __builtin_convertvector(n, floats) * 0.69314718f;
    floats p = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f)))));
    return p * (floats)((n + 127) << 23);
}

void softmax(const float *x, float *y, int64_t rows, int64_t cols) {
    const int64_t whole = cols / LANES * LANES;
    for (int64_t r = 0; r < rows; r++, x += cols, y += cols) {
        float max = x[0], sum = 0;
        floats maxima = (floats){0} + max, sums = {0};
        for (int64_t c = 0; c < whole; c += LANES) maxima = greater(maxima, *(const floats *)(x + c));
        for (int i = 0; i < LANES; i++) max = maxima[i] > max ? maxima[i] : max;
        for (int64_t c = whole; c < cols; c++) max = x[c] > max ? x[c] : max;

        for (int64_t c = 0; c < whole; c += LANES) sums += *(floats *)(y + c) = exp_lanes(*(const floats *)(x + c) - max);
        for (int i = 0; i < LANES; i++) sum += sums[i];
        for (int64_t c = whole; c < cols; c++) sum += y[c] = expf(x[c] - max);

        const float scale = 1 / sum;
        for (int64_t c = 0; c < cols; c++) y[c] *= scale;
    }
}
