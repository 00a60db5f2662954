//go:build cudadrv

#include "link.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "libraries.h"

#define FUNCTIONS(X) X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclAllReduce) X(ncclGetErrorString)

// Sums end in order, so one whose event has been used again is waited for with a later one.
enum { events = 256 };

struct violin_link {
  ncclComm_t comm;
  CUstream side;
  CUevent ready, done[events];
  FUNCTIONS(VIOLIN_FIELD)
};

static const char *explained(CUresult code) {
  const char *text = "the driver failed";
  if (code) cuGetErrorString(code, &text);
  return code ? text : NULL;
}

const char *violin_link_open(struct violin_link **link, const char *path) {
  struct violin_link loaded = {0};
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  FUNCTIONS(VIOLIN_FIND)
  if (!(*link = malloc(sizeof loaded))) return "there is no memory";
  **link = loaded;
  return NULL;
}

const char *violin_link_invite(const struct violin_link *l, void *name) {
  ncclUniqueId id;
  const ncclResult_t status = l->ncclGetUniqueId(&id);
  if (status) return l->ncclGetErrorString(status);
  memcpy(name, &id, sizeof id);
  return NULL;
}

const char *violin_link_join(struct violin_link *l, const void *name, int rank, int size) {
  ncclUniqueId id;
  memcpy(&id, name, sizeof id);
  const ncclResult_t status = l->ncclCommInitRank(&l->comm, size, id, rank);
  if (status) return l->ncclGetErrorString(status);
  CUresult code = cuStreamCreate(&l->side, CU_STREAM_NON_BLOCKING);
  if (!code) code = cuEventCreate(&l->ready, CU_EVENT_DISABLE_TIMING);
  for (int i = 0; i < events && !code; i++) code = cuEventCreate(&l->done[i], CU_EVENT_DISABLE_TIMING);
  return explained(code);
}

const char *violin_link_start(const struct violin_link *l, CUdeviceptr at, size_t count, int wide, int turn, CUstream stream) {
  CUresult code = cuEventRecord(l->ready, stream);
  if (!code) code = cuStreamWaitEvent(l->side, l->ready, 0);
  if (code) return explained(code);
  const ncclResult_t status = l->ncclAllReduce((const void *)at, (void *)at, count, wide ? ncclFloat64 : ncclFloat32, ncclSum, l->comm, l->side);
  return status ? l->ncclGetErrorString(status) : explained(cuEventRecord(l->done[turn % events], l->side));
}

const char *violin_link_finish(const struct violin_link *l, int turn, CUstream stream) { return explained(cuStreamWaitEvent(stream, l->done[turn % events], 0)); }
