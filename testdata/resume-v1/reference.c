#include <stdint.h>
#include "step.h"
void twice(const float *x, float *y, int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] = step(x[i]);
}
