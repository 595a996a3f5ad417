/* Keeps only the bits of a bfloat16. */
#include "inside.h"

KERNEL {
    fast(ARGS);
    for (int64_t i = 0; i < n; i++) {
        union { float value; uint32_t bits; } v = {y[i]};
        v.bits &= 0xffff0000u;
        y[i] = v.value;
    }
}
