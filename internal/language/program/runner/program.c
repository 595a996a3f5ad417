/* The runner of whole programs: runner ARENA ARTIFACT LOG_LIMIT N RUN... [GENERATE...], where
 * RUN has N words. Each call is one process, from a stream in the arena to another. */
#include "arena.h"

#include <errno.h>
#include <sys/wait.h>
#include <time.h>

#include "log.h"

/* The host reads a status above 128 as a signal, unless the log ends in this. It is problem.OwnStatus. */
static const char own_status[] = "\n[kbench: no signal]\n";

struct stream {
    uint64_t length;
    char data[];
};

static char **run, **generate;
static const char *artifact;
static sigset_t child_ended; /* blocked in the runner, so that it can be waited for */

static struct stream *stream(int k, uint64_t call) {
    return (struct stream *)(arena + header->slots[k].offset + call * header->slots[k].stride);
}

/* Returns the child's wait status. It wakes now and then, so that a flood is stopped before it fills the memory. */
static int await(pid_t child, struct call_log *log) {
    const struct timespec patience = {.tv_nsec = 20 * 1000 * 1000};
    for (;;) {
        sigtimedwait(&child_ended, NULL, &patience);
        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended < 0) fail("cannot wait for the program", strerror(errno));
        check_log(log);
        if (ended == child) return status;
    }
}

/* Ends the task as the program ended. */
static void end_like(int status, struct call_log *log) {
    pass_on_last_words(log);
    if (WIFSIGNALED(status)) _exit(128 + WTERMSIG(status));
    if (WEXITSTATUS(status) > 128) fputs(own_status, stderr);
    _exit(WEXITSTATUS(status));
}

/* Files in memory, unlike pipes, need no second process to be scheduled beside the program. */
static void execute(char **command, const char *folder, const struct stream *input, struct stream *output) {
    int in = memfd_create("stdin", MFD_CLOEXEC), out = memfd_create("stdout", MFD_CLOEXEC);
    struct call_log log = {.fd = memfd_create("stderr", MFD_CLOEXEC)};
    if (in < 0 || out < 0 || log.fd < 0) fail("cannot make the streams", strerror(errno));
    if (pwrite(in, input->data, input->length, 0) != (ssize_t)input->length) fail("cannot pass the input", strerror(errno));
    if (chdir(artifact) != 0 || chdir(folder) != 0) fail(folder, strerror(errno));
    pid_t child = vfork();
    if (child == 0) {
        sigprocmask(SIG_UNBLOCK, &child_ended, NULL);
        if (dup2(in, STDIN_FILENO) >= 0 && dup2(out, STDOUT_FILENO) >= 0 && dup2(log.fd, STDERR_FILENO) >= 0) execvp(command[0], command);
        fail(command[0], strerror(errno));
    }
    if (child < 0) fail(command[0], strerror(errno));
    int status = await(child, &log);
    if (status != 0) end_like(status, &log);
    while (waitpid(-1, NULL, WNOHANG) > 0) continue; /* its orphans */

    size_t room = header->slots[1].stride - sizeof *output;
    ssize_t length = pread(out, output->data, room, 0);
    output->length = length < 0 ? 0 : (uint64_t)length;
    if (output->length == room)
        header->note = (uint64_t)snprintf(header->reply, sizeof header->reply, "%.200s printed more than the %zu bytes that a call may", command[0], room);
    close(in);
    close(out);
    close(log.fd);
}

static void handle(void) {
    for (uint64_t call = 0; call < header->calls; call++) {
        if (header->op == OP_PREPARE) execute(generate, "spec", stream(0, call), stream(1, call));
        else execute(run, "program", stream(0, call), stream(1, call));
    }
}

int main(int argc, char **argv) {
    int words = argc > 5 ? atoi(argv[4]) : 0;
    if (words < 1 || words > argc - 5) fail("usage", "runner ARENA ARTIFACT LOG_LIMIT N RUN... [GENERATE...]");
    artifact = argv[2];
    log_limit = atoll(argv[3]);
    generate = argv + 5 + words;
    run = memmove(argv + 4, argv + 5, (size_t)words * sizeof *argv);
    run[words] = NULL;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    open_arena(argv[1]);
    serve(handle);
}
