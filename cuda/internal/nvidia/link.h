// Our calls of NCCL. All need a current context, and return NULL, or what went wrong.
#include <stddef.h>

#include "shim.h"

struct violin_link;

const char *violin_link_open(struct violin_link **link, const char *path);
// A name has 128 bytes.
const char *violin_link_invite(const struct violin_link *link, void *name);
const char *violin_link_join(struct violin_link *link, const void *name, int rank, int size);
// violin_link_start sums on a stream of its own, after the work so far in the given one. violin_link_finish has that one wait.
const char *violin_link_start(const struct violin_link *link, CUdeviceptr at, size_t count, int wide, int turn, CUstream stream);
const char *violin_link_finish(const struct violin_link *link, int turn, CUstream stream);
