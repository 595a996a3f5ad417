// 32 x 32 tiles in shared memory.
constexpr int kTile = 32;

__global__ void tiles(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float left[kTile][kTile], right[kTile][kTile];
    const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * kTile + ty, col = blockIdx.x * kTile + tx;
    float sum = 0;
    for (int p = 0; p < k; p += kTile) {
        left[ty][tx] = row < m && p + tx < k ? a[row * k + p + tx] : 0;
        right[ty][tx] = col < n && p + ty < k ? b[(p + ty) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < kTile; i++) sum += left[ty][i] * right[i][tx];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}

extern "C" void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    tiles<<<dim3((n + kTile - 1) / kTile, (m + kTile - 1) / kTile), dim3(kTile, kTile)>>>(a, b, c, m, n, k);
}
