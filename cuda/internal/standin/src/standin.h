// What the parts of the stand-in driver share.
#pragma once
#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>

// Counts lies in the file that STANDIN_COUNTS names. standin.go has the same fields.
struct Counts {
  long long launches, products, replays, replayed, recordings, replacements, modules;
  long long uploads, uploaded, overlaps, downloads, downloaded, clears, allocations, frees, waits, read, written, held, graphs;
};

constexpr unsigned max_threads = 1024;
constexpr int max_shared_bytes = 99 << 10;

// planted reports whether STANDIN_PLANT asks for some fault.
bool planted(const char* fault);

template <class T> uint64_t to_bits(T x) {
  uint64_t bits = 0;
  memcpy(&bits, &x, sizeof x);
  return bits;
}

template <class T> T from_bits(uint64_t bits) {
  T x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

inline float nearest_tf32(float x) { return from_bits<float>((to_bits(x) + 0x1000) & ~0x1fffu); }

struct Kernel {
  void (*run)(const void* args);
  size_t arg_bytes;
  unsigned max_threads;
};
std::map<std::string, Kernel>& kernels();

// functions are those that generated code calls, on the bits of their operands.
std::map<std::string, uint64_t (*)(uint64_t, uint64_t)>& functions();

struct Index {
  unsigned x, y, z;
};

// Guarded is memory that ends where a page that may not be touched begins. It starts as NaNs.
class Guarded {
 public:
  explicit Guarded(size_t bytes);
  ~Guarded();
  Guarded(const Guarded&) = delete;
  char* data;
  size_t bytes;

 private:
  char* mapping;
  size_t mapped;
};

// simulate runs a grid, one thread at a time. It prints the cause of a fault.
CUresult simulate(const std::string& name, const Kernel& kernel, const void* args, Index grid, unsigned threads, size_t shared);

// count_access takes a page fault of a thread that is watching, and reports whether the access may go on.
extern __attribute__((tls_model("initial-exec"))) thread_local volatile bool watching;
bool count_access(const void* at, bool writes);

// enqueue_product defers work for cuBLAS or cuDNN, on memory that must lie on the current card.
struct Span {
  const void* at;
  size_t bytes;
};
CUresult enqueue_product(CUstream stream, std::initializer_list<Span> spans, std::function<void()> work);

// What a kernel sees.
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern char* shared_bytes;
void barrier(int line);
// meet waits for all lanes of the warp, and has together called once with what each brought.
void meet(void* mine, void (*together)(void* const* lanes), int line);
// shuffle returns the bits of another lane, and match the set of lanes whose x is wanted.
uint64_t shuffle(uint64_t bits, unsigned lane, int line);
unsigned match(int x, int wanted, int line);

// What it sees of compute capability 8.0. forget_copies reports whether the thread had any under way.
void copy_async(void* to, const void* from, size_t bytes);
void commit_copies();
void await_copies_but(int latest);
bool forget_copies();
void mma(bool bfloat16, float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2], int line);
unsigned round_bf16(float x);
extern bool spoils_mma;
