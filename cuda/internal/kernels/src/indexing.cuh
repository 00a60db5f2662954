// Gather, scatter, the largest tap of a window, and random values.
#pragma once
#include "common.cuh"

INLINE Int thread_in_grid() { return Int(blockIdx.x) * BlockSize + threadIdx.x; }
INLINE Int threads_in_grid() { return Int(gridDim.x) * BlockSize; }

// place_of returns an index as a whole number, or reports it and returns -1.
template <class T> INLINE int place_of(const IndexArgs& a, Int batch, Int m) {
  const T value = global<T>(a.indices)[batch * a.stride + m];
  if (value >= 0 && value < 0x1p31f && value == floor(value) && int(value) < a.length) return int(value);
  BadIndex* report = global<BadIndex>(a.report);
  if (atomicExch(reinterpret_cast<unsigned long long*>(&report->seen), 1) == 0) report->node = a.node, report->length = a.length, report->value = value;
  return -1;
}

template <class T> INLINE void gather(const IndexArgs& a) {
  const int side = 1 << a.shift;
  ROLLED for (Int row = thread_in_grid() >> a.shift; row < a.batch * a.count; row += threads_in_grid() >> a.shift) {
    const Int batch = row / a.count, place = place_of<T>(a, batch, row - batch * a.count);
    for (Int col = threadIdx.x & (side - 1); col < a.width; col += side) {
      global<T>(a.to)[row * a.width + col] = place < 0 ? T(0) : global<T>(a.from)[(batch * a.length + place) * a.width + col];
    }
  }
}

// add_to is an addition, or a step of Kahan's summation.
template <class T> INLINE void add_to(const IndexArgs& a, Int at, T x) {
  const T old = global<T>(a.to)[at];
  if (a.lost) x += global<T>(a.lost)[at];
  const T sum = global<T>(a.to)[at] = old + x;
  if (a.lost) global<T>(a.lost)[at] = fabs(sum) < T(INFINITY) ? x - (sum - old) : T(0);
}

// One warp makes all the additions to a place, in the order of the indices. It reads
// 32 indices at a time, and passes over those that belong to other warps.
template <class T> INLINE void scatter(const IndexArgs& a) {
  constexpr unsigned all = 0xffffffff;
  const int lane = threadIdx.x % Warp;
  ROLLED for (Int task = thread_in_grid() / Warp; task < a.batch * a.classes * a.strips; task += threads_in_grid() / Warp) {
    const Int batch = task / (a.classes * a.strips), col = task % a.strips * Warp + lane;
    const unsigned remainder = unsigned(task / a.strips % a.classes);
    const Int table = batch * a.length * a.width;
    ROLLED for (Int first = 0; first < a.count; first += Warp) {
      const T* from = global<T>(a.from) + (batch * a.count + first) * a.width;
      const int place = first + lane < a.count ? place_of<T>(a, batch, first + lane) : -1;
      const bool mine = place >= 0 && place % unsigned(a.classes) == remainder;
      unsigned waiting = __ballot_sync(all, mine);
      if (a.width >= WideScatter) {
        ROLLED for (; waiting; waiting &= waiting - 1) {
          const int m = __ffs(waiting) - 1, target = __shfl_sync(all, place, m);
          if (col < a.width) add_to(a, table + target * a.width + col, from[m * a.width + col]);
        }
      } else if (waiting) {
        // Lanes with the same place take turns.
        const int ahead = __popc(__match_any_sync(all, place) & ((1u << lane) - 1));
        ROLLED for (int turn = 0; waiting; waiting = __ballot_sync(all, mine && ahead > turn), turn++) {
          ROLLED for (int i = 0; i < a.width && mine && ahead == turn; i++) add_to(a, table + place * a.width + i, from[lane * a.width + i]);
          __syncwarp();
        }
      }
    }
  }
}

// The first of equal taps wins, and the first NaN beats all.
template <class T> INLINE void argmax(const ArgMaxArgs& a) {
  const Window& w = a.window;
  ROLLED for (Int i = thread_in_grid(); i < a.planes * w.result[0] * w.result[1]; i += threads_in_grid()) {
    const Int line = i / w.result[1], plane = line / w.result[0];
    const Int top = (line - plane * w.result[0]) * w.stride[0] - w.pad[0], left = (i - line * w.result[1]) * w.stride[1] - w.pad[1];
    Int best = -1;
    T most = 0;
    ROLLED for (Int down = 0; down < w.size[0]; down++) {
      ROLLED for (Int across = 0; across < w.size[1]; across++) {
        const Int row = top + down * w.dilation[0], col = left + across * w.dilation[1];
        if (row < 0 || row >= w.image[0] || col < 0 || col >= w.image[1]) continue;
        const T x = global<T>(a.from)[(plane * w.image[0] + row) * w.image[1] + col];
        if (best < 0 || (most == most && !(x <= most))) best = row * w.image[1] + col, most = x;
      }
    }
    global<T>(a.to)[i] = T(best);
  }
}

// These are ir.Seed and ir.Uniform.
constexpr unsigned long long golden = 0x9e3779b97f4a7c15;

INLINE unsigned long long mix(unsigned long long z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

template <class T> INLINE void draw(const RandomArgs& a) {
  ROLLED for (Int i = thread_in_grid(); i < a.count * a.draws; i += threads_in_grid()) {
    const Int key = i / a.draws, m = i - key * a.draws;
    unsigned long long seed = 0;
    ROLLED for (Int word = 0; word < a.words; word++) seed = mix(seed + golden + Int(global<T>(a.keys)[key * a.words + word]));
    global<T>(a.to)[i] = (T(unsigned(mix(seed + (a.skipped + m + 1) * golden) >> 41)) + T(0.5)) * T(0x1p-23);
  }
}
