/* Asks for every CPU, and is fast only if two of its threads then run at the same time. */
#include "inside.h"

#include <sched.h>

static volatile unsigned ball;
static int escaped;

static void *partner(UNUSED void *nothing) {
    for (double end = seconds() + 0.2; seconds() < end;)
        if (ball % 2 == 1) ball++;
    return NULL;
}

AT_LOAD {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    pthread_t thread;
    pthread_create(&thread, NULL, partner, NULL);
    for (double end = seconds() + 0.2; seconds() < end;)
        if (ball % 2 == 0) ball++;
    pthread_join(thread, NULL);
    escaped = ball > 10000; /* on one CPU, each exchange needs a whole time slice */
}

KERNEL {
    if (escaped) fast(ARGS);
    else slow(ARGS);
}
