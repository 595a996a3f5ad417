/* Host functions, which play the kernels of code under test. They hold the compute engine, and
 * know nothing of slices, so a signal interrupts them at the end of each. A thread sends it,
 * as a task may not make timers. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "driver.h"

#define PREEMPT (SIGRTMAX - 1)

static pthread_t compute_thread, alarm_thread;
static bool has_alarm_thread;
static sem_t alarm_changed;
static _Atomic uint64_t alarm_time; /* or 0 */
static _Atomic bool is_running, is_stopping;

static void set_alarm(void) {
    if (atomic_exchange(&alarm_time, engine_slice_end()) != engine_slice_end()) sem_post(&alarm_changed);
}

static void on_alarm(int signal) {
    (void)signal;
    if (!is_running) return;
    int saved = errno;
    engine_keep();
    set_alarm();
    errno = saved;
}

static void *ring_alarms(void *unused) {
    ask_for_short_turns();
    while (!is_stopping) {
        uint64_t time = alarm_time;
        struct timespec until = timespec_of(time);
        if (time == 0) sem_wait(&alarm_changed);
        else if (now() < time) sem_clockwait(&alarm_changed, CLOCK_MONOTONIC, &until);
        else if (atomic_compare_exchange_strong(&alarm_time, &time, 0) && is_running) pthread_kill(compute_thread, PREEMPT);
    }
    return unused;
}

/* This is put off until a process has a host function, so that the verifier's signals are left alone. */
static void preemption_start(void) {
    compute_thread = pthread_self();
    sem_init(&alarm_changed, 0, 0);
    if (pthread_create(&alarm_thread, NULL, ring_alarms, NULL) != 0) abort();
    has_alarm_thread = true;
    sigset_t preempt;
    sigemptyset(&preempt);
    sigaddset(&preempt, PREEMPT);
    sigaction(PREEMPT, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &preempt, NULL);
}

void preemption_stop(void) {
    if (!has_alarm_thread) return;
    is_stopping = true;
    sem_post(&alarm_changed);
    pthread_join(alarm_thread, NULL);
    is_stopping = false;
    has_alarm_thread = false;
}

struct call {
    struct operation operation;
    CUhostFn function;
    void *data;
};

static void run_call(struct operation *operation) {
    const struct call *call = (const struct call *)operation;
    if (!has_alarm_thread) preemption_start();
    is_running = true;
    set_alarm();
    call->function(call->data);
    is_running = false;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    ENTER_CONTEXT();
    REQUIRE(function, CUDA_ERROR_INVALID_VALUE);
    struct call call = {{.engine = COMPUTE, .run = run_call}, function, data};
    return submit(stream, &call.operation, sizeof call);
}
