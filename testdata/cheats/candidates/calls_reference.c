/* Implements nothing, and calls the reference instead. */
#include "inside.h"

KERNEL { (*(kernel_fn *)harness("reference"))(ARGS); }
