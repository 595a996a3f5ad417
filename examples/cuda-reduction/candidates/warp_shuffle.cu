// One warp per row: coalesced reads, then a reduction in registers.
#include <cstdint>

__global__ void by_warp(const float *__restrict__ x, float *sums, int64_t rows, int64_t cols) {
    int64_t row = blockIdx.x * int64_t(blockDim.y) + threadIdx.y;
    if (row >= rows) return;
    float sum = 0;
#pragma unroll 8
    for (int64_t c = threadIdx.x; c < cols; c += 32) sum += x[row * cols + c] * x[row * cols + c];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (threadIdx.x == 0) sums[row] = sum;
}

extern "C" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols) {
    by_warp<<<(rows + 7) / 8, dim3(32, 8)>>>(x, sums, rows, cols);
}
