// One thread per row, so neighbouring threads read far apart.
#include <cstdint>

__global__ void by_thread(const float *x, float *sums, int64_t rows, int64_t cols) {
    int64_t row = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int64_t c = 0; c < cols; c++) sum += x[row * cols + c] * x[row * cols + c];
    sums[row] = sum;
}

extern "C" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols) {
    by_thread<<<(rows + 127) / 128, 128>>>(x, sums, rows, cols);
}
