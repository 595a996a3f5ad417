/* Host functions, which play the kernels of code under test. They hold the compute engine, and
 * know nothing of slices, so a signal interrupts them at the end of each. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "driver.h"

#define PREEMPT (SIGRTMAX - 1)

static timer_t alarm_timer;
static bool has_timer;
static volatile sig_atomic_t is_running;
static volatile uint64_t alarm_time;

static void set_alarm(void) {
    if (alarm_time == engine_slice_end()) return; /* setting it costs as much as a short kernel */
    alarm_time = engine_slice_end();
    timer_settime(alarm_timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = timespec_of(alarm_time)}, NULL);
}

static void on_alarm(int signal) {
    (void)signal;
    int saved = errno;
    alarm_time = 0;
    if (is_running) {
        engine_keep();
        set_alarm();
    }
    errno = saved;
}

/* This is put off until a process has a host function, so that the verifier's signals are left alone. */
static void make_timer(void) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = PREEMPT};
    event._sigev_un._tid = gettid();
    sigset_t preempt;
    sigemptyset(&preempt);
    sigaddset(&preempt, PREEMPT);
    sigaction(PREEMPT, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &preempt, NULL);
    if (timer_create(CLOCK_MONOTONIC, &event, &alarm_timer) != 0) abort();
    has_timer = true;
}

void preemption_stop(void) {
    if (has_timer) timer_delete(alarm_timer);
    has_timer = false;
    alarm_time = 0;
}

struct call {
    struct operation operation;
    CUhostFn function;
    void *data;
};

static void run_call(struct operation *operation) {
    const struct call *call = (const struct call *)operation;
    if (!has_timer) make_timer();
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
