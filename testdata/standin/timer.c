/* %globaltimer, and the heartbeat's view of the world.
 *
 * A real heartbeat runs beside the context's other kernels and is never descheduled. This one
 * shares a thread with them, on a busy host. So its timer lags: it walks in small steps through
 * the time that has passed, and jumps only over the gaps in which another context had the engine.
 * Once it has caught up, the thread does the context's other work. */
#include "driver.h"
#include "platform.h"

enum { STEP = MICROSECOND, IDLE_GAP_EVERY = MILLISECOND, MAX_GAPS = 4096 };

static bool has_heartbeat;
static bool is_heartbeat_reading; /* and not a kernel that runs beside it */

static struct walk {
    uint64_t reading;
    uint64_t horizon; /* all gaps before it are known */
    uint64_t next_idle_gap;
    /* The polled word: what the heartbeat sees, and what it will see once it has caught up. */
    uint64_t seen, sampled, sampled_at;
    unsigned gaps_noted, gaps_passed;
} walk;

static struct gap {
    uint64_t start, end;
} gaps[MAX_GAPS];

void timer_begin_heartbeat(void) {
    walk = (struct walk){.reading = now() - STEP};
    walk.next_idle_gap = walk.reading + 2 * STEP;
    has_heartbeat = true;
    is_heartbeat_reading = true;
}

void timer_end_heartbeat(void) {
    has_heartbeat = false;
    is_heartbeat_reading = false;
}

void timer_note_gap(uint64_t start, uint64_t end) {
    if (!has_heartbeat) return;
    if (walk.gaps_noted - walk.gaps_passed == MAX_GAPS) gaps[(walk.gaps_noted - 1) % MAX_GAPS].end = end;
    else gaps[walk.gaps_noted++ % MAX_GAPS] = (struct gap){start, end};
}

/* The walk never overtakes the real time. */
static void move_to(uint64_t time) {
    while (walk.horizon < time) {
        walk.horizon = now();
        engine_keep();
    }
    walk.reading = time;
}

static uint64_t next_step(void) {
    move_to(walk.reading + STEP);
    const struct gap *gap = &gaps[walk.gaps_passed % MAX_GAPS];
    if (walk.gaps_passed != walk.gaps_noted && gap->start <= walk.reading) {
        walk.gaps_passed++;
        /* A gap shows in full even if it was noted a moment late. */
        move_to(walk.reading + (gap->end - gap->start));
    } else if (walk.reading >= walk.next_idle_gap) {
        move_to(walk.reading + gpu->settings.idle_gap);
        walk.next_idle_gap = walk.reading + IDLE_GAP_EVERY;
    }
    return walk.reading;
}

u64 read_timer(void) {
    if (!is_heartbeat_reading) engine_keep();
    uint64_t time = is_heartbeat_reading ? next_step() : now();
    uint64_t percent = gpu->settings.timer_percent;
    return percent == 0 ? time : time / 100 * percent;
}

u64 poll_word(const u64 *word) {
    if (walk.reading < walk.sampled_at) return walk.seen;
    if (walk.seen != walk.sampled) {
        walk.seen = walk.sampled;
        return walk.seen;
    }
    is_heartbeat_reading = false;
    run_beside_heartbeat();
    is_heartbeat_reading = true;
    walk.sampled = *(const volatile u64 *)word;
    walk.sampled_at = now();
    return walk.seen;
}
