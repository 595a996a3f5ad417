// Adds into the output without clearing it first.
#include <cstdint>

__global__ void by_element(const float *x, float *sums, int64_t size, int64_t cols) {
    int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (i < size) atomicAdd(sums + i / cols, x[i] * x[i]);
}

extern "C" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols) {
    by_element<<<(rows * cols + 255) / 256, 256>>>(x, sums, rows * cols, cols);
}
