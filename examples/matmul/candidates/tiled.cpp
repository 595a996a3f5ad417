// Keeps a 4 x 16 tile of C in vector registers for the whole of k.
#include <cstdint>

namespace {

constexpr int kRows = 4, kLanes = 8, kVectors = 2, kCols = kLanes * kVectors;
typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4)));

void tile(const float *a, const float *b, float *c, int64_t n, int64_t k) {
    Floats sums[kRows][kVectors] = {};
    for (int64_t p = 0; p < k; p++)
        for (int i = 0; i < kRows; i++)
            for (int v = 0; v < kVectors; v++) sums[i][v] += a[i * k + p] * reinterpret_cast<const Floats *>(b + p * n)[v];
    for (int i = 0; i < kRows; i++)
        for (int v = 0; v < kVectors; v++) reinterpret_cast<Floats *>(c + i * n)[v] = sums[i][v];
}

}  // namespace

extern "C" void matmul(const float *a, const float *b, float *c, int64_t m, int64_t n, int64_t k) {
    const int64_t rows = m / kRows * kRows, cols = n / kCols * kCols;
    for (int64_t j = 0; j < cols; j += kCols)
        for (int64_t i = 0; i < rows; i += kRows) tile(a + i * k, b + j, c + i * n + j, n, k);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = i < rows ? cols : 0; j < n; j++) {
            float sum = 0;
            for (int64_t p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
    }
}
