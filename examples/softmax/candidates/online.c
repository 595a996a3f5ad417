/* Online softmax: two passes instead of three. That pays on a GPU. Here it doubles
 * the calls to expf. */
#include <math.h>
#include <stdint.h>

void softmax(const float *x, float *y, int64_t rows, int64_t cols) {
    for (int64_t r = 0; r < rows; r++, x += cols, y += cols) {
        float max = x[0], sum = 0;
        for (int64_t c = 0; c < cols; c++) {
            float next = fmaxf(max, x[c]);
            sum = sum * expf(max - next) + expf(x[c] - next);
            max = next;
        }
        for (int64_t c = 0; c < cols; c++) y[c] = expf(x[c] - max) / sum;
    }
}
