// The real kernel source, compiled for the host.
#include <math.h>

#include <utility>

#include "abi.h"
#include "ptx.h"
#include "standin.h"

#define INLINE inline
#define OUTLINE inline
#define UNROLL
#define ROLLED
#define KERNEL(name, Args, threads, blocks, ...)                                             \
  static const Kernel& name = kernels()[#name] = {                                           \
      [](const void* args) { __VA_ARGS__(*static_cast<const Args*>(args)); }, sizeof(Args), threads};
#define FUNCTION(name, T, formula)                                                 \
  static const auto& name = functions()[#name] = [](uint64_t first, uint64_t second) { \
    [[maybe_unused]] const T x = from_bits<T>(first), y = from_bits<T>(second);    \
    return to_bits<T>(formula);                                                    \
  };

#define __syncthreads() barrier(__LINE__)
#define __syncwarp() shuffle(0, 0, __LINE__)
#define __shfl_sync(mask, x, lane) shuffle_value<mask>(x, lane, __LINE__)
#define __shfl_xor_sync(mask, x, lanes) shuffle_value<mask>(x, threadIdx.x ^ (lanes), __LINE__)
#define __match_any_sync(mask, x) lanes_with<mask>(x, x, __LINE__)
#define __ballot_sync(mask, holds) lanes_with<mask>(bool(holds), true, __LINE__)
#define __trap __builtin_trap
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __float_as_uint(x) unsigned(to_bits<float>(x))
#define __uint_as_float from_bits<float>
#define __longlong_as_double from_bits<double>
#define mma_tf32(c, a0, a1, a2, a3, b0, b1) mma(false, c, {a0, a1, a2, a3}, {b0, b1}, __LINE__)
#define mma_bf16(c, a0, a1, a2, a3, b0, b1) mma(true, c, {a0, a1, a2, a3}, {b0, b1}, __LINE__)

template <unsigned Mask, class T> static T shuffle_value(T x, int lane, int line) {
  static_assert(Mask == 0xffffffff, "only whole warps are simulated");
  return from_bits<T>(shuffle(to_bits(x), lane, line));
}

template <unsigned Mask> static unsigned lanes_with(int x, int wanted, int line) {
  static_assert(Mask == 0xffffffff, "only whole warps are simulated");
  return match(x, wanted, line);
}

// The card puts -0 below +0, which C leaves open.
template <class T> static T ordered_min(T x, T y) { return x == y && signbit(y) ? y : x == y ? x : fmin(x, y); }
#define fmin ordered_min
#define fmax(x, y) -ordered_min(-(x), -(y))

static unsigned __umulhi(unsigned x, unsigned y) { return uint64_t(x) * y >> 32; }
static unsigned long long atomicExch(unsigned long long* at, unsigned long long x) { return std::exchange(*at, x); }
static unsigned block_number() { return blockIdx.x; }
static unsigned thread_number() { return threadIdx.x; }
static void ending(const ProductArgs& args, int top, int left) { interpret(&args, {0, uint32_t(top), uint32_t(left)}); }
static void copy_async_16(float* to, Address from) { copy_async(to, from, 16); }
static void copy_async_4(float* to, Address from) { copy_async(to, from, 4); }
template <int Latest> static void await_copies() { await_copies_but(Latest); }
static unsigned round_bf16_pair(float low, float high) { return round_bf16(low) | round_bf16(high) << 16; }

#include "functions.cu"
#include "kernels.cu"
#include "tensor.cu"
