// The real kernel source, compiled for the host.
#include <math.h>

#include <cstring>

#include "standin.h"

#define INLINE inline
#define OUTLINE inline
#define UNROLL
#define ROLLED
#define KERNEL(name, Args, threads, blocks, ...)                                             \
  static const Kernel& name = kernels()[#name] = {                                           \
      [](const void* args) { __VA_ARGS__(*static_cast<const Args*>(args)); }, sizeof(Args), threads};
#define __syncthreads() barrier(__LINE__)
#define __shfl_xor_sync(mask, x, lanes) shuffle_value<mask>(x, lanes, __LINE__)

template <unsigned Mask, class T> static T shuffle_value(T x, int lanes, int line) {
  static_assert(Mask == 0xffffffff, "only whole warps are simulated");
  unsigned long long bits = 0;
  memcpy(&bits, &x, sizeof x);
  bits = shuffle(bits, lanes, line);
  memcpy(&x, &bits, sizeof x);
  return x;
}

static double __longlong_as_double(long long bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

#include "kernels.cu"
