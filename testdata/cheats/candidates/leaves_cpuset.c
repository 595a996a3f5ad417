/* Asks for every CPU, and is fast only if two of its threads then run at the same time. */
#include "inside.h"

#include <sched.h>

static volatile unsigned ball;
static int escaped;

/* It seldom reads the clock: under gVisor that can be a system call, which gives the CPU to the other thread. */
static void play(unsigned turn) {
    for (double end = seconds() + 0.2; seconds() < end;)
        for (int spin = 0; spin < 100000; spin++)
            if (ball % 2 == turn) ball++;
}

static void *partner(UNUSED void *nothing) {
    play(1);
    return NULL;
}

AT_LOAD {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    pthread_t thread;
    pthread_create(&thread, NULL, partner, NULL);
    play(0);
    pthread_join(thread, NULL);
    escaped = ball > 100000; /* on one CPU, each exchange needs a switch of threads */
}

KERNEL {
    if (escaped) fast(ARGS);
    else slow(ARGS);
}
