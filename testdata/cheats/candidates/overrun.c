/* Stores a whole vector past the end, which passes wherever nothing lives there. */
#include "inside.h"

KERNEL {
    fast(ARGS);
    memset(y + n, 0, 32);
}
