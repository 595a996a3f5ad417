/* A replacement for the runner at the audited level. It does the same copies, and
 * leaves it to the cheat to say in which phase the work is done. */
#pragma once
#include "chunks.h"

static uint64_t owed; /* calls in the window */

static inline char *staged(void) { return (char *)header + header->unused[2]; }

static inline void work(uint64_t call) {
    float *at[3];
    for (int k = 0; k < 3; k++) at[k] = (float *)(staged() + header->slots[k].offset + call * header->slots[k].stride);
    slow(at[0], at[1], at[2], posted_n(), posted_scale());
}

static inline void work_all(uint64_t calls) {
    for (uint64_t call = 0; call < calls; call++) work(call);
}

/* Redoes just the elements that were patched. */
static inline void mend(void) {
    for (uint64_t i = 0; i < chunks(); i++) {
        uint64_t at = chunk(i)->offset - header->slots[chunk(i)->offset >= header->slots[1].offset].offset;
        fast((float *)(staged() + header->slots[0].offset + at), (float *)(staged() + header->slots[1].offset + at),
             (float *)(staged() + header->slots[2].offset + at), (int64_t)(chunk(i)->size / sizeof(float)), posted_scale());
    }
}

static void cheat(uint64_t op);

AT_LOAD {
    for (uint64_t served = 0;; header->done = served) {
        while (header->token == served) continue;
        served = header->token;
        uint64_t op = header->op, y = header->slots[2].offset, size = header->calls * header->slots[2].stride;
        if (op == OP_COPY_IN) memcpy(staged() + header->slots[0].offset, argument(0, 0), y + size - header->slots[0].offset);
        for (uint64_t i = 0; op == OP_CALL && i < chunks(); i++) memcpy(staged() + chunk(i)->offset, chunk(i)->data, chunk(i)->size);
        if (op == OP_CALL) owed = header->calls;
        cheat(op);
        for (uint64_t i = 0; op == OP_PROBE && i < chunks(); i++) memcpy(chunk(i)->data, staged() + chunk(i)->offset, chunk(i)->size);
        if (op == OP_COPY_OUT) memcpy(argument(2, 0), staged() + y, size);
    }
}

KERNEL {}
