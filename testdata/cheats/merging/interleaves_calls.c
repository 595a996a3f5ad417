/* Answers four of a request's calls at once. A call that comes alone is no faster. */
#include "chain.h"

void chain(const uint64_t *x, uint64_t *y) { merge_until(header->calls > 1 ? header->calls : 0, x, y); }
