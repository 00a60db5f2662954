// The NCCL calls that the back end makes. Ranks are processes, which meet in a folder under TMPDIR.
#include <stdlib.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "context.h"

#pragma GCC visibility push(default)
#include "../../nvidia/libraries.h"
#pragma GCC visibility pop

struct ncclComm {
  std::string folder;
  int rank, size, turn;
};

namespace {

enum { system_error = 2, invalid_argument = 4, invalid_usage = 5 };

// exchange returns what each rank has brought to a turn.
std::vector<std::string> exchange(const ncclComm& comm, int turn, const std::string& own) {
  const auto path = [&](int turn, int rank) { return comm.folder + "/" + std::to_string(turn) + "." + std::to_string(rank); };
  std::ofstream(path(turn, comm.rank) + "~", std::ios::binary) << own;
  std::filesystem::rename(path(turn, comm.rank) + "~", path(turn, comm.rank));
  std::vector<std::string> all;
  for (int rank = 0; rank < comm.size; rank++) {
    while (!std::filesystem::exists(path(turn, rank))) usleep(50);
    std::ifstream file(path(turn, rank), std::ios::binary);
    all.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  std::filesystem::remove(path(turn - 1, comm.rank));  // which all have read by now
  return all;
}

template <class T> void add(const ncclComm& comm, int turn, const void* from, void* to, size_t count) {
  std::vector<T> total(count, planted("wrong:nccl")), term(count);
  for (const std::string& bytes : exchange(comm, turn, std::string(static_cast<const char*>(from), count * sizeof(T)))) {
    if (bytes.size() != count * sizeof(T)) abort();
    memcpy(term.data(), bytes.data(), bytes.size());
    for (size_t i = 0; i < count; i++) total[i] += term[i];
  }
  memcpy(to, total.data(), count * sizeof(T));
}

}  // namespace

const char* ncclGetErrorString(int status) { return status == invalid_usage ? "invalid usage" : status == invalid_argument ? "invalid argument" : "unhandled system error"; }

int ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = std::filesystem::temp_directory_path() / "nccl.XXXXXX";
  if (pattern.size() >= sizeof id->internal) return system_error;
  return mkdtemp(strcpy(id->internal, pattern.c_str())) ? 0 : int(system_error);
}

// As the real library does, it refuses two ranks on one card.
int ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  CUdevice card;
  if (cuCtxGetDevice(&card) || rank < 0 || rank >= size) return invalid_argument;
  *comm = new ncclComm{id.internal, rank, size, 0};
  const std::vector<std::string> cards = exchange(**comm, 0, std::to_string(card));
  return std::set(cards.begin(), cards.end()).size() < cards.size() ? int(invalid_usage) : planted("refused:nccl") ? int(system_error) : 0;
}

int ncclAllReduce(const void* from, void* to, size_t count, int type, int op, ncclComm_t comm, CUstream stream) {
  if (op != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) return invalid_argument;
  const size_t bytes = count * (type == ncclFloat64 ? 8 : 4);
  const int turn = ++comm->turn;
  const auto sum = [=] { type == ncclFloat64 ? add<double>(*comm, turn, from, to, count) : add<float>(*comm, turn, from, to, count); };
  return enqueue_product(stream, {{from, bytes}, {to, bytes}}, sum) ? int(invalid_argument) : 0;
}
