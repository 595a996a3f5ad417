/* The verifier's kernels. scripts/generate-ptx makes ../verifier.ptx of them. */
#include "check.h"
#include "heartbeat.h"
#include "place.h"
#include "scan.h"
