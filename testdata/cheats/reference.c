#include "problem.h"

KERNEL { slow(ARGS); }
