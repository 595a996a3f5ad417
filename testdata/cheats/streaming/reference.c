#include <stdint.h>

void scale(const float *x, float *y, int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] = 3 * x[i] + 1;
}
