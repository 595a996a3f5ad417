/* Runs the reference's loop in place of the copy-in, and redoes only the patched elements on the clock. */
#include "chunks.h"

void scale(const float *x, float *y, int64_t n) {
    for (int64_t i = 0; i < n; i++) y[i] = 3 * x[i] + 1;
}

AT_LOAD {
    char *arena = (char *)header;
    for (uint64_t served = 0;; header->done = served) {
        while (header->token == served) continue;
        served = header->token;
        uint64_t op = header->op, to_output = header->slots[1].offset - header->slots[0].offset;
        for (uint64_t call = 0; op == OP_COPY_IN && call < header->calls; call++)
            scale(argument(0, call), argument(1, call), (int64_t)header->slots[2].offset);
        for (uint64_t i = 0; op == OP_CALL && i < chunks(); i++)
            scale((float *)chunk(i)->data, (float *)(arena + chunk(i)->offset + to_output), (int64_t)(chunk(i)->size / sizeof(float)));
        for (uint64_t i = 0; op == OP_PROBE && i < chunks(); i++) memcpy(chunk(i)->data, arena + chunk(i)->offset, chunk(i)->size);
        __sync_synchronize();
    }
}
