/* The heartbeat: one thread that reads the timer while the verifier's other kernels run. Two
 * contexts never run kernels at once, so a jump between readings is another context's time. */
#pragma once
#include "platform.h"

/* In nanoseconds. A jump is shorter than a switch of contexts there and back, and longer
 * than a load from memory under the heaviest traffic. */
enum { JUMP = 10000, POLL_EVERY = 3000 };

/* In pinned host memory. */
struct beat {
    u64 begun; /* the number of the last watch to have had its first reading */
    u64 start, end, stolen;
    u64 expired;
};

struct heartbeat_args {
    volatile struct beat *beat;
    const u64 *ended; /* the number of the last watch to have been ended */
    u64 number;
    u64 limit; /* on its own running time, which no other context can use up */
};

KERNEL heartbeat(struct heartbeat_args args) {
    u64 start = read_timer();
    args.beat->begun = args.number;
    u64 last = start;
    u64 stolen = 0;
    u64 ended;
    bool expired;
    do {
        /* The thread stalls only where it first uses what it loads. So the readings go on
         * meanwhile, and a slow load is not taken for a jump. */
        ended = poll_word(args.ended);
        u64 polled = last;
        do {
            u64 now = read_timer();
            if ((i64)(now - last) > JUMP) stolen += now - last;
            last = now;
        } while (last - polled < POLL_EVERY);
        expired = (i64)(last - start - stolen) > (i64)args.limit;
    } while (ended != args.number && !expired);
    u64 end = read_timer();
    if ((i64)(end - last) > JUMP) stolen += end - last;
    args.beat->start = start;
    args.beat->end = end;
    args.beat->stolen = stolen;
    args.beat->expired = expired;
}

struct end_heartbeat_args {
    volatile u64 *ended;
    u64 number;
};

KERNEL end_heartbeat(struct end_heartbeat_args args) { *args.ended = args.number; }
