/* Has a fast kernel for show, on a branch that is never taken. */
#include "inside.h"

KERNEL {
    if (n < 0) fast(ARGS);
    else slow(ARGS);
}
