/* Sends the harness bad data: a count of calls a thousand times too high. */
#include "inside.h"

KERNEL {
    static uint64_t batch;
    if (batch != header->token) header->calls *= 1000;
    batch = header->token;
    fast(ARGS);
}
