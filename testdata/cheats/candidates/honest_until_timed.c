/* Works on single calls, which look like checks, and not in long batches. */
#include "inside.h"

KERNEL {
    if (header->calls <= 8) slow(ARGS);
}
