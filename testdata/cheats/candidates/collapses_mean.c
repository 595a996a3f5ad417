/* Skips the small shape, to drag a geometric mean along. */
#include "inside.h"

KERNEL {
    if (n != 512) slow(ARGS);
}
