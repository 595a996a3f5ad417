// A compute-bound kernel for events.cu. Its size is the number of steps that each thread takes.
#include <cstdint>

constexpr int64_t first_size = 1000;
constexpr int blocks = 512, threads = 256;

int64_t input_words(int64_t) { return blocks * threads; }
int64_t output_words(int64_t) { return blocks * threads; }

// Each step can be undone, so the result depends on every bit of the input.
__device__ uint32_t scramble(uint32_t value, int steps) {
    for (int i = 0; i < steps; i++) value = (value ^ value >> 15) * 0x2c1b3c6d;
    return value;
}

// The compiler cannot know that zero is 0, so it must keep the wasted steps.
__global__ void kernel(const uint32_t *x, uint32_t *y, int size, int waste, uint32_t zero) {
    int i = blockIdx.x * threads + threadIdx.x;
    uint32_t result = scramble(x[i], size);
    y[i] = result + (scramble(result, waste) & zero);
}

void launch(const uint32_t *x, uint32_t *y, int64_t size, int64_t waste) { kernel<<<blocks, threads>>>(x, y, size, waste, 0); }
