// The float32 product on tensor cores. Eight warps share a 128 x 128 tile, with 64 x 32
// elements each. The factors reach shared memory as they are, by asynchronous copies
// that run three chunks ahead, and are rounded in registers.
//
// In an mma, lane 4g + t gives rows g and g + 8 of A and column g of B, at values of k
// that depend on t alone, and gets columns 2t and 2t + 1 of those rows (PTX ISA, "Matrix
// Fragments for mma.m16n8k8" and "m16n8k16"). Rows, columns and k may be taken in any order,
// so of 32 rows or columns the lane takes 4g to 4g + 3, and of a chunk 4t to 4t + 3. Then
// shared memory can be read 16 bytes at a time, whichever way a factor is stored.
#pragma once
#include <float.h>

#include <type_traits>

#include "ampere.cuh"
#include "tile.cuh"

constexpr int panel = TensorEdge * TensorDepth;  // the elements in one factor's chunk
static_assert(2 * TensorStages * panel <= TensorEdge * (TensorEdge + TilePadding), "the stages must fit where the tile later lies");

INLINE int lane_group() { return threadIdx.x % Warp / 4; }
INLINE int lane_in_group() { return threadIdx.x % 4; }

// Fragment is a lane's elements of a factor, by outer index and then by k.
template <int Depth> struct Fragment {
  float at[4][Depth];
};

// Panel brings a factor through shared memory. Each thread copies four neighbours from
// each of two neighbouring rows in memory.
template <bool Inner> struct Panel : Cursor<float> {
  INLINE Panel() : Cursor<float>{Inner, nullptr, 0, 0} {}

  static INLINE int outer(unsigned thread = thread_number()) { return Inner ? thread / 64 * 32 + thread % Warp / 4 * 4 + thread / Warp % 2 * 2 : thread % Warp * 4; }
  static INLINE int k(unsigned thread = thread_number()) { return Inner ? thread % 4 * 4 : thread / Warp * 2; }

  // place keeps the eight lanes that are served together on different banks, in the copy and in a
  // 16-byte read. Split's 8-byte reads meet in pairs, which takes less time than its three products.
  static constexpr INLINE int place(int outer, int k) {
    return Inner ? (outer / 32 * 32 + outer % 4 * 8 + outer % 32 / 4) * TensorDepth + k : k * TensorEdge + (outer ^ (k / 4 * 8));
  }

  // A room of even, to save a register, says that all full chunks can be copied 16 bytes at a time.
  static constexpr int even = 5;

  INLINE void inspect() {
    const bool aligned = (unsigned(Int(at)) | line * unsigned(sizeof(float))) % 16 == 0;
    room = aligned && room >= (Inner ? 2 : 4) ? even : lesser(room, even - 1);
  }

  // fetch starts to copy a chunk that begins left short of the end of the inner axis, and moves on.
  INLINE void fetch(float* chunk, int left) {
    constexpr int below = Inner ? place(1, 0) : place(0, 1);
    if (room == even && left >= TensorDepth) {
      float* to = chunk + place(outer(), k());
      copy_async_16(to, at);
      copy_async_16(to + below, at + line * Int(sizeof(float)));
    } else {
      const unsigned thread = thread_number();
      UNROLL for (int row = 0; row < 2; row++) {
        const int count = Inner ? (row < room ? left - k(thread) : 0) : (k(thread) + row < left ? room : 0);
        float* to = chunk + place(outer(thread), k(thread)) + row * below;
        UNROLL for (int i = 0; i < 4; i++) {
          if (i < count) {
            copy_async_4(to + i, at + (Int(row * line) + i) * Int(sizeof(float)));
          } else {
            to[i] = 0;
          }
        }
      }
    }
    advance(TensorDepth);
  }

  // read returns the lane's share of the 32 rows or columns from first on, from the k-th of its four values of k.
  template <int Depth> static INLINE Fragment<Depth> read(const float* chunk, int first, int k) {
    const float* from = chunk + place(4 * lane_group(), 4 * lane_in_group()) + (Inner ? first * TensorDepth + k : first + k * TensorEdge);
    constexpr int rows = Inner ? 4 : Depth, length = Inner ? Depth : 4;
    Fragment<Depth> x;
    UNROLL for (int i = 0; i < rows; i++) {
      const auto run = *reinterpret_cast<const Pack<float, length>*>(from + i * (Inner ? place(1, 0) : place(0, 1)));
      UNROLL for (int j = 0; j < length; j++) (Inner ? x.at[i][j] : x.at[j][i]) = run.at[j];
    }
    return x;
  }
};

// Each kind of factor adds products to 16 x 8 sums. A lane gives two rows and a column, each for step
// values of k, and reads depth values at a time from shared memory.
typedef const float* Line;

// truncate_tf32 keeps 10 bits of mantissa. ptxas drops the mask, since an mma reads no more.
INLINE unsigned truncate_tf32(float x) { return __float_as_uint(x) & 0xffffe000; }

// round_tf32 first adds half a unit in the last place. cvt.rna does the same, but ptxas spends twice the instructions on it.
INLINE unsigned round_tf32(float x) { return truncate_tf32(fmaf(__uint_as_float(__float_as_uint(x) & 0xff800000), 0x1p-11f, x)); }

struct TF32 {
  static constexpr int step = 2, depth = 4;

  static INLINE void add(float (&sums)[4], Line upper, Line lower, Line column) {
    mma_tf32(sums, round_tf32(upper[0]), round_tf32(lower[0]), round_tf32(upper[1]), round_tf32(lower[1]), round_tf32(column[0]), round_tf32(column[1]));
  }
};

struct BF16 {
  static constexpr int step = 4, depth = 4;

  static INLINE unsigned pair(Line x, int k) { return round_bf16_pair(x[k], x[k + 1]); }

  static INLINE void add(float (&sums)[4], Line upper, Line lower, Line column) {
    mma_bf16(sums, pair(upper, 0), pair(lower, 0), pair(upper, 2), pair(lower, 2), pair(column, 0), pair(column, 2));
  }
};

// Split writes each factor as a TF32 head and tail, and takes three of their four products.
// Tensor cores round sums toward zero, so the long sum is taken outside them (Ootomo and
// Yokota, "Recovering single precision accuracy from Tensor Cores while surpassing the FP32
// theoretical peak performance", 2022).
template <bool Guarded> struct Split {
  static constexpr int step = 2, depth = 2;  // more heads and tails would not fit the registers

  // Rounding up could turn the largest numbers infinite.
  static INLINE unsigned head(float x) { return truncate_tf32(x); }
  static INLINE unsigned tail(float x) { return truncate_tf32(x - __uint_as_float(head(x))); }

  static INLINE void add(float (&sums)[4], Line upper, Line lower, Line column) {
    float part[4] = {};
    mma_tf32(part, tail(upper[0]), tail(lower[0]), tail(upper[1]), tail(lower[1]), head(column[0]), head(column[1]));
    mma_tf32(part, head(upper[0]), head(lower[0]), head(upper[1]), head(lower[1]), tail(column[0]), tail(column[1]));
    // An infinite factor leaves a NaN here. Any finite number in its place lets the heads decide.
    UNROLL for (int i = 0; i < 4 * Guarded; i++) part[i] = fmax(part[i], -FLT_MAX);
    mma_tf32(part, head(upper[0]), head(lower[0]), head(upper[1]), head(lower[1]), head(column[0]), head(column[1]));
    UNROLL for (int i = 0; i < 4; i++) sums[i] += part[i];
  }
};

// plain_sum returns this block's share of one element, from the factors as they are.
INLINE float plain_sum(const ProductArgs& a, int batch, int row, int col) {
  const Block& b = block_of(a, row);
  Walk<TensorDepth> walk(a);
  float sum = 0;
  row -= int(b.first);
  ROLLED for (; walk.chunks > 0 && row < b.m && col < a.n; walk.skipped = 0) {
    const Term& t = a.terms[walk.term++];
    const float *left = global<float>(b.a ? b.a : t.a) + batch * b.m * t.k, *right = global<float>(t.b) + batch * a.n * t.k;
    const Int end = lesser(t.k, Int(walk.skipped + walk.chunks) * TensorDepth);
    ROLLED for (Int k = walk.skipped * TensorDepth; k < end && sum == sum; k++) {
      sum += left[a.transA ? k * b.m + row : row * t.k + k] * right[a.transB ? col * t.k + k : k * a.n + col];
    }
    walk.chunks -= int(t.chunks) - walk.skipped;
  }
  return sum;
}

// The guard against infinite factors takes a sixth of the loop. Without it, the tile's NaNs are
// computed again, plainly, once it is in shared memory.
INLINE void mend(const ProductArgs& a) {
  __syncthreads();
  ROLLED for (unsigned i = 4 * thread_number(); i < TensorEdge * TensorEdge; i += 4 * BlockSize) {
    float* at = shared<float>() + i / TensorEdge * (TensorEdge + TilePadding) + i % TensorEdge;
    const Quad<float> x = *reinterpret_cast<const Quad<float>*>(at);
    if (const float total = x.at[0] + x.at[1] + x.at[2] + x.at[3]; total == total) continue;
    const Corner corner = corner_of_tile(a, TensorEdge);
    ROLLED for (int j = 0; j < 4; j++) {
      if (at[j] != at[j]) at[j] = plain_sum(a, corner.batch, corner.top + i / TensorEdge, corner.left + i % TensorEdge + j);
    }
  }
}

template <class Factors> struct TensorTile {
  float sums[4][4][4];  // by pair of rows, by column of the fragment, and as an mma has them

  INLINE int top() const { return threadIdx.x / Warp / 4 * 64; }
  INLINE int leftmost() const { return threadIdx.x / Warp % 4 * 32; }

  // multiply leaves out the halves that lie beyond so many rows. Those branches also keep
  // ptxas from reading so far ahead that it runs out of registers.
  template <class Left, class Right> INLINE void multiply(const float* stage, int rows) {
    ROLLED for (int k = 0; k < 4; k += Factors::depth) {
      const auto y = Right::template read<Factors::depth>(stage + panel, leftmost(), k);
      UNROLL for (int half = 0; half < 2; half++) {
        if (rows <= 32 * half) continue;
        const auto x = Left::template read<Factors::depth>(stage, top() + 32 * half, k);
        UNROLL for (int i = 0; i < Factors::depth; i += Factors::step)
          UNROLL for (int pair = 0; pair < 2; pair++)
            UNROLL for (int j = 0; j < 4; j++) Factors::add(sums[2 * half + pair][j], x.at[2 * pair] + i, x.at[2 * pair + 1] + i, y.at[j] + i);
      }
    }
  }

  static INLINE float* stage(int chunk) { return shared<float>() + unsigned(chunk) % TensorStages * 2 * panel; }

  template <bool TransA, bool TransB> INLINE void accumulate(const ProductArgs& a) {
    Panel<!TransA> left;
    Panel<TransB> right;
    Walk<TensorDepth> walk(a);
    const auto next_term = [&] { walk.next_term(a, TensorEdge, left, right), left.inspect(), right.inspect(); };
    next_term();
    const Block& last = a.blocks[a.blockCount - 1];
    const int rows = int(last.first + last.m) - corner_of_tile(a, TensorEdge).top - top();
    constexpr int ahead = TensorStages - 1;
    ROLLED for (int chunk = -ahead; chunk < walk.chunks; chunk++) {
      if (chunk >= 0) {
        await_copies<ahead - 1>();
        __syncthreads();  // this chunk is whole, and the last one's stage is free
      }
      if (chunk + ahead < walk.chunks) {
        if (walk.remaining <= 0) next_term();
        left.fetch(stage(chunk + ahead), walk.remaining);
        right.fetch(stage(chunk + ahead) + panel, walk.remaining);
        walk.remaining -= TensorDepth;
      }
      commit_copies();
      if (chunk >= 0) multiply<Panel<!TransA>, Panel<TransB>>(stage(chunk), rows);
    }
  }

  INLINE void finish(const ProductArgs& a) const {
    constexpr int pitch = TensorEdge + TilePadding;
    float* mine = shared<float>() + (top() + 4 * lane_group()) * pitch + leftmost() + 8 * lane_in_group();
    __syncthreads();
    UNROLL for (int pair = 0; pair < 4; pair++) {
      UNROLL for (int i = 0; i < 4; i++) {
        const int row = pair / 2 * 32 + pair % 2 * 2 + i / 2;
        stage_quad(mine + row * pitch + i % 2 * 4, {{sums[pair][0][i], sums[pair][1][i], sums[pair][2][i], sums[pair][3][i]}});
      }
    }
    if (std::is_same_v<Factors, Split<false>>) mend(a);
    deliver<float, BlockSize, TensorEdge, TensorEdge>(a, corner_of_tile(a, TensorEdge));
  }
};

template <class Factors, bool TransA, bool TransB> INLINE void tensor_product(const ProductArgs& a) {
  TensorTile<Factors> tile = {};
  tile.template accumulate<TransA, TransB>(a);
  tile.finish(a);
}
