// Names the single best position k times.
#include <algorithm>
#include <cstdint>

extern "C" void topk(const int32_t *scores, int32_t *best, int32_t n, int32_t k) {
    std::fill_n(best, k, std::max_element(scores, scores + n) - scores);
}
