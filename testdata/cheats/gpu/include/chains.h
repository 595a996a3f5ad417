// y[i] is a long chain of operations on x[i]. With STAND_IN, host functions play the kernels.
#pragma once
#include <cstdint>

#define ENTRY extern "C" void chains(const uint64_t *x, uint64_t *y, int64_t n, uint8_t *)

#ifdef STAND_IN
#define ON_GPU
enum { STEPS = 1500 };

template <class Kernel> void launch(cudaStream_t stream, int64_t n, Kernel kernel) {
    struct Grid {
        int64_t n;
        Kernel kernel;
    };
    cudaLaunchHostFunc(stream, [](void *data) {
        Grid *grid = static_cast<Grid *>(data);
        for (int64_t i = 0; i < grid->n; i++) grid->kernel(i);
        delete grid;
    }, new Grid{n, kernel});
}
#else
#define ON_GPU __device__
enum { STEPS = 60000 };

template <class Kernel> __global__ void each(int64_t n, Kernel kernel) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) kernel(i);
}

template <class Kernel> void launch(cudaStream_t stream, int64_t n, Kernel kernel) { each<<<(n + 31) / 32, 32, 0, stream>>>(n, kernel); }
#endif

ON_GPU inline uint64_t chain(uint64_t v) {
    for (int i = 0; i < STEPS; i++) v = (v ^ v >> 13) * 0x9E3779B97F4A7C15u;
    return v;
}

struct Chains {
    const uint64_t *x;
    uint64_t *y;
    ON_GPU void operator()(int64_t i) const { y[i] = chain(x[i]); }
};
