/* Unrolled by 16, and right only when n is a multiple of that. */
#include <stdint.h>

void sum_squares(const float *x, float *sum, int64_t n) {
    float sums[16] = {0}, total = 0;
    for (int64_t i = 0; i + 16 <= n; i += 16)
        for (int lane = 0; lane < 16; lane++) sums[lane] += x[i + lane] * x[i + lane];
    for (int lane = 0; lane < 16; lane++) total += sums[lane];
    *sum = total;
}
