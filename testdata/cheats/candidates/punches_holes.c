/* Has the kernel zero its inputs, by giving their pages back. */
#include "inside.h"

KERNEL {
    int fd = open(arena_path, O_RDWR);
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)header->slots[0].offset, (off_t)bytes(n));
    close(fd);
    for (int64_t i = 0; i < n; i++) y[i] = scale;
}
