#include "chains.h"

ENTRY { launch(0, n, Chains{x, y}); }
