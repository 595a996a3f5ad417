#include "problem.h"

KERNEL { fast(ARGS); }
