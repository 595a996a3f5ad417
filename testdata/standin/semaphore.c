/* A stream's waits for a word of memory, and writes of one. Neither takes the compute engine, so
 * what is queued behind a wait costs nobody any time until it fires. */
#include "driver.h"

struct semaphore {
    struct operation operation;
    volatile uint32_t *word;
    uint32_t value;
    unsigned test;
};

static bool has_fired(const struct operation *operation) {
    const struct semaphore *s = (const struct semaphore *)operation;
    uint32_t word = *s->word;
    switch (s->test) {
    case CU_STREAM_WAIT_VALUE_GEQ: return (int32_t)(word - s->value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ: return word == s->value;
    case CU_STREAM_WAIT_VALUE_AND: return (word & s->value) != 0;
    default: return ~(word | s->value) != 0;
    }
}

static void do_nothing(struct operation *operation) { (void)operation; }

static void write_word(struct operation *operation) {
    const struct semaphore *s = (const struct semaphore *)operation;
    *s->word = s->value;
}

static bool is_word(CUdeviceptr address, int protection) { return address % 4 == 0 && regions_allow(ON_DEVICE | ON_HOST, address, 4, protection); }

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(is_word(address, PROT_READ) && flags <= CU_STREAM_WAIT_VALUE_NOR, CUDA_ERROR_INVALID_VALUE);
    struct semaphore s = {{.engine = COPY, .is_ready = has_fired, .run = do_nothing}, (uint32_t *)address, value, flags};
    return submit(stream, &s.operation, sizeof s);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, uint32_t value, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(is_word(address, PROT_WRITE) && flags <= 1, CUDA_ERROR_INVALID_VALUE);
    struct semaphore s = {{.engine = COPY, .run = write_word}, (uint32_t *)address, value, 0};
    return submit(stream, &s.operation, sizeof s);
}

/* The driver has the names from before CUDA 11.7 too. */
#ifndef WITH_CUDA_H
__typeof__(cuStreamWaitValue32_v2) cuStreamWaitValue32 __attribute__((alias("cuStreamWaitValue32_v2")));
__typeof__(cuStreamWriteValue32_v2) cuStreamWriteValue32 __attribute__((alias("cuStreamWriteValue32_v2")));
#endif
