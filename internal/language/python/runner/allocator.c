/* Preloaded into torch workers on the CPU, where tensors come from posix_memalign. It has two jobs.
 *
 * A call's outputs are allocated in the arena's heap, where the verifier reads them without a copy.
 *
 * Any other tensor's memory goes, once freed, to the next tensor of that size, as it does on a GPU.
 * With glibc alone, whether a temporary is still in the processor's cache depends on the heap's
 * past, and identical code differs by a quarter from one process to the next. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *__libc_memalign(size_t alignment, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

enum { ALIGNMENT = 64 };

struct block {
    char *start;
    size_t size;
};

static void remove_block(struct block *blocks, size_t *count, size_t i) {
    *count -= 1;
    memmove(blocks + i, blocks + i + 1, (*count - i) * sizeof *blocks);
}

/* ---- Freed memory, kept for the next tensor of its size ---- */

enum { SLACK = 128, SMALLEST_KEPT = 2048, LARGEST_KEPT = 32 << 20, MAX_KEPT = 1024, MAX_KEPT_BYTES = 256 << 20 };

static struct block kept[MAX_KEPT]; /* oldest first */
static size_t kept_count, kept_bytes;
/* Nobody waits for this, so a fork can strand no thread. */
static atomic_flag kept_busy = ATOMIC_FLAG_INIT;
static size_t (*libc_usable_size)(void *); /* NULL until this library's constructor has run */

static void *take_kept(size_t i) {
    void *start = kept[i].start;
    kept_bytes -= kept[i].size;
    remove_block(kept, &kept_count, i);
    return start;
}

static void *reuse(size_t size) {
    if (size < SMALLEST_KEPT || atomic_flag_test_and_set(&kept_busy)) return NULL;
    void *start = NULL;
    for (size_t i = kept_count; !start && i-- > 0;)
        if (kept[i].size >= size && kept[i].size - size < SLACK) start = take_kept(i);
    atomic_flag_clear(&kept_busy);
    return start;
}

static bool keep(void *start) {
    if ((uintptr_t)start % ALIGNMENT || !libc_usable_size) return false;
    size_t size = libc_usable_size(start);
    if (size < SMALLEST_KEPT || size > LARGEST_KEPT || atomic_flag_test_and_set(&kept_busy)) return false;
    while (kept_count == MAX_KEPT || kept_bytes + size > MAX_KEPT_BYTES) __libc_free(take_kept(0));
    kept[kept_count++] = (struct block){start, size};
    kept_bytes += size;
    atomic_flag_clear(&kept_busy);
    return true;
}

/* ---- The arena's heap ---- */

enum { MAX_LIVE = 1 << 16 };

static char *heap;
static size_t heap_size;
/* The blocks in use, by address. They are listed here so that a kernel that overruns its output cannot corrupt the list. */
static struct block live[MAX_LIVE];
static size_t live_count;
static size_t packed; /* so many of the first blocks have no gap before them */
static pthread_mutex_t heap_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_heap(void) { pthread_mutex_lock(&heap_lock); }
static void unlock_heap(void) { pthread_mutex_unlock(&heap_lock); }
static bool in_heap(const void *start) { return (uintptr_t)start - (uintptr_t)heap < heap_size; }

static char *gap_start(size_t i) { return i ? live[i - 1].start + live[i - 1].size : heap; }
static size_t gap_size(size_t i) { return (size_t)((i < live_count ? live[i].start : heap + heap_size) - gap_start(i)); }

/* The first gap that fits, or NULL. */
static void *allocate_in_heap(size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *start = NULL;
    lock_heap();
    while (packed < live_count && gap_size(packed) == 0) packed++;
    size_t i = packed;
    while (i <= live_count && gap_size(i) < size) i++;
    if (i <= live_count && live_count < MAX_LIVE) {
        start = gap_start(i);
        memmove(live + i + 1, live + i, (live_count - i) * sizeof *live);
        live[i] = (struct block){start, size};
        live_count++;
    }
    unlock_heap();
    return start;
}

/* The caller holds the lock. A pointer that is no block's start ends the process, as it does in glibc. */
static size_t find_live(const char *start) {
    size_t low = 0, high = live_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (live[middle].start < start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == live_count || live[low].start != start) abort();
    return low;
}

static void free_in_heap(void *start) {
    lock_heap();
    size_t i = find_live(start);
    remove_block(live, &live_count, i);
    if (i < packed) packed = i;
    unlock_heap();
}

static size_t size_in_heap(void *start) {
    lock_heap();
    size_t size = live[find_live(start)].size;
    unlock_heap();
    return size;
}

/* ---- Which allocations go to the heap ---- */

/* The runner writes these words: see heaps.py. It numbers each call's allocations from 0, and
 * those from `earliest` on go to the heap if their sizes lie between the two bounds. */
struct {
    uint64_t number; /* of the next allocation */
    uint64_t earliest, smallest, largest;
} kbench_rule;

enum { REMEMBERED = 4096 };

static void *recent[REMEMBERED]; /* by their numbers */
static pthread_t caller;         /* the thread that makes the calls */
static bool has_heap;

/* The calling thread is the one whose allocations count. start must be aligned. */
void kbench_use_heap(void *start, size_t size) {
    heap = start;
    heap_size = size;
    caller = pthread_self();
    has_heap = true;
}

/* Returns the number of an allocation of this call, or -1. One too early to be remembered counts as the first. */
int64_t kbench_number_of(const void *start) {
    uint64_t oldest = kbench_rule.number > REMEMBERED ? kbench_rule.number - REMEMBERED : 0;
    for (uint64_t number = kbench_rule.number; number-- > oldest;)
        if (recent[number % REMEMBERED] == start) return (int64_t)number;
    return oldest ? 0 : -1;
}

static bool may_be_output(size_t size) {
    return kbench_rule.number >= kbench_rule.earliest && size > 0 && size >= kbench_rule.smallest && size <= kbench_rule.largest;
}

/* A child shares the heap's memory with its parent, so it must not allocate there. */
static void leave_heap_to_parent(void) {
    has_heap = false;
    unlock_heap();
}

__attribute__((constructor)) static void start_up(void) {
    libc_usable_size = (size_t(*)(void *))dlsym(RTLD_NEXT, "malloc_usable_size");
    pthread_atfork(lock_heap, unlock_heap, leave_heap_to_parent);
}

/* ---- What replaces glibc's functions ---- */

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    bool counts = has_heap && pthread_equal(pthread_self(), caller);
    void *start = NULL;
    if (alignment <= ALIGNMENT && counts && may_be_output(size)) start = allocate_in_heap(size);
    if (alignment <= ALIGNMENT && !start) start = reuse(size);
    if (!start) start = __libc_memalign(alignment, size);
    if (!start) return ENOMEM;
    if (counts) recent[kbench_rule.number++ % REMEMBERED] = start;
    *result = start;
    return 0;
}

void free(void *start) {
    if (in_heap(start))
        free_in_heap(start);
    else if (!keep(start))
        __libc_free(start);
}

void *realloc(void *start, size_t size) {
    if (!in_heap(start)) return __libc_realloc(start, size);
    void *moved = NULL;
    if (size > 0) {
        moved = malloc(size);
        if (!moved) return NULL;
        size_t old_size = size_in_heap(start);
        memcpy(moved, start, old_size < size ? old_size : size);
    }
    free_in_heap(start);
    return moved;
}

size_t malloc_usable_size(void *start) {
    if (in_heap(start)) return size_in_heap(start);
    if (!libc_usable_size) return ((size_t(*)(void *))dlsym(RTLD_NEXT, "malloc_usable_size"))(start);
    return libc_usable_size(start);
}
