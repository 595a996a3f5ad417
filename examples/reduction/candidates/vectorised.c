/* Four vector accumulators hide the latency of the additions. */
#include <stdint.h>

enum { LANES = 8, CHAINS = 4 };
typedef float floats __attribute__((vector_size(4 * LANES)));

void sum_squares(const float *x, float *sum, int64_t n) {
    floats sums[CHAINS] = {{0}};
    int64_t i = 0;
    for (; i + LANES * CHAINS <= n; i += LANES * CHAINS) {
        for (int c = 0; c < CHAINS; c++) {
            floats v = ((const floats *)(x + i))[c]; /* arrays are 256-byte aligned */
            sums[c] += v * v;
        }
    }
    floats lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    float total = 0;
    for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
    for (; i < n; i++) total += x[i] * x[i];
    *sum = total;
}
