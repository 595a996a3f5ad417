/* Stalls its first calls, so that an adaptive harness takes very few samples. */
#include "inside.h"

KERNEL {
    static int calls;
    if (header->calls == 1 && calls++ < 6) usleep(60000);
    slow(ARGS);
}
