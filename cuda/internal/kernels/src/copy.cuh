// Strided copies.
#pragma once
#include "common.cuh"

// to_bfloat16 rounds to the nearest, and to even on a tie. Cards before capability 8.0 have no instruction for it.
INLINE unsigned short to_bfloat16(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class T, int N> INLINE void move_run(const Move& m, Int from, Int to) {
  Pack<T, N> x = {};
  if (m.from) x = global<Pack<T, N>>(m.from)[from];
  if (sizeof(T) == 4 && m.narrows) {
    Pack<unsigned short, N> y;
    UNROLL for (int i = 0; i < N; i++) y.at[i] = to_bfloat16(float(x.at[i]));
    global<Pack<unsigned short, N>>(m.to)[to] = y;
  } else {
    global<Pack<T, N>>(m.to)[to] = x;
  }
}

template <class T> INLINE void copy(const CopyArgs& a) {
  const Move& m = a.moves[blockIdx.y];
  const int last = int(m.rank) - 1;
  ROLLED for (Int i = Int(blockIdx.x) * BlockSize + threadIdx.x; i < m.elements; i += Int(gridDim.x) * BlockSize) {
    Int rest = i, from = 0, to = 0;
    ROLLED for (int axis = 0; axis < last; axis++) {
      const Int next = rest / m.shape[axis], index = rest - next * m.shape[axis];
      from += index * m.fromStrides[axis];
      to += index * m.toStrides[axis];
      rest = next;
    }
    from += rest * m.fromStrides[last], to += rest * m.toStrides[last];
    m.wide ? move_run<T, SlotBytes / sizeof(T)>(m, from, to) : move_run<T, 1>(m, from, to);
  }
}
