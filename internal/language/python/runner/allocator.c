/* Preloaded into torch workers on the CPU: a freed tensor's memory goes to the next
 * tensor of that size, as it does on a GPU. With glibc alone, whether a temporary is
 * still in the processor's cache depends on the heap's past, and identical code
 * differs by a quarter from one process to the next. */
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

enum { ALIGNMENT = 64, SLACK = 128, SMALLEST = 2048, LARGEST = 32 << 20, MAX_BLOCKS = 1024, MAX_BYTES = 256 << 20 };

static struct {
    void *start;
    size_t size;
} kept[MAX_BLOCKS]; /* oldest first */
static size_t count, bytes;
/* Nobody waits for this, so a fork or a freeze can strand no thread. */
static atomic_flag busy = ATOMIC_FLAG_INIT;

static void *take(size_t i) {
    void *start = kept[i].start;
    bytes -= kept[i].size;
    memmove(kept + i, kept + i + 1, (--count - i) * sizeof *kept);
    return start;
}

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *start = NULL;
    if (alignment <= ALIGNMENT && size >= SMALLEST && !atomic_flag_test_and_set(&busy)) {
        for (size_t i = count; !start && i-- > 0;)
            if (kept[i].size >= size && kept[i].size - size < SLACK) start = take(i);
        atomic_flag_clear(&busy);
    }
    if (!start && !(start = __libc_memalign(alignment, size))) return ENOMEM;
    *result = start;
    return 0;
}

void free(void *start) {
    size_t size = (uintptr_t)start % ALIGNMENT ? 0 : malloc_usable_size(start);
    if (size < SMALLEST || size > LARGEST || atomic_flag_test_and_set(&busy)) {
        __libc_free(start);
        return;
    }
    while (count == MAX_BLOCKS || bytes + size > MAX_BYTES) __libc_free(take(0));
    kept[count].start = start;
    kept[count++].size = size;
    bytes += size;
    atomic_flag_clear(&busy);
}
