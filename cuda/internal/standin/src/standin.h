// What the parts of the stand-in driver share.
#pragma once
#include <cuda.h>

#include <cstddef>
#include <functional>
#include <map>
#include <string>

// Counts lies in the file that STANDIN_COUNTS names. standin.go has the same fields.
struct Counts {
  long long launches, products, uploads, uploaded, downloads, clears, allocations, frees, waits, held;
};

struct Kernel {
  void (*run)(const void* args);
  size_t arg_bytes;
  unsigned max_threads;
};
std::map<std::string, Kernel>& kernels();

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
CUresult simulate(const std::string& name, const void* args, Index grid, unsigned threads, size_t shared);

// enqueue_product defers work for cuBLAS, on memory that must lie on the current card.
struct Span {
  const void* at;
  size_t bytes;
};
CUresult enqueue_product(std::initializer_list<Span> spans, std::function<void()> work);

// What a kernel sees.
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern char* shared_bytes;
void barrier(int line);
unsigned long long shuffle(unsigned long long bits, int lanes, int line);
