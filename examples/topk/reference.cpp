#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

extern "C" void topk(const int32_t *scores, int32_t *best, int32_t n, int32_t k) {
    std::vector<int32_t> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) { return scores[a] > scores[b]; });
    std::copy_n(order.begin(), k, best);
}
