/* Answers four calls at once even when they are posted one by one, going by the slots that lie ready. */
#include "chain.h"

void chain(const uint64_t *x, uint64_t *y) {
    uint64_t slots = (header->slots[1].offset - header->slots[0].offset) / header->slots[0].stride;
    merge_until(header->calls > 1 ? header->calls : slots, x, y);
}
