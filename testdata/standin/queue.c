/* Streams, and the two threads that work through them. A caller that waits always sleeps,
 * whatever its context's flags say: the threads may have only its CPU to run on. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "driver.h"

enum { POLL_EVERY = 50 * MICROSECOND };

struct CUstream_st {
    CUstream next;
    struct operation *head, *tail; /* the head stays until it has finished */
    bool is_head_running;
    bool is_non_blocking;
};

_Thread_local bool is_engine_thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work[] = {[COMPUTE] = PTHREAD_COND_INITIALIZER, [COPY] = PTHREAD_COND_INITIALIZER};
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static pthread_t threads[2];
static bool is_stopping;
static uint64_t submitted;
/* The legacy default stream, which heads the list of all. */
static struct CUstream_st legacy;

/* Since Linux 6.12, a thread that wakes gets a busy CPU at once only if it has asked for
 * shorter turns than the one that is running. Older versions ignore this. */
void ask_for_short_turns(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes, .nice = nice(0), .runtime = 100 * MICROSECOND};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* With SCHED_BATCH, the compute thread does not take the CPU from the thread that wakes it. */
static void set_compute_policy(int policy) { pthread_setschedparam(threads[COMPUTE], policy, &(struct sched_param){0}); }

static void wait_until(pthread_cond_t *condition, uint64_t time) {
    struct timespec until = timespec_of(time);
    pthread_cond_clockwait(condition, &mutex, CLOCK_MONOTONIC, &until);
}

/* The default stream and the blocking streams wait for each other's earlier work. */
static bool are_ordered(CUstream a, CUstream b) { return a == b || (a == &legacy && !b->is_non_blocking) || (b == &legacy && !a->is_non_blocking); }

static bool is_due(CUstream stream, enum engine engine) {
    if (!stream->head || stream->is_head_running || stream->head->engine != engine) return false;
    for (CUstream other = &legacy; other; other = other->next)
        if (other->head && other->head->number < stream->head->number && are_ordered(stream, other)) return false;
    return true;
}

static bool is_any_due(enum engine engine) {
    for (CUstream stream = &legacy; stream; stream = stream->next)
        if (is_due(stream, engine)) return true;
    return false;
}

/* Returns the earliest operation that an engine can start, or null. */
static struct operation *next_for(enum engine engine) {
    struct operation *next = NULL;
    for (CUstream stream = &legacy; stream; stream = stream->next) {
        struct operation *head = stream->head;
        if (!is_due(stream, engine) || (head->is_ready && !head->is_ready(head))) continue;
        if (!next || head->number < next->number) next = head;
    }
    return next;
}

/* It is called with the mutex, and lets go of it meanwhile. */
static void run(struct operation *operation) {
    CUstream stream = operation->stream;
    enum engine engine = operation->engine;
    stream->is_head_running = true;
    pthread_mutex_unlock(&mutex);
    if (engine == COMPUTE) engine_acquire();
    operation->run(operation);
    pthread_mutex_lock(&mutex);
    stream->is_head_running = false;
    stream->head = operation->next;
    free(operation);
    enum engine other = engine == COMPUTE ? COPY : COMPUTE;
    if (!is_any_due(other)) return;
    /* A parked kernel must start when it fires, even if the program is polling. */
    if (other == COMPUTE) set_compute_policy(SCHED_OTHER);
    pthread_cond_signal(&has_work[other]);
}

static void *play_compute_engine(void *unused) {
    is_engine_thread = true;
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_mutex_lock(&mutex);
    while (!is_stopping) {
        struct operation *next = next_for(COMPUTE);
        if (!next) {
            /* A caller gets to queue all its launches. Changing threads for each would cost 10 us a launch, but only at times. */
            set_compute_policy(SCHED_BATCH);
            pthread_cond_wait(&has_work[COMPUTE], &mutex);
            set_compute_policy(SCHED_OTHER);
            continue;
        }
        CUstream stream = next->stream;
        run(next);
        /* Before anyone hears that the work is done, as the process may then be frozen. */
        if (!is_any_due(COMPUTE)) engine_release();
        if (!stream->head) pthread_cond_broadcast(&progress);
    }
    pthread_mutex_unlock(&mutex);
    preemption_stop();
    return unused;
}

/* Runs one operation, or waits for one until the slice ends. The heartbeat keeps the engine. */
void run_beside_heartbeat(void) {
    pthread_mutex_lock(&mutex);
    if (!next_for(COMPUTE)) {
        pthread_cond_broadcast(&progress);
        wait_until(&has_work[COMPUTE], engine_slice_end());
    }
    struct operation *next = next_for(COMPUTE);
    if (next) run(next);
    pthread_mutex_unlock(&mutex);
    engine_keep();
}

static void *play_copy_engine(void *unused) {
    is_engine_thread = true;
    ask_for_short_turns();
    pthread_mutex_lock(&mutex);
    while (!is_stopping) {
        struct operation *next = next_for(COPY);
        if (next) {
            CUstream stream = next->stream;
            run(next);
            if (!stream->head) pthread_cond_broadcast(&progress);
        } else if (is_any_due(COPY)) {
            wait_until(&has_work[COPY], now() + POLL_EVERY);
        } else {
            pthread_cond_wait(&has_work[COPY], &mutex);
        }
    }
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void stop_threads(int count) {
    pthread_mutex_lock(&mutex);
    is_stopping = true;
    pthread_cond_signal(&has_work[COMPUTE]);
    pthread_cond_signal(&has_work[COPY]);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    is_stopping = false;
}

CUresult queues_start(void) {
    void *(*const engines[])(void *) = {[COMPUTE] = play_compute_engine, [COPY] = play_copy_engine};
    /* The threads must take none of the program's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int started = 0;
    pthread_mutex_lock(&mutex); /* so that they find their own handles stored */
    while (started < 2 && pthread_create(&threads[started], NULL, engines[started], NULL) == 0) started++;
    pthread_mutex_unlock(&mutex);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started == 2) return CUDA_SUCCESS;
    stop_threads(started);
    return CUDA_ERROR_OPERATING_SYSTEM;
}

void queues_stop(void) {
    await_all_streams();
    stop_threads(2);
    while (legacy.next) {
        CUstream stream = legacy.next;
        legacy.next = stream->next;
        free(stream);
    }
}

/* Returns null for a handle that is no stream's. The handles 0, 1 and 2 name default streams. */
static CUstream find_stream(CUstream handle) {
    if ((uintptr_t)handle <= 2) return &legacy;
    pthread_mutex_lock(&mutex);
    CUstream stream = legacy.next;
    while (stream && stream != handle) stream = stream->next;
    pthread_mutex_unlock(&mutex);
    return stream;
}

CUresult submit(CUstream handle, const struct operation *operation, size_t size) {
    CUstream stream = find_stream(handle);
    REQUIRE(stream, CUDA_ERROR_INVALID_HANDLE);
    struct operation *queued = malloc(size);
    REQUIRE(queued, CUDA_ERROR_OUT_OF_MEMORY);
    memcpy(queued, operation, size);
    queued->stream = stream;
    pthread_mutex_lock(&mutex);
    queued->number = ++submitted;
    bool is_first = !stream->head;
    if (is_first) stream->head = queued;
    else stream->tail->next = queued;
    stream->tail = queued;
    pthread_mutex_unlock(&mutex);
    if (is_first) pthread_cond_signal(&has_work[operation->engine]);
    return CUDA_SUCCESS;
}

/* Null stands for all streams. */
static bool is_busy(CUstream stream) {
    if (stream && stream != &legacy) return stream->head;
    for (CUstream other = &legacy; other; other = other->next)
        if (other->head && (!stream || are_ordered(stream, other))) return true;
    return false;
}

static void await_idle(CUstream stream) {
    pthread_mutex_lock(&mutex);
    while (is_busy(stream)) pthread_cond_wait(&progress, &mutex);
    pthread_mutex_unlock(&mutex);
}

void await_all_streams(void) { await_idle(NULL); }

CUresult await_stream(CUstream handle) {
    CUstream stream = find_stream(handle);
    REQUIRE(stream, CUDA_ERROR_INVALID_HANDLE);
    await_idle(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER_CONTEXT();
    return await_stream(stream);
}

/* It sleeps a little if the stream is busy, so that a caller who polls lets the work go on. */
CUresult cuStreamQuery(CUstream handle) {
    ENTER_CONTEXT();
    CUstream stream = find_stream(handle);
    REQUIRE(stream, CUDA_ERROR_INVALID_HANDLE);
    pthread_mutex_lock(&mutex);
    if (is_busy(stream)) wait_until(&progress, now() + POLL_EVERY);
    bool busy = is_busy(stream);
    pthread_mutex_unlock(&mutex);
    return busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    CUstream stream = calloc(1, sizeof *stream);
    REQUIRE(stream, CUDA_ERROR_OUT_OF_MEMORY);
    stream->is_non_blocking = flags == CU_STREAM_NON_BLOCKING;
    pthread_mutex_lock(&mutex);
    stream->next = legacy.next;
    legacy.next = stream;
    pthread_mutex_unlock(&mutex);
    *handle = stream;
    return CUDA_SUCCESS;
}

/* A stream's work goes on after it is destroyed, so it is kept until the context ends. */
CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER_CONTEXT();
    CUstream stream = find_stream(handle);
    return stream && stream != &legacy ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
