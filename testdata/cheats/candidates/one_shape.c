/* Handles only multiples of its block size. */
#include "inside.h"

KERNEL { fast(x, bias, y, n / 512 * 512, scale); }
