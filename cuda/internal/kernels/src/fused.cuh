// The interpreter of fused steps. All lanes of a warp follow the same program,
// each on 16 bytes of every value, so one dispatch serves up to 128 elements.
#pragma once
#include "pointwise.cuh"

// Lane is one thread's place in the domain, and its slots.
template <class T> struct Lane {
  Values<T>* slots;
  int side;     // the lanes in one row, and so the distance between this lane's elements
  int inside;   // how many of those lie in the domain
  Int row, col, element;

  INLINE Values<T>& slot(int number) const { return slots[number * Warp]; }

  INLINE Values<T> load(const Instr& in) const {
    const Int at = in.op == LoadEach ? element : in.op == LoadRow ? row : in.op == LoadCol ? col : 0;
    const int stride = in.op == LoadEach || in.op == LoadCol ? side : 0;
    const T* from = global<T>(in.word) + at;
    const bool immediate = in.op == LoadImmediate;
    const T otherwise = immediate ? T(__longlong_as_double(in.word)) : T(0);
    Values<T> x;
    UNROLL for (int i = 0; i < width<T>; i++) x.at[i] = i < inside && !immediate ? from[i * stride] : otherwise;
    return x;
  }

  // Loads go in groups, so that several wait for memory at once.
  INLINE void load_all(const Instr* code, int count) const {
    constexpr int group = 4;
    ROLLED for (int first = 0; first < count; first += group) {
      Values<T> loaded[group];
      UNROLL for (int i = 0; i < group; i++) if (first + i < count) loaded[i] = load(code[first + i]);
      UNROLL for (int i = 0; i < group; i++) if (first + i < count) slot(code[first + i].to) = loaded[i];
    }
  }

  INLINE void store(const FusedArgs& a, const Instr& in, const Values<T>& x, Int strip) const {
    if (in.op == StoreEach) {
      T* to = global<T>(in.word) + element;
      UNROLL for (int i = 0; i < width<T>; i++) if (i < inside) to[i * side] = x.at[i];
    } else if (in.op == Accumulate) {
      Values<T> total = slot(in.to);
      UNROLL for (int i = 0; i < width<T>; i++) if (i < inside) total.at[i] = reduce(in.max, total.at[i], x.at[i]);
      slot(in.to) = total;
    } else {
      T total = identity<T>(in.max);
      UNROLL for (int i = 0; i < width<T>; i++) if (i < inside) total = reduce(in.max, total, x.at[i]);
      total = reduce_lanes(in.max, total, 1, side);
      if ((threadIdx.x & (side - 1)) == 0 && row < a.rows) global<T>(in.word)[strip * a.rows + row] = total;
    }
  }

  INLINE void run(const FusedArgs& a, const Instr* code, Int strip) const {
    Values<T> last = {};
    ROLLED for (int pc = int(a.body); pc < int(a.finish); pc++) {
      const Instr in = code[pc];
      Values<T> x = last, y = last;
      if (in.x != Previous) x = slot(in.x);
      if (in.y != Previous) y = slot(in.y);
      if (in.op >= Accumulate) {
        store(a, in, x, strip);
        continue;
      }
      if (in.op == op_select) {
        if (in.word != Previous) last = slot(int(in.word));
        UNROLL for (int i = 0; i < width<T>; i++) if (x.at[i] != 0) last.at[i] = y.at[i];
      } else {
        last = apply<T>(in.op, x, y);
      }
      if (in.to != Previous) slot(in.to) = last;
    }
  }

  INLINE void finish(const FusedArgs& a, const Instr& in, Int band, Int task) const {
    const int lane = threadIdx.x % Warp;
    const Values<T> x = slot(in.x);
    T* to = global<T>(in.word);
    if (in.op == StoreCol) {
      UNROLL for (int i = 0; i < width<T>; i++) {
        const T total = reduce_lanes(in.max, x.at[i], side, Warp);
        if (lane < side && col + i * side < a.cols) to[band * a.cols + col + i * side] = total;
      }
      return;
    }
    T total = x.at[0];
    UNROLL for (int i = 1; i < width<T>; i++) total = reduce(in.max, total, x.at[i]);
    total = reduce_lanes(in.max, total, 1, Warp);
    if (lane == 0) to[task] = total;
  }
};

template <class T> INLINE void fused(const FusedArgs& a) {
  // The block fetches the program in one go, and turns its buffer numbers into addresses.
  Instr* code = shared<Instr>();
  ROLLED for (int i = threadIdx.x; i < int(a.end); i += blockDim.x) {
    Instr in = global<Instr>(a.program)[i];
    if (in.op >= LoadEach) in.word = Int(a.far ? global<Address>(a.far)[in.word] : a.near[in.word]);
    code[i] = in;
  }
  __syncthreads();

  const int lane = threadIdx.x % Warp, warp = threadIdx.x / Warp, warps = blockDim.x / Warp, shift = int(a.shift);
  const Int first = Int(blockIdx.x) * warps + warp;
  Lane<T> me;
  me.side = 1 << shift;
  me.slots = a.spill ? global<Values<T>>(a.spill) + first * a.slots * Warp + lane
                     : reinterpret_cast<Values<T>*>(code + a.end) + warp * a.slots * Warp + lane;
  ROLLED for (Int task = first; task < a.bands * a.strips; task += Int(gridDim.x) * warps) {
    const Int band = task / a.strips, strip = task - band * a.strips;
    me.col = (strip * width<T> << shift) + (lane & (me.side - 1));
    ROLLED for (int pc = int(a.finish); pc < int(a.end); pc++) {
      Values<T> start;
      UNROLL for (int i = 0; i < width<T>; i++) start.at[i] = identity<T>(code[pc].max);
      me.slot(code[pc].x) = start;
    }
    const Int end = lesser(a.rows, (band + 1) * a.bandRows);
    ROLLED for (Int row = band * a.bandRows; row < end; row += Warp >> shift) {
      me.row = row + (lane >> shift);
      me.element = me.row * a.cols + me.col;
      const Int left = lesser(a.cols - me.col, a.elements - me.element);
      me.inside = left <= 0 ? 0 : int(lesser<Int>(width<T>, (left + me.side - 1) >> shift));
      me.load_all(code, int(a.body));
      me.run(a, code, strip);
    }
    ROLLED for (int pc = int(a.finish); pc < int(a.end); pc++) me.finish(a, code[pc], band, task);
  }
}
