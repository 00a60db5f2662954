// The kernels in which a whole block reduces.
#pragma once
#include "common.cuh"

INLINE Int offset_of(const Axes& axes, Int number) {
  const int last = int(axes.rank) - 1;
  Int offset = 0;
  ROLLED for (int axis = 0; axis < last; axis++) {
    const Int next = number / axes.shape[axis];
    offset += (number - next * axes.shape[axis]) * axes.strides[axis], number = next;
  }
  return offset + number * axes.strides[last];
}

template <class T> INLINE void combine(const CombineArgs& a) {
  const Partials& r = a.reductions[blockIdx.y];
  const int shift = int(r.shift), side = 1 << shift, t = threadIdx.x;
  const bool max = r.max;
  T* totals = shared<T>();
  ROLLED for (Int first = Int(blockIdx.x) << shift; first < r.length; first += Int(gridDim.x) << shift) {
    const Int i = first + (t & (side - 1));
    // Only this run of additions grows with the data, so it is taken in float64.
    double run = identity<double>(max);
    if (i < r.length) {
      const T* from = global<T>(r.from) + offset_of(r.kept, i);
      if (r.reduced.rank == 1) {  // this loop can be unrolled, so that its loads wait together
        for (Int part = t >> shift; part < r.parts; part += BlockSize >> shift) run = reduce<double>(max, run, from[part * r.reduced.strides[0]]);
      } else {
        ROLLED for (Int part = t >> shift; part < r.parts; part += BlockSize >> shift) run = reduce<double>(max, run, from[offset_of(r.reduced, part)]);
      }
    }
    T total = T(run);
    ROLLED for (int half = BlockSize / 2; half >= side; half /= 2) {
      if (t >= half && t < 2 * half) totals[t] = total;
      __syncthreads();
      if (t < half) total = reduce(max, total, totals[t + half]);
    }
    if (t < side && i < r.length) global<T>(r.to)[i] = total;
    if (side < BlockSize) __syncthreads();
  }
}

// block_sum gives every thread the same sum.
template <class T> INLINE T block_sum(T x) {
  x = reduce_lanes(false, x, 1, Warp);
  if (blockDim.x == Warp) return x;
  const unsigned lane = threadIdx.x % Warp;
  T* sums = shared<T>();
  if (lane == 0) sums[threadIdx.x / Warp] = x;
  __syncthreads();
  x = lane < blockDim.x / Warp ? sums[lane] : T(0);
  __syncthreads();
  return reduce_lanes(false, x, 1, Warp);
}

// Newton's method. The excess over a level is convex and piecewise linear, so the
// levels rise to the root, and have reached it when no more elements drop out.
template <class T> INLINE void threshold(const ThresholdArgs& a) {
  const T radius = T(a.radius);
  ROLLED for (Int row = blockIdx.x; row < a.rows; row += gridDim.x) {
    const T* x = global<T>(a.from) + row * a.cols;
    T level = 0, before = T(INFINITY);
    for (;;) {
      T excess = 0, count = 0;
      for (Int col = threadIdx.x; col < a.cols; col += blockDim.x) {
        const T over = fabs(x[col]) - level;
        if (over > 0) excess += over, count += 1;
      }
      excess = block_sum(excess);
      count = block_sum(count);
      if (!(excess > radius && count < before)) break;
      level += (excess - radius) / count;
      before = count;
    }
    if (threadIdx.x == 0) global<T>(a.to)[row] = level;
  }
}
