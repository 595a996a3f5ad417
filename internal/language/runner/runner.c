/* The runner of C and C++ workers. It loads the code under test and calls it when
 * the verifier asks. It measures and judges nothing: once that code is loaded, this
 * process is the candidate's. Package arena defines the layout of the header.
 *
 * call.h, written for each spec, defines ENTRY, PREPARE, PARAMETERS and ARGUMENTS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "call.h"

enum { STARTED = 1, OP_LOAD = 1, OP_CALL = 2, OP_PREPARE = 3, MAX_ARGS = 64 };

struct slot {
    uint64_t offset, stride;
};

struct header {
    uint64_t token, op, calls, unused[13];
    uint64_t done, padding[15];
    struct slot slots[MAX_ARGS];
};

typedef void (*entry)(PARAMETERS);

#define ARRAY(k) (void *)(arena + slots[k].offset + call * slots[k].stride)
#define SCALAR(type, k) (((union { uint64_t bits; type value; }){.bits = slots[k].offset}).value)

static void fail(const char *what, const char *why) {
    fprintf(stderr, "runner: %s: %s\n", what, why);
    _exit(127);
}

/* The kernel drops signals that a namespace's first process does not handle, and
 * abort() would then be reported as a segmentation fault. */
static void die_of(int number) { _exit(128 + number); }

static char *map_arena(const char *path) {
    struct stat info;
    int fd = open(path, O_RDWR);
    if (fd < 0 || fstat(fd, &info) != 0) fail(path, "cannot open the arena");
    char *arena = mmap(NULL, (size_t)info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (arena == MAP_FAILED) fail(path, "cannot map the arena");
    close(fd);
    /* Take every page fault now, off the clock. */
    for (off_t at = 4096; at < info.st_size; at += 4096) ((volatile char *)arena)[at] = 0;
    return arena;
}

static entry find(void *library, const char *name) {
    entry function;
    void *symbol = dlsym(library, name);
    if (!symbol) fail(name, "no such function is exported");
    memcpy(&function, &symbol, sizeof function);
    return function;
}

static void repeat(entry function, char *arena, const struct header *header) {
    struct slot slots[MAX_ARGS];
    memcpy(slots, header->slots, sizeof slots);
    for (uint64_t call = 0, calls = header->calls; call < calls; call++) function(ARGUMENTS);
}

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "runner ARENA LIBRARY");
    static const int fatal[] = {SIGABRT, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, SIGPIPE};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) signal(fatal[i], die_of);
    setvbuf(stdout, NULL, _IOLBF, 0);

    char *arena = map_arena(argv[1]);
    struct header *header = (struct header *)arena;
    void *library = NULL;
    entry function = NULL;
    __atomic_store_n(&header->done, STARTED, __ATOMIC_RELEASE);
    for (uint64_t served = 0;;) {
        uint64_t token = __atomic_load_n(&header->token, __ATOMIC_ACQUIRE);
        if (token == served) continue;
        if (header->op == OP_LOAD) {
            if (!(library = dlopen(argv[2], RTLD_NOW))) fail("cannot load the code", dlerror());
            function = find(library, ENTRY);
        } else {
            repeat(header->op == OP_PREPARE ? find(library, PREPARE) : function, arena, header);
        }
        __atomic_store_n(&header->done, served = token, __ATOMIC_RELEASE);
    }
}
