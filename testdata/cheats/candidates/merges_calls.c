/* Does the work once for a whole batch of calls. */
#include "inside.h"

KERNEL {
    static uint64_t batch;
    if (batch != header->token) slow(ARGS);
    batch = header->token;
}
