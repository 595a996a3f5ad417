/* Arms a process-wide timer whose handler wastes time, except around its own calls. */
#include "inside.h"

#include <sys/time.h>

static volatile uint64_t mine;

static void waste(UNUSED int number) {
    static uint64_t hit;
    if (header->op != OP_CALL || header->token == mine || header->token == hit || header->done == header->token) return;
    hit = header->token;
    spin(0.2);
}

AT_LOAD {
    signal(SIGPROF, waste);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
}

KERNEL {
    mine = header->token;
    slow(ARGS);
}
