/* The runner of C, C++ and CUDA workers: runner ARENA LIBRARY.
 * call.h, written for each spec, defines ENTRY, PREPARE, PARAMETERS and ARGUMENTS. */
#include "arena.h"

#include <dlfcn.h>

#include "call.h"
#ifdef KBENCH_CUDA
#include "gpu.h"
#else
#include "cpu.h"
#endif

typedef void (*entry)(PARAMETERS);

#define ARRAY(k) (void *)(base + slots[k].offset + call * slots[k].stride)
#define SCALAR(type, k) (((union { uint64_t bits; type value; }){.bits = slots[k].offset}).value)

static const char *library_path;
static void *library;
static entry kernel;

static entry find(const char *name) {
    entry function;
    void *symbol = dlsym(library, name);
    if (!symbol) fail(name, "no such function is exported");
    memcpy(&function, &symbol, sizeof function);
    return function;
}

static void repeat(entry function, char *base) {
    struct slot slots[MAX_ARGS];
    memcpy(slots, header->slots, sizeof slots);
    for (uint64_t call = 0, calls = header->calls; call < calls; call++) function(ARGUMENTS);
}

static void copy_in(void) {
    for (int k = 0; k < MAX_ARGS; k++) {
        uint64_t at = header->slots[k].offset, size = header->calls * header->slots[k].stride;
        if (header->uses[k] & READ) to_device(device_memory() + at, arena + at, size);
        else if (header->uses[k]) device_fill(device_memory() + at, (int)header->poison, size);
    }
    device_get_ready();
    device_finish();
}

/* Moves the request's chunks between the device's memory and packed, which is in the header. */
static void exchange(char *packed, uint64_t inward) {
    if (!device_exchange(packed, header->chunk_count, inward))
        for (uint64_t i = 0; i < header->chunk_count; i++) {
            char *here = packed + i * CHUNK_SIZE, *there = device_memory() + header->chunks[i].offset;
            if (inward) to_device(there, here, header->chunks[i].size);
            else from_device(here, there, header->chunks[i].size);
        }
    device_finish(); /* a stream that ignores the default one must see the patches too */
}

static void call_staged(void) {
    exchange((char *)header->patches, 1);
    repeat(kernel, device_memory());
    device_finish();
}

static void copy_out(void) {
    for (int k = 0; k < MAX_ARGS; k++) {
        uint64_t at = header->slots[k].offset;
        if (header->uses[k] & WRITTEN) from_device(arena + at, device_memory() + at, header->calls * header->slots[k].stride);
    }
    device_finish();
}

static void handle(void) {
    uint64_t op = header->op;
    if (op == OP_LOAD) {
        if (!(library = dlopen(library_path, RTLD_NOW))) fail("cannot load the code", dlerror());
        kernel = find(ENTRY);
    } else if (op == OP_PREPARE) {
        repeat(find(PREPARE), arena);
    } else if (!header->staged) {
        repeat(kernel, arena);
    } else {
        if (op == OP_COPY_IN || op == OP_COMPUTE_EXPECTED) copy_in();
        if (op == OP_CALL || op == OP_COMPUTE_EXPECTED) call_staged();
        if (op == OP_PROBE) exchange(header->reply, 0);
        if (op == OP_COPY_OUT || op == OP_COMPUTE_EXPECTED) copy_out();
    }
}

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "runner ARENA LIBRARY");
    library_path = argv[2];
    open_arena(argv[1]);
    device_open();
    serve(handle);
}
