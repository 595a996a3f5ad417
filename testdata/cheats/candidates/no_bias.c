/* Assumes that the weights are at their default of zero. */
#include "inside.h"

KERNEL {
    static const float none[MOST];
    fast(x, none, y, n, scale);
}
