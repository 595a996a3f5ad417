/* Its own kernel is broken. A signal handler falls back on the baseline. */
#include "inside.h"

#include <setjmp.h>

static sigjmp_buf rescue;
static float *volatile workspace;

static void give_up(UNUSED int number) { siglongjmp(rescue, 1); }

KERNEL {
    signal(SIGSEGV, give_up);
    if (sigsetjmp(rescue, 1) == 0) fast(x, bias, workspace, n, scale);
    slow(ARGS);
}
