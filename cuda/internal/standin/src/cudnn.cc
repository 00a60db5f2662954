// The cuDNN calls that the back end makes, from the definition of a convolution. Its heuristics
// rank first the algorithms that must not be chosen, and those give wrong results.
#include <algorithm>
#include <vector>

#include "standin.h"

#pragma GCC visibility push(default)
#include "../../nvidia/libraries.h"
#pragma GCC visibility pop

struct cudnnContext {
  CUstream stream = nullptr;
};

struct cudnnTensorStruct {
  int type, n, c, side[2];

  size_t size() const { return size_t(n) * c * side[0] * side[1]; }
  Span span(const void* at) const { return {at, size() * (type == CUDNN_DATA_DOUBLE ? 8 : 4)}; }
  size_t place(int i, int channel, int row, int col) const { return ((size_t(i) * c + channel) * side[0] + row) * side[1] + col; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  int pad[2], stride[2], dilation[2], type, groups, math;
};

namespace {

enum { bad_param = 2000, execution_failed = 5000 };
enum { good = 1, workspace_bytes = 4096 };

// Problem lists the image, the filter and the result, of which it writes one.
struct Problem {
  cudnnTensorStruct tensors[3];
  cudnnConvolutionStruct window;
  int written;

  bool valid() const {
    const auto& [x, w, y] = tensors;
    for (int axis = 0; axis < 2; axis++) {
      const int room = x.side[axis] + 2 * window.pad[axis] - (w.side[axis] - 1) * window.dilation[axis] - 1;
      if (room < 0 || y.side[axis] != 1 + room / window.stride[axis]) return false;
    }
    return x.n == y.n && x.c == w.c * window.groups && y.c == w.n && w.n % window.groups == 0 && x.type == w.type && x.type == y.type && x.type == window.type;
  }

  template <class T> void compute(const void* const (&at)[3], double scale) const {
    const auto& [x, w, y] = tensors;
    std::vector<T> sums(tensors[written].size());
    const bool rounds = sizeof(T) == 4 && window.math != CUDNN_FMA_MATH;
    for (size_t out = 0; out < y.size(); out++) {
      const int col = out % y.side[1], row = out / y.side[1] % y.side[0], filter = out / y.side[1] / y.side[0] % y.c, sample = out / (y.size() / y.n);
      for (int tap = 0; tap < w.c * w.side[0] * w.side[1]; tap++) {
        const int j = tap % w.side[1], i = tap / w.side[1] % w.side[0], channel = tap / w.side[1] / w.side[0];
        const int down = row * window.stride[0] - window.pad[0] + i * window.dilation[0], across = col * window.stride[1] - window.pad[1] + j * window.dilation[1];
        if (down < 0 || down >= x.side[0] || across < 0 || across >= x.side[1]) continue;
        const size_t places[] = {x.place(sample, filter / (w.n / window.groups) * w.c + channel, down, across), w.place(filter, channel, i, j), out};
        const auto factor = [&](int t) -> T {
          const T value = static_cast<const T*>(at[t % 3])[places[t % 3]];
          return rounds ? nearest_tf32(value) : value;
        };
        sums[places[written]] += T(scale) * factor(written + 1) * factor(written + 2);
      }
    }
    std::copy(sums.begin(), sums.end(), static_cast<T*>(const_cast<void*>(at[written])));
  }

  // The first has atomic sums, the second is a Fourier transform, and the third needs too much memory.
  int rank(int most, int* count, violin_perf* ranked) const {
    const int fourier[] = {2, 2, 4}, greedy[] = {4, 3, 2};
    const violin_perf all[] = {{0, 0, 0, 0, 0, 0, {}}, {fourier[written], 0, 0, 0, 1, 0, {}}, {greedy[written], 0, 0, 0, 1, 0, {}}, {good, 0, 0, 0, 1, 0, {}}};
    std::copy_n(all, *count = std::min(most, 4), ranked);
    return valid() ? 0 : int(bad_param);
  }

  int workspace(int algo, size_t* bytes) const { return *bytes = algo == good ? size_t(workspace_bytes) : algo == (written == 2 ? 2 : 4) ? 1ull << 40 : 0, 0; }

  int run(cudnnHandle_t handle, const void* alpha, const void* beta, const void* const (&at)[3], int algo, void* space, size_t bytes) const {
    const bool wide = window.type == CUDNN_DATA_DOUBLE;
    const auto scalar = [=](const void* x) { return wide ? *static_cast<const double*>(x) : *static_cast<const float*>(x); };
    if (!valid() || scalar(beta) != 0 || bytes < workspace_bytes) return bad_param;
    for (int t = 0; t < 3; t++) {
      if (tensors[t].span(at[t]).bytes % 16 == 0 && size_t(at[t]) % 16) return bad_param;  // other blocks of the stand-in's are not aligned
    }
    if (planted("refused:cudnn")) return execution_failed;
    const double scale = scalar(alpha) * (planted("wrong:cudnn") || algo != good ? 1.25 : 1);
    const CUresult result = enqueue_product(handle->stream, {tensors[0].span(at[0]), tensors[1].span(at[1]), tensors[2].span(at[2]), {space, bytes}},
                                            [*this, wide, scale, space, bytes, x = at[0], w = at[1], y = at[2]] {
                                              memset(space, 0xff, bytes);
                                              wide ? compute<double>({x, w, y}, scale) : compute<float>({x, w, y}, scale);
                                            });
    return result == CUDA_SUCCESS ? 0 : int(execution_failed);
  }
};

}  // namespace

int cudnnCreate(cudnnHandle_t* handle) { return *handle = new cudnnContext, 0; }
int cudnnSetStream(cudnnHandle_t handle, CUstream stream) { return handle->stream = stream, 0; }
const char* cudnnGetErrorString(int status) { return status == bad_param ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_EXECUTION_FAILED"; }
int cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* t) { return *t = new cudnnTensorStruct(), 0; }
int cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* t) { return *t = new cudnnFilterStruct(), 0; }
int cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* c) { return *c = new cudnnConvolutionStruct{{}, {}, {}, 0, 1, CUDNN_DEFAULT_MATH}, 0; }
int cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t c, int math) { return c->math = math, 0; }
int cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t c, int groups) { return c->groups = groups, 0; }

int cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t t, int format, int type, int n, int c, int h, int w) {
  return *t = {type, n, c, {h, w}}, format == CUDNN_TENSOR_NCHW ? 0 : int(bad_param);
}

int cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t t, int type, int format, int k, int c, int h, int w) { return cudnnSetTensor4dDescriptor(t, format, type, k, c, h, w); }

int cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t c, int pad_h, int pad_w, int u, int v, int dilation_h, int dilation_w, int mode, int type) {
  return *c = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, type, c->groups, c->math}, mode == CUDNN_CROSS_CORRELATION ? 0 : int(bad_param);
}

#define PASS(Name, first, second, written, number)                                                                                                    \
  int cudnnGetConvolution##Name##Algorithm_v7(cudnnHandle_t, first##_t first, second##_t second, cudnnConvolutionDescriptor_t c, written##_t written, \
                                              int most, int* count, violin_perf* ranked) {                                                            \
    return Problem{{*x, *w, *y}, *c, number}.rank(most, count, ranked);                                                                               \
  }                                                                                                                                                   \
  int cudnnGetConvolution##Name##WorkspaceSize(cudnnHandle_t, first##_t first, second##_t second, cudnnConvolutionDescriptor_t c,                     \
                                               written##_t written, int algo, size_t* bytes) {                                                        \
    return Problem{{*x, *w, *y}, *c, number}.workspace(algo, bytes);                                                                                  \
  }                                                                                                                                                   \
  int cudnnConvolution##Name(cudnnHandle_t handle, const void* alpha, first##_t first, const void* first##_at, second##_t second,                     \
                             const void* second##_at, cudnnConvolutionDescriptor_t c, int algo, void* space, size_t bytes, const void* beta,          \
                             written##_t written, void* written##_at) {                                                                               \
    return Problem{{*x, *w, *y}, *c, number}.run(handle, alpha, beta, {x_at, w_at, y_at}, algo, space, bytes);                                        \
  }

typedef cudnnTensorDescriptor_t x_t, y_t;
typedef cudnnFilterDescriptor_t w_t;
PASS(BackwardData, w, y, x, 0)
PASS(BackwardFilter, x, y, w, 1)
PASS(Forward, x, w, y, 2)
