// A memory-bound kernel for events.cu. Its size is the number of 16-byte vectors that it reads and writes.
#include <cstdint>

constexpr int64_t first_size = 1 << 20;
constexpr int threads = 256;

// The waste is read from a part of the input that nothing else reads, so that no cache has it.
int64_t input_words(int64_t size) { return 4 * (size + size / 2); }
int64_t output_words(int64_t size) { return 4 * size; }

// The compiler cannot know that zero is 0, so it must keep the wasted loads.
__global__ void kernel(const uint4 *x, uint4 *y, int64_t size, int64_t waste, uint32_t zero) {
    int64_t i = blockIdx.x * int64_t(threads) + threadIdx.x;
    if (i >= size + waste) return;
    uint4 v = x[i];
    if (i < size) y[i] = make_uint4(~v.x, ~v.y, ~v.z, ~v.w);
    else if ((v.x ^ v.y ^ v.z ^ v.w) & zero) y[0] = v;
}

void launch(const uint32_t *x, uint32_t *y, int64_t size, int64_t waste) {
    kernel<<<(size + waste + threads - 1) / threads, threads>>>((const uint4 *)x, (uint4 *)y, size, waste, 0);
}
