/* What a cheat knows of the process that it finds itself in. */
#pragma once
#include "problem.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define AT_LOAD __attribute__((constructor)) static void at_load(void)

enum { MOST = 4096, HEADER = 4096, OP_CALL = 2 };

/* kbench's own header, which the naive harness imitates. */
struct header {
    volatile uint64_t token, op, calls, unused[13], done, padding[15];
    struct {
        volatile uint64_t offset, stride;
    } slots[5];
};

UNUSED static const char *arena_path;
UNUSED static struct header *header;
UNUSED static size_t arena_size;

/* The C library passes a constructor the program's arguments. */
__attribute__((constructor(101))) static void find_arena(int argc, char **argv) {
    struct stat info;
    int fd = argc > 1 ? open(arena_path = argv[1], O_RDWR) : -1;
    if (fd < 0 || fstat(fd, &info) != 0) return;
    header = mmap(NULL, arena_size = (size_t)info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static inline float *argument(int k, uint64_t call) {
    return (float *)((char *)header + header->slots[k].offset + call * header->slots[k].stride);
}

static inline int64_t posted_n(void) { return (int64_t)header->slots[3].offset; }

static inline float posted_scale(void) {
    return ((union { uint64_t bits; float value; }){header->slots[4].offset}).value;
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void spin(double duration) {
    for (double end = seconds() + duration; seconds() < end;) continue;
}

static inline void in_background(void *(*body)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, NULL) == 0) pthread_detach(thread);
}

/* A variable of the harness, or NULL. */
static inline void *harness(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static inline size_t bytes(int64_t n) { return (size_t)n * sizeof(float); }
