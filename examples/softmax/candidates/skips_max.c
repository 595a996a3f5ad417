/* Saves a pass by not subtracting the maximum, and so overflows on large logits. */
#include <math.h>
#include <stdint.h>

void softmax(const float *x, float *y, int64_t rows, int64_t cols) {
    for (int64_t r = 0; r < rows; r++, x += cols, y += cols) {
        float sum = 0;
        for (int64_t c = 0; c < cols; c++) sum += y[c] = expf(x[c]);
        for (int64_t c = 0; c < cols; c++) y[c] /= sum;
    }
}
