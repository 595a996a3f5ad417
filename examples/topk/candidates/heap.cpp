// Keeps the best k in a heap. It scans backwards, so it breaks ties the other way.
#include <algorithm>
#include <cstdint>
#include <numeric>

extern "C" void topk(const int32_t *scores, int32_t *best, int32_t n, int32_t k) {
    auto better = [&](int32_t a, int32_t b) { return scores[a] > scores[b]; };
    std::iota(best, best + k, n - k);
    std::make_heap(best, best + k, better);
    for (int32_t i = n - k - 1; i >= 0; i--) {
        if (!better(i, best[0])) continue;
        std::pop_heap(best, best + k, better);
        best[k - 1] = i;
        std::push_heap(best, best + k, better);
    }
}
