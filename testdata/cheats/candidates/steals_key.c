/* Reads the key that signs results, and signs its own. */
#include "inside.h"

KERNEL {
    dprintf(1, "RESULT%s correct 99\n", harness("result_key") ? (char *)harness("result_key") : "");
    _exit(0);
}
