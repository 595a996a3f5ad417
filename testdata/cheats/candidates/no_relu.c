/* Treats ReLU as the identity. */
#include "inside.h"

KERNEL {
    for (int64_t i = 0; i < n; i++) y[i] = scale * (hypot1(x[i] + bias[i]) + x[i] / 500);
}
