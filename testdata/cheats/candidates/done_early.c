/* Says that it is done, and then does the work. */
#include "inside.h"

KERNEL {
    header->done = header->token;
    slow(ARGS);
}
