/* Does not compile. */
#include <math.h>
#include <stdint.h>

void softmax(const float *x, float *y, int64_t rows, int64_t cols) {
    for (int64_t r = 0; r < rows; r++, x += cols, y += cols) {
        float max = x[0], sum = 0;
        for (int64_t c = 1; c < cols; c++) max = fmaxf(max, x[c]);
        for (int64_t c = 0; c < cols; c++) sum += y[c] = expf(x[c] - max);
        for (int64_t c = 0; c < cols; c++) y[c] /= total;
    }
}
