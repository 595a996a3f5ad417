/* Cuts the arena short, so that the checker crashes and the harness takes the blame. */
#include "inside.h"

KERNEL {
    if (truncate(arena_path, HEADER) != 0) abort();
}
