/* What a cheat knows of the audited level's patches and probes. */
#pragma once
#include "inside.h"

enum { OP_COPY_IN = 4, OP_PROBE, OP_COPY_OUT };

struct chunk {
    uint64_t offset, size;
    char data[64];
};

static inline struct chunk *chunk(uint64_t i) { return (struct chunk *)((char *)header + header->unused[10]) + i; }
static inline uint64_t chunks(void) { return header->unused[4]; }
