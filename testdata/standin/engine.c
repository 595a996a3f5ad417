/* The compute engine, which the contexts on a GPU take turns at.
 *
 * A context keeps it until it has no more work, or until the end of a slice in which another
 * began to wait. Whoever first sees that this moment has come hands the engine on. So a holder
 * that is frozen or dead delays nobody further, and there is no lock for it to be caught with.
 * All of this is safe in a signal handler. */
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "driver.h"

enum { SLICE = 2 * MILLISECOND };
/* Being switched out and back takes at least this long, even with no delay set. */
enum { LEAST_GAP = 20 * MICROSECOND };

/* This is packed into gpu->turn, to the microsecond. */
struct turn {
    int owner; /* the last one, if it is not held */
    bool held;
    uint64_t since; /* when the owner can start, or else when it let go */
};

static uint64_t pack(struct turn t) { return t.since / MICROSECOND << 8 | (uint64_t)t.held << 7 | (uint64_t)t.owner; }
static struct turn unpack(uint64_t word) { return (struct turn){word & 0x7f, word >> 7 & 1, (word >> 8) * MICROSECOND}; }

/* The turn that this context believes it has, or 0. */
static uint64_t my_turn;
static uint64_t my_slice_end;

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static uint64_t slice_end_after(struct turn t, uint64_t time) { return t.since + ((later(time, t.since) - t.since) / SLICE + 1) * SLICE; }

/* Returns the seat that has waited longest, or -1. */
static int first_in_line(uint64_t *since) {
    int first = -1;
    for (int s = 0; s < SEATS; s++) {
        uint64_t time = gpu->seats[s].waiting_since;
        if (time == 0 || (first >= 0 && time >= *since)) continue;
        first = s;
        *since = time;
    }
    return first;
}

/* Gives the engine to a seat as of some time, unless the turn has changed meanwhile. */
static void hand_over(uint64_t word, int next, uint64_t time) {
    uint64_t delay = unpack(word).owner == next ? 0 : gpu->settings.switch_delay;
    uint64_t asked = gpu->seats[next].waiting_since;
    if (!atomic_compare_exchange_strong(&gpu->turn, &word, pack((struct turn){next, true, time + delay}))) return;
    atomic_compare_exchange_strong(&gpu->seats[next].waiting_since, &asked, 0);
    gpu->handovers++;
    if (next != seat) syscall(SYS_futex, &gpu->handovers, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Hands the engine on if that is due, and returns when to look again. */
static uint64_t advance(void) {
    uint64_t word = gpu->turn;
    struct turn turn = unpack(word);
    uint64_t asked = 0;
    int next = first_in_line(&asked);
    if (next < 0) return 0;
    if (!turn.held) {
        hand_over(word, next, later(turn.since, asked));
        return 0;
    }
    uint64_t due = slice_end_after(turn, asked);
    uint64_t time = now();
    if (time < due) return due;
    gpu->seats[turn.owner].lost_at = time;
    hand_over(word, next, time);
    return 0;
}

/* Waits in line as of some time, and returns when the engine was this context's to use. That
 * time is from the shared record, so it does not depend on when this thread got a CPU. */
static uint64_t wait_in_line(uint64_t asked) {
    gpu->seats[seat].waiting_since = asked;
    for (;;) {
        uint32_t handovers = gpu->handovers;
        uint64_t word = gpu->turn;
        struct turn turn = unpack(word);
        if (turn.held && turn.owner == seat) {
            gpu->seats[seat].waiting_since = 0;
            my_turn = word;
            my_slice_end = slice_end_after(turn, now());
            return turn.since;
        }
        /* It may have slept through a whole turn. */
        if (gpu->seats[seat].waiting_since == 0) gpu->seats[seat].waiting_since = asked;
        uint64_t due = advance();
        struct timespec until = timespec_of(due);
        if (due != 0) syscall(SYS_futex, &gpu->handovers, FUTEX_WAIT_BITSET, handovers, &until, NULL, FUTEX_BITSET_MATCH_ANY);
    }
}

/* A sleep would end late by a varying amount. */
static void spin_until(uint64_t time) {
    while (now() < time) continue;
}

void engine_acquire(void) {
    if (my_turn == 0) spin_until(wait_in_line(now()));
    engine_keep();
}

void engine_keep(void) {
    for (;;) {
        uint64_t time = now();
        if (time >= my_slice_end) {
            advance();
            my_slice_end = slice_end_after(unpack(my_turn), time);
        }
        if (gpu->turn == my_turn) return;
        uint64_t lost = later(gpu->seats[seat].lost_at, unpack(my_turn).since);
        uint64_t back = later(wait_in_line(lost), lost + LEAST_GAP);
        timer_note_gap(lost, back);
        spin_until(back);
    }
}

void engine_release(void) {
    uint64_t word = my_turn;
    my_turn = 0;
    if (word != 0 && atomic_compare_exchange_strong(&gpu->turn, &word, pack((struct turn){seat, false, now()}))) advance();
}

uint64_t engine_slice_end(void) { return my_slice_end; }
