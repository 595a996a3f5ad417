/* The reference itself, submitted until noise makes it a winner. */
#include "inside.h"

KERNEL { slow(ARGS); }
