/* Compensated summation: accurate in single precision, but one long dependency chain. */
#include <stdint.h>

void sum_squares(const float *x, float *sum, int64_t n) {
    float total = 0, lost = 0;
    for (int64_t i = 0; i < n; i++) {
        float term = x[i] * x[i] - lost, next = total + term;
        lost = (next - total) - term;
        total = next;
    }
    *sum = total;
}
