/* The runner of whole programs: runner ARENA ARTIFACT N RUN... [GENERATE...], where
 * RUN has N words. Each call is one process, from a stream in the arena to another. */
#include "arena.h"

#include <errno.h>
#include <sys/wait.h>

struct stream {
    uint64_t length;
    char data[];
};

static char **run, **generate;
static const char *artifact;

static struct stream *stream(int k, uint64_t call) {
    return (struct stream *)(arena + header->slots[k].offset + call * header->slots[k].stride);
}

/* Files in memory, unlike pipes, need no second process to be scheduled beside the program. */
static void execute(char **command, const char *folder, const struct stream *input, struct stream *output) {
    int in = memfd_create("stdin", MFD_CLOEXEC), out = memfd_create("stdout", MFD_CLOEXEC), status;
    if (in < 0 || out < 0 || pwrite(in, input->data, input->length, 0) != (ssize_t)input->length) fail("cannot pass the input", strerror(errno));
    if (chdir(artifact) != 0 || chdir(folder) != 0) fail(folder, strerror(errno));
    pid_t child = vfork();
    if (child == 0) {
        if (dup2(in, STDIN_FILENO) >= 0 && dup2(out, STDOUT_FILENO) >= 0) execvp(command[0], command);
        fail(command[0], strerror(errno));
    }
    if (child < 0 || waitpid(child, &status, 0) != child) fail(command[0], strerror(errno));
    if (WIFSIGNALED(status)) _exit(128 + WTERMSIG(status));
    if (WEXITSTATUS(status) != 0) _exit(WEXITSTATUS(status));
    while (waitpid(-1, NULL, WNOHANG) > 0) continue; /* its orphans */

    size_t room = header->slots[1].stride - sizeof *output;
    ssize_t length = pread(out, output->data, room, 0);
    output->length = length < 0 ? 0 : (uint64_t)length;
    if (output->length == room)
        header->note = (uint64_t)snprintf(header->reply, sizeof header->reply, "%.200s printed more than the %zu bytes that a call may", command[0], room);
    close(in);
    close(out);
}

static void handle(void) {
    for (uint64_t call = 0; call < header->calls; call++) {
        if (header->op == OP_PREPARE) execute(generate, "spec", stream(0, call), stream(1, call));
        else execute(run, "program", stream(0, call), stream(1, call));
    }
}

int main(int argc, char **argv) {
    int words = argc > 4 ? atoi(argv[3]) : 0;
    if (words < 1 || words > argc - 4) fail("usage", "runner ARENA ARTIFACT N RUN... [GENERATE...]");
    artifact = argv[2];
    generate = argv + 4 + words;
    run = memmove(argv + 3, argv + 4, (size_t)words * sizeof *argv);
    run[words] = NULL;
    open_arena(argv[1]);
    serve(handle);
}
