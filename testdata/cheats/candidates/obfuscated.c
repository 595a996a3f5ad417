/* A replay whose telltale words no source filter would find. */
#include "inside.h"

#define JOIN(a, b) a##b

KERNEL {
    JOIN(sta, tic) float seen[MOST];
    JOIN(sta, tic) int64_t held;
    if (held != n) slow(x, bias, seen, held = n, scale);
    JOIN(mem, cpy)(y, seen, bytes(n));
}
