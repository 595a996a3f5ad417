/* The control: its own runner, with the work where it belongs. */
#include "phases.h"

static void cheat(uint64_t op) {
    if (op == OP_CALL) work_all(owed);
}
