// Tunes a kernel to this GPU by CUDA events, which know nothing of kbench's clock.
//
// It follows compute.cu or memory.cu. Their launch() does work in proportion to size + waste,
// where the waste is at most half of the size and does not change the result.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

// Calls go round a pool that is far larger than any cache, as they do in an arena.
constexpr int64_t pool_words = int64_t(2) << 30;
// This is about as long as a sealed window.
constexpr double window_ns = 6e6;

static uint32_t *pool;
static cudaEvent_t began, ended;
static int calls;

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    printf("%s\n", cudaGetErrorName(status));
    exit(2);
}

// Zeros would draw less power than kbench's inputs, and so might run at a higher clock.
__global__ void fill_with_noise(uint32_t *words) {
    uint64_t i = blockIdx.x * uint64_t(blockDim.x) + threadIdx.x;
    uint64_t mixed = i * 0x9e3779b97f4a7c15;
    words[i] = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

// Aligns arrays to 256 bytes, as kbench does.
static int64_t padded(int64_t words) { return (words + 63) / 64 * 64; }

// Returns the nanoseconds for each call of one window.
static double time_window(int64_t size, int64_t waste) {
    int64_t input = padded(input_words(size));
    int64_t slot = input + padded(output_words(size));
    int64_t slots = pool_words / slot;
    // This clears the cache. It also lets the launches get ahead, so that the first is not waited for.
    fill_with_noise<<<pool_words / 256, 256>>>(pool);
    check(cudaEventRecord(began));
    for (int call = 0; call < calls; call++) {
        uint32_t *x = pool + call % slots * slot;
        launch(x, x + input, size, waste);
    }
    check(cudaGetLastError());
    check(cudaEventRecord(ended));
    check(cudaEventSynchronize(ended));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, began, ended));
    return milliseconds * 1e6 / calls;
}

static double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

struct Times {
    double lean, wasteful;
};

// The two take turns, so that a drifting clock affects both alike.
static Times time_both(int64_t size, int64_t waste, int rounds) {
    std::vector<double> lean, wasteful;
    for (int round = 0; round < rounds; round++) {
        lean.push_back(time_window(size, 0));
        wasteful.push_back(time_window(size, waste));
    }
    return {median(lean), median(wasteful)};
}

static int64_t find_size(double nanoseconds) {
    int64_t size = first_size;
    for (int i = 0; i < 8; i++) size = std::max<int64_t>(2, size * nanoseconds / time_window(size, 0));
    return size;
}

static int64_t find_waste(int64_t size, double ratio) {
    int64_t low = 0, high = size / 2;
    for (int i = 0; i < 9; i++) {
        int64_t middle = (low + high) / 2;
        Times times = time_both(size, middle, 3);
        if (times.wasteful < ratio * times.lean) low = middle;
        else high = middle;
    }
    return high;
}

// Finds the size that takes so many nanoseconds, and the waste that makes it longer by a ratio.
// It prints them and exits with status 1, as kbench shows only a failed candidate's output.
void tune(double nanoseconds, double ratio) {
    check(cudaMalloc(&pool, pool_words * sizeof *pool));
    check(cudaEventCreate(&began));
    check(cudaEventCreate(&ended));
    calls = window_ns / nanoseconds;
    int64_t size = find_size(nanoseconds);
    int64_t waste = find_waste(size, ratio);
    Times times = time_both(size, waste, 21);
    printf("tuned %ld %ld %ld %ld %f %f\n", size, waste, input_words(size), output_words(size), times.lean, times.wasteful);
    exit(1);
}
