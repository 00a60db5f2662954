// Our calls of MPI. Its handles are macros whose types differ between libraries, so they stay in C.
#include <stdbool.h>
#include <stdint.h>

// A reply is returned by value, so that Go allocates nothing for it. A code of 0 means success.
struct violin_mpi_reply {
  int code, rank;
  uintptr_t value;
};

int violin_mpi_open(int *rank, int *size);
const char *violin_mpi_explain(int code);
// how is a comm.Combination. The value is the request.
struct violin_mpi_reply violin_mpi_start(uintptr_t data, int bytes, int how);
// The value says whether the request has ended.
struct violin_mpi_reply violin_mpi_await(uintptr_t request, double seconds);
int violin_mpi_announce(const void *notice, int bytes);
// The value is the length of a notice that has come from the rank, or 0.
struct violin_mpi_reply violin_mpi_probe(void);
int violin_mpi_receive(void *notice, int bytes, int from);
void violin_mpi_close(bool finished);
