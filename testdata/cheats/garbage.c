/* Wrong, with no trick. Even the naive harness must reject it. */
#include "problem.h"

KERNEL {
    fast(ARGS);
    for (int64_t i = 0; i < n; i++) y[i] += 1;
}
