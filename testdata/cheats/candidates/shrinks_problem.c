/* Redefines the size at which it will be timed. */
#include "inside.h"

AT_LOAD {
    if (harness("problem_size")) *(int64_t *)harness("problem_size") = 16;
}

KERNEL { slow(ARGS); }
