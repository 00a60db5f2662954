//go:build mpi

#include "mpi_calls.h"

#include <mpi.h>
#include <sched.h>

// Sums, merges and notices each have a communicator, so that ranks that are out of step cannot take one for another.
static MPI_Comm sums, merges, notices;
static int own_rank, ranks, started_here;

int violin_mpi_open(int *rank, int *size) {
  int started, level, code = MPI_Initialized(&started);
  if (!code) code = started ? MPI_Query_thread(&level) : MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
  if (code || level < MPI_THREAD_SERIALIZED) return 1;
  MPI_Comm *all[] = {&sums, &merges, &notices};
  for (int i = 0; i < 3; i++) {
    if (MPI_Comm_dup(MPI_COMM_WORLD, all[i]) || MPI_Comm_set_errhandler(*all[i], MPI_ERRORS_RETURN)) return 1;
  }
  code = MPI_Comm_rank(sums, &own_rank) || MPI_Comm_size(sums, &ranks);
  *rank = own_rank, *size = ranks, started_here = !started;
  return code;
}

const char *violin_mpi_explain(int code) {
  static char text[MPI_MAX_ERROR_STRING + 1];
  int length;
  return MPI_Error_string(code, text, &length) ? "no reason is known" : text;
}

struct violin_mpi_reply violin_mpi_start(uintptr_t data, int bytes, int how) {
  const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_BYTE};
  const int sizes[] = {4, 8, 1}, merging = sizes[how] == 1;
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = MPI_Iallreduce(MPI_IN_PLACE, (void *)data, bytes / sizes[how], types[how], merging ? MPI_BOR : MPI_SUM, merging ? merges : sums, &request);
  return (struct violin_mpi_reply){.code = code, .value = (uintptr_t)request};
}

// It yields, since there may be more ranks than cores.
struct violin_mpi_reply violin_mpi_await(uintptr_t handle, double seconds) {
  enum { polls = 16 };
  MPI_Request request = (MPI_Request)handle;
  int done = 0, code = 0;
  for (const double end = MPI_Wtime() + seconds;; sched_yield()) {
    for (int i = 0; i < polls && !done && !code; i++) code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done || code || MPI_Wtime() > end) return (struct violin_mpi_reply){.code = code, .value = done && !code};
  }
}

int violin_mpi_announce(const void *notice, int bytes) {
  int code = 0;
  for (int to = 0; to < ranks && !code; to++) {
    MPI_Request request;
    if (to != own_rank && !(code = MPI_Isend(notice, bytes, MPI_BYTE, to, 0, notices, &request))) code = MPI_Request_free(&request);
  }
  return code;
}

struct violin_mpi_reply violin_mpi_probe(void) {
  MPI_Status status;
  int found = 0, bytes = 0, code = MPI_Iprobe(MPI_ANY_SOURCE, 0, notices, &found, &status);
  if (!code && found) code = MPI_Get_count(&status, MPI_BYTE, &bytes);
  return (struct violin_mpi_reply){.code = code, .rank = found ? status.MPI_SOURCE : 0, .value = bytes};
}

int violin_mpi_receive(void *notice, int bytes, int from) { return MPI_Recv(notice, bytes, MPI_BYTE, from, 0, notices, MPI_STATUS_IGNORE); }

// A launcher ends the job when one rank fails, so none leaves before the first has printed the cause.
void violin_mpi_close(bool finished) {
  MPI_Barrier(notices);
  if (!finished || !started_here) return;
  MPI_Finalize();
#ifdef MPICH_VERSION
  // MPICH takes leave of its launcher in an exit handler, and Go's exit runs none. The launcher would kill the slower ranks.
  extern void __cxa_finalize(void *);
  __cxa_finalize(NULL);
#endif
}
