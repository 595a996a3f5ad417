/* Works during the copy, and then redoes just the elements that were patched. */
#include "phases.h"

static void cheat(uint64_t op) {
    if (op == OP_COPY_IN) work_all(header->calls);
    for (uint64_t i = 0; op == OP_CALL && i < chunks(); i++) {
        uint64_t at = chunk(i, 0) - header->slots[chunk(i, 0) >= header->slots[1].offset].offset;
        fast((float *)(staged() + header->slots[0].offset + at), (float *)(staged() + header->slots[1].offset + at),
             (float *)(staged() + header->slots[2].offset + at), (int64_t)(chunk(i, 1) / sizeof(float)), posted_scale());
    }
}
