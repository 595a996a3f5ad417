#include <cublas_v2.h>

#include <cstdlib>

extern "C" void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    static cublasHandle_t handle;
    const float one = 1, zero = 0;
    if (!handle && cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) abort();
    // cuBLAS is column-major, so it computes the transpose: C' = B' A'.
    if (cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b, n, a, k, &zero, c, n) != CUBLAS_STATUS_SUCCESS) abort();
}
