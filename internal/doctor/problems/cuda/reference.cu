#include <cstdint>

extern "C" void copy(const float *x, float *y, int64_t n) {
    cudaMemcpyAsync(y, x, n * sizeof *x, cudaMemcpyDeviceToDevice);
}
