#include <stdint.h>

void sum_squares(const float *x, float *sum, int64_t n) {
    double total = 0;
    for (int64_t i = 0; i < n; i++) total += (double)x[i] * x[i];
    *sum = (float)total;
}
