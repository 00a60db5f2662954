// The matrix product. A block of Side x Side threads computes a square tile, each
// thread Quads x Quads groups of 4 x 4 elements in registers. While one chunk of
// the factors is multiplied from shared memory, the next is on its way.
#pragma once
#include "common.cuh"

template <class T> using Quad = Pack<T, 4>;

INLINE bool whole(Address at, int count) { return count >= 4 && Int(at) % 16 == 0; }

// load_quad reads up to four elements, with zeros for the rest.
template <class T> INLINE Quad<T> load_quad(Address at, int count) {
  if (whole(at, count)) return *global<Quad<T>>(at);
  Quad<T> x;
  UNROLL for (int i = 0; i < 4; i++) x.at[i] = i < count ? global<T>(at)[i] : T(0);
  return x;
}

template <class T> INLINE void store_quad(Address at, int count, const Quad<T>& x) {
  if (whole(at, count)) {
    *global<Quad<T>>(at) = x;
    return;
  }
  UNROLL for (int i = 0; i < 4; i++) if (i < count) global<T>(at)[i] = x.at[i];
}

// block_of returns the block that a row of the stack lies in, or follows.
INLINE const Block& block_of(const ProductArgs& a, int row) {
  int i = 0;
  ROLLED while (i + 1 < int(a.blockCount) && row >= int(a.blocks[i + 1].first)) i++;
  return a.blocks[i];
}

// Feed brings one factor to shared memory, a slice of Depth along the inner axis k at a
// time. Each thread takes four neighbours in memory, along the inner axis or the outer.
template <class T, int Edge, int Depth> struct Feed {
  static constexpr int pitch = Edge + 4;  // spreads a transposing store over the banks
  bool inner;
  Address at;
  int room;  // the elements from this thread's to the end of the outer axis

  INLINE int outer() const { return inner ? threadIdx.x / (Depth / 4) : threadIdx.x % (Edge / 4) * 4; }
  INLINE int k() const { return inner ? threadIdx.x % (Depth / 4) * 4 : threadIdx.x / (Edge / 4); }

  // aim starts at an index of the outer axis, and the slice from first on.
  INLINE void aim(Address stack, Int batch, Int length, Int depth, int index, int first) {
    const Int inside = inner ? index * depth + first + k() : (first + k()) * length + index;
    at = stack + (batch * length * depth + inside) * Int(sizeof(T));
    room = int(length) - index;
  }

  // fetch reads a slice that starts left short of the end of the inner axis, and moves on.
  INLINE Quad<T> fetch(int left, int length) {
    left -= k();
    const Quad<T> x = load_quad<T>(at, left <= 0 || room <= 0 ? 0 : inner ? left : room);
    at += (inner ? 1 : length) * Int(Depth * sizeof(T));
    return x;
  }

  INLINE void put(T* slice, const Quad<T>& x) const {
    T* to = slice + k() * pitch + outer();
    if (inner) {
      UNROLL for (int i = 0; i < 4; i++) to[i * pitch] = x.at[i];
    } else {
      *reinterpret_cast<Quad<T>*>(to) = x;
    }
  }
};

template <class T, int Side, int Quads> struct Tile {
  static constexpr int edge = 4 * Side * Quads, slice = Side / Quads, pitch = Feed<T, edge, slice>::pitch;
  static constexpr int slices = Quads, depth = slices * slice, chunk = depth * pitch;
  Quad<T> sums[4 * Quads][Quads];
  int top, leftmost, batch;

  INLINE int row(int i) const { return threadIdx.x / Side * 4 + i / 4 * 4 * Side + i % 4; }
  INLINE int col(int quad) const { return threadIdx.x % Side * 4 + quad * 4 * Side; }

  INLINE void multiply(const T* left, const T* right) {
    UNROLL for (int k = 0; k < depth; k++) {
      Quad<T> x[Quads], y[Quads];
      UNROLL for (int q = 0; q < Quads; q++) {
        x[q] = *reinterpret_cast<const Quad<T>*>(left + k * pitch + row(4 * q));
        y[q] = *reinterpret_cast<const Quad<T>*>(right + k * pitch + col(q));
      }
      UNROLL for (int i = 0; i < 4 * Quads; i++)
        UNROLL for (int j = 0; j < 4 * Quads; j++) sums[i][j / 4].at[j % 4] += x[i / 4].at[i % 4] * y[j / 4].at[j % 4];
    }
  }

  INLINE void accumulate(const ProductArgs& a, bool transA, bool transB) {
    Feed<T, edge, slice> left{!transA, nullptr, 0}, right{transB, nullptr, 0};
    int term = 0, skipped = blockIdx.y * int(a.splitChunks), remaining = 0, height = 0;
    int chunks = lesser(int(a.splitChunks), int(a.chunks) - skipped);
    ROLLED while (skipped >= int(a.terms[term].chunks)) skipped -= int(a.terms[term++].chunks);
    // The first turn only fetches, and the last only multiplies.
    int ready = -1;
    ROLLED for (;; chunks--) {
      Quad<T> x[slices], y[slices];
      if (chunks > 0) {
        if (remaining <= 0) {
          const Term& t = a.terms[term++];
          const Block& b = block_of(a, top + left.outer());
          left.aim(b.a ? b.a : t.a, batch, b.m, t.k, top + left.outer() - int(b.first), skipped * depth);
          right.aim(t.b, batch, a.n, t.k, leftmost + right.outer(), skipped * depth);
          height = int(b.m), remaining = int(t.k) - skipped * depth, skipped = 0;
        }
        UNROLL for (int s = 0; s < slices; s++, remaining -= slice) {
          x[s] = left.fetch(remaining, height);
          y[s] = right.fetch(remaining, int(a.n));
        }
      }
      if (ready >= 0) multiply(shared<T>() + ready, shared<T>() + ready + chunk);
      if (chunks == 0) break;
      ready = ready == 0 ? 2 * chunk : 0;
      UNROLL for (int s = 0; s < slices; s++) {
        left.put(shared<T>() + ready + s * slice * pitch, x[s]);
        right.put(shared<T>() + ready + chunk + s * slice * pitch, y[s]);
      }
      __syncthreads();
    }
  }

  // update is Adam on one of this thread's rows. All its loads come first, to wait together.
  INLINE void update(const Adam& u, const Quad<T> (&gradient)[Quads], Int offset, int count) const {
    constexpr int apart = 4 * Side;
    const T size = *global<T>(u.size), floor = *global<T>(u.floor);
    Quad<T> w[Quads], mean[Quads], square[Quads];
    UNROLL for (int q = 0; q < Quads; q++) {
      const Int at = offset + q * apart * Int(sizeof(T));
      w[q] = load_quad<T>(u.weight + at, count - q * apart);
      mean[q] = load_quad<T>(u.mean + at, count - q * apart);
      square[q] = load_quad<T>(u.square + at, count - q * apart);
    }
    UNROLL for (int q = 0; q < Quads; q++) {
      UNROLL for (int i = 0; i < 4; i++) {
        const T g = gradient[q].at[i];
        mean[q].at[i] = T(u.meanMemory) * mean[q].at[i] + T(u.meanShare) * g;
        square[q].at[i] = T(u.squareMemory) * square[q].at[i] + T(u.squareShare) * (g * g);
        w[q].at[i] -= size * (mean[q].at[i] / (sqrt(square[q].at[i]) + floor));
      }
      const Int at = offset + q * apart * Int(sizeof(T));
      store_quad(u.nextWeight + at, count - q * apart, w[q]);
      store_quad(u.nextMean + at, count - q * apart, mean[q]);
      store_quad(u.nextSquare + at, count - q * apart, square[q]);
    }
  }

  INLINE void write(const ProductArgs& a, const Quad<T> (&values)[Quads], Address to, int count) const {
    UNROLL for (int q = 0; q < Quads; q++) {
      const Address at = to + q * 4 * Side * sizeof(T);
      Quad<T> x = values[q];
      if (a.ending == EndAdd) {
        const Quad<T> old = load_quad<T>(at, count - q * 4 * Side);
        UNROLL for (int i = 0; i < 4; i++) x.at[i] += old.at[i];
      }
      store_quad(at, count - q * 4 * Side, x);
    }
  }

  // The loop stays rolled, to keep the code short, so the rows move up through the registers.
  INLINE void finish(const ProductArgs& a) {
    const int first = leftmost + col(0), count = int(a.n) - first;
    ROLLED for (int i = 0; i < 4 * Quads; i++) {
      const Block& b = block_of(a, top + row(i));
      const Int inside = top + row(i) - b.first;
      const Int offset = (((blockIdx.y * a.batch + batch) * b.m + inside) * a.n + first) * Int(sizeof(T));
      if (inside < b.m && count > 0) {
        if (a.ending == EndAdam) {
          update(a.adam, sums[0], offset, count);
        } else {
          write(a, sums[0], b.to + offset, count);
        }
      }
      UNROLL for (int j = 1; j < 4 * Quads; j++)
        UNROLL for (int k = 0; k < 4 * Quads; k++) sums[j - 1][k / 4].at[k % 4] = sums[j][k / 4].at[k % 4];
    }
  }
};

template <class T, int Side, int Quads> INLINE void product(const ProductArgs& a) {
  Tile<T, Side, Quads> tile = {};
  // Neighbouring blocks run along the shorter side, so that the larger factor is read from memory once.
  const unsigned down = unsigned(a.down), across = unsigned(a.across), index = blockIdx.x % (down * across);
  tile.batch = blockIdx.x / (down * across);
  tile.top = (down < across ? index % down : index / across) * tile.edge;
  tile.leftmost = (down < across ? index / down : index % across) * tile.edge;
  // The largest tile is bound by the instructions that it issues, so each layout gets a loop of its own.
  if (Quads == 1) {
    tile.accumulate(a, a.transA, a.transB);
  } else if (a.transA) {
    a.transB ? tile.accumulate(a, true, true) : tile.accumulate(a, true, false);
  } else {
    a.transB ? tile.accumulate(a, false, true) : tile.accumulate(a, false, false);
  }
  tile.finish(a);
}
