// A convolution and its two transposes, as products whose factors are picked from the
// arrays on their way to shared memory. The unfolded image is never stored.
#pragma once
#include "product.cuh"

INLINE int divide(int n, const Divisor& d) { return (__umulhi(n, unsigned(d.magic)) + n) >> int(d.shift); }

// Point is a place among stacked planes. Offset counts from the start of its plane.
struct Point {
  int plane, offset, row, col;

  INLINE Point(const Grid& g, int index)
      : plane(divide(index, g.area)), offset(index - plane * int(g.area.value)), row(divide(offset, g.width)), col(offset - row * int(g.width.value)) {}
};

// Convolution gives the elements of the factors, and the places of the product's.
//
//   writes   m         n                k
//   result   filter    sample, output   channel, tap
//   image    channel   sample, pixel    filter, tap
//   filter   filter    channel, tap     sample, output
template <class T, int Writes> struct Convolution {
  const ConvArgs& a;
  Int stack;

  INLINE T* image(int sample, int channel) const { return global<T>(a.image) + (stack * a.imageSteps[0] + sample * a.imageSteps[1] + channel) * a.pixels.area.value; }
  INLINE T* filter(int number, int channel) const { return global<T>(a.filter) + ((stack * a.filters + number) * a.channels + channel) * a.taps.area.value; }
  INLINE T* result(int sample, int number) const { return global<T>(a.result) + (stack * a.resultSteps[0] + sample * a.resultSteps[1] + number) * a.outputs.area.value; }

  INLINE T unfolded(Point output, Point tap) const {
    const Window& w = a.window;
    const unsigned row = output.row * int(w.stride[0]) - int(w.pad[0]) + tap.row * int(w.dilation[0]);
    const unsigned col = output.col * int(w.stride[1]) - int(w.pad[1]) + tap.col * int(w.dilation[1]);
    return row < unsigned(w.image[0]) && col < unsigned(w.image[1]) ? image(output.plane, tap.plane)[row * unsigned(w.image[1]) + col] : T(0);
  }

  // output_of returns the output along an axis that reads a pixel through a tap, or -1.
  INLINE int output_of(int axis, int pixel, int tap) const {
    const int reach = pixel + int(a.window.pad[axis]) - tap * int(a.window.dilation[axis]), output = divide(reach, a.strides[axis]);
    return reach >= 0 && output * int(a.window.stride[axis]) == reach && output < int(a.window.result[axis]) ? output : -1;
  }

  INLINE T left(int m, int k) const {
    if (Writes == WritesResult) return filter(m, 0)[k];
    const Point p(Writes == WritesImage ? a.taps : a.outputs, k);
    return (Writes == WritesImage ? filter(p.plane, m) : result(p.plane, m))[p.offset];
  }

  INLINE T right(int k, int n) const {
    if (Writes == WritesResult) return unfolded({a.outputs, n}, {a.taps, k});
    if (Writes == WritesFilter) return unfolded({a.outputs, k}, {a.taps, n});
    const Point pixel(a.pixels, n), tap(a.taps, k);
    const int row = output_of(0, pixel.row, tap.row), col = output_of(1, pixel.col, tap.col);
    return row >= 0 && col >= 0 ? result(pixel.plane, tap.plane)[row * int(a.window.result[1]) + col] : T(0);
  }

  INLINE T& target(int m, int n) const {
    if (Writes == WritesFilter) return filter(m, 0)[blockIdx.y * a.stack * a.m * a.n + n];
    const Point p(Writes == WritesImage ? a.pixels : a.outputs, n);
    return (Writes == WritesImage ? image(p.plane, m) : result(p.plane, m))[p.offset];
  }
};

template <class T, int Side, int Writes> INLINE void convolve_as(const ConvArgs& a) {
  typedef Tile<T, Side, 1> Sums;
  const unsigned down = unsigned(a.down), tiles = down * unsigned(a.across), index = blockIdx.x % tiles;
  const int top = index % down * Sums::edge, leftmost = index / down * Sums::edge;
  const int start = blockIdx.y * int(a.splitLength), end = int(lesser(a.k, start + a.splitLength));
  const Convolution<T, Writes> c = {a, blockIdx.x / tiles};
  // Neighbouring threads fetch along k from the left factor, and from the right along the rows of the image.
  struct Slot {
    unsigned k, outer;
    INLINE unsigned offset() const { return k * Sums::pitch + outer; }
  };
  const auto along_k = [](int i) { return Slot{threadIdx.x % Side, threadIdx.x / Side + i * Side}; };
  const auto along = [&](int i) { return Writes == WritesFilter ? along_k(i) : Slot{threadIdx.x / Sums::edge + i * Side / 4, threadIdx.x % Sums::edge}; };
  Sums tile = {};
  T* chunks = shared<T>();
  ROLLED for (int first = start; first < end + Sums::depth; first += Sums::depth) {
    T x[4], y[4];
    UNROLL for (int i = 0; i < 4; i++) {
      const int m = top + along_k(i).outer, left_k = first + along_k(i).k;
      const int n = leftmost + along(i).outer, right_k = first + along(i).k;
      x[i] = m < int(a.m) && left_k < end ? c.left(m, left_k) : T(0);
      y[i] = n < int(a.n) && right_k < end ? c.right(right_k, n) : T(0);
    }
    if (first > start) tile.multiply(chunks, chunks + Sums::chunk);
    chunks = chunks == shared<T>() ? chunks + 2 * Sums::chunk : shared<T>();
    UNROLL for (int i = 0; i < 4; i++) chunks[along_k(i).offset()] = x[i], chunks[Sums::chunk + along(i).offset()] = y[i];
    __syncthreads();
  }
  UNROLL for (int i = 0; i < 4; i++) {
    UNROLL for (int j = 0; j < 4; j++) {
      const int m = top + tile.row(0) + i, n = leftmost + tile.col(0) + j;
      if (m < int(a.m) && n < int(a.n)) c.target(m, n) = tile.sums[i][0].at[j];
    }
  }
}

template <class T, int Side> INLINE void convolve(const ConvArgs& a) {
  if (a.writes == WritesResult) convolve_as<T, Side, WritesResult>(a);
  if (a.writes == WritesImage) convolve_as<T, Side, WritesImage>(a);
  if (a.writes == WritesFilter) convolve_as<T, Side, WritesFilter>(a);
}
