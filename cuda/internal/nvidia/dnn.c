//go:build cudadrv

#include "dnn.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "libraries.h"

#define PASS_FUNCTIONS(X, Name) X(cudnnGetConvolution##Name##Algorithm_v7) X(cudnnGetConvolution##Name##WorkspaceSize) X(cudnnConvolution##Name)
#define FUNCTIONS(X)                                                                                                                       \
  X(cudnnCreate) X(cudnnSetStream) X(cudnnGetErrorString) X(cudnnCreateTensorDescriptor) X(cudnnSetTensor4dDescriptor)                     \
  X(cudnnCreateFilterDescriptor) X(cudnnSetFilter4dDescriptor) X(cudnnCreateConvolutionDescriptor) X(cudnnSetConvolution2dDescriptor)      \
  X(cudnnSetConvolutionMathType) X(cudnnSetConvolutionGroupCount) PASS_FUNCTIONS(X, Forward) PASS_FUNCTIONS(X, BackwardData) PASS_FUNCTIONS(X, BackwardFilter)

struct violin_dnn {
  cudnnHandle_t handle;
  FUNCTIONS(VIOLIN_FIELD)
};

// There is one for each shape that the process meets, and none is freed.
struct violin_conv {
  enum violin_pass pass;
  int wide, algo;
  size_t workspace;
  cudnnTensorDescriptor_t image, result;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t window;
};

const char *violin_dnn_open(struct violin_dnn **dnn, const char *path, CUstream stream) {
  struct violin_dnn loaded;
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  FUNCTIONS(VIOLIN_FIND)
  cudnnStatus_t status = loaded.cudnnCreate(&loaded.handle);
  if (!status) status = loaded.cudnnSetStream(loaded.handle, stream);
  if (status) return loaded.cudnnGetErrorString(status);
  if (!(*dnn = malloc(sizeof loaded))) return "there is no memory";
  **dnn = loaded;
  return NULL;
}

static int describe(const struct violin_dnn *d, struct violin_conv *c, const struct violin_conv_shape *s) {
  const cudnnDataType_t type = s->wide ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
  // The default lets float32 factors be rounded to TF32.
  const cudnnMathType_t math = s->wide || s->tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  return !(d->cudnnCreateTensorDescriptor(&c->image) || d->cudnnCreateTensorDescriptor(&c->result) || d->cudnnCreateFilterDescriptor(&c->filter) ||
           d->cudnnCreateConvolutionDescriptor(&c->window) ||
           d->cudnnSetTensor4dDescriptor(c->image, CUDNN_TENSOR_NCHW, type, s->batch, s->groups * s->channels, s->image[0], s->image[1]) ||
           d->cudnnSetTensor4dDescriptor(c->result, CUDNN_TENSOR_NCHW, type, s->batch, s->groups * s->filters, s->result[0], s->result[1]) ||
           d->cudnnSetFilter4dDescriptor(c->filter, type, CUDNN_TENSOR_NCHW, s->groups * s->filters, s->channels, s->size[0], s->size[1]) ||
           d->cudnnSetConvolution2dDescriptor(c->window, s->pad[0], s->pad[1], s->stride[0], s->stride[1], s->dilation[0], s->dilation[1],
                                              CUDNN_CROSS_CORRELATION, type) ||
           d->cudnnSetConvolutionGroupCount(c->window, s->groups) || d->cudnnSetConvolutionMathType(c->window, math));
}

// These use no atomic sums. Fourier transforms and Winograd's larger tiles are left out, since they lose digits.
enum {
  accurate_forward = 1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM | 1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM |
                     1 << CUDNN_CONVOLUTION_FWD_ALGO_GEMM | 1 << CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD,
  accurate_data = 1 << CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 | 1 << CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
  accurate_filter = 1 << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
};

// The order is that of cuDNN's heuristics, and then the algorithm that it always has. Timing them could give another
// one, and other digits, in each process. No math type that converts to half precision is taken.
#define CHOOSE(Name, Short, accurate, safe, first, second, written)                                                                                            \
  do {                                                                                                                                                         \
    enum { most = 32 };                                                                                                                                        \
    cudnnConvolution##Short##AlgoPerf_t ranked[most + 1];                                                                                                      \
    int count = 0;                                                                                                                                             \
    if (d->cudnnGetConvolution##Name##Algorithm_v7(d->handle, first, second, c->window, written, most, &count, ranked)) count = 0;                             \
    ranked[count++] = (cudnnConvolution##Short##AlgoPerf_t){.algo = safe, .determinism = CUDNN_DETERMINISTIC};                                                 \
    for (int i = 0; i < count; i++) {                                                                                                                          \
      c->algo = ranked[i].algo;                                                                                                                                \
      if (ranked[i].status || ranked[i].determinism != CUDNN_DETERMINISTIC || !(accurate >> c->algo & 1)) continue;                                            \
      if (tf32 && d->cudnnSetConvolutionMathType(c->window, ranked[i].mathType == CUDNN_TENSOR_OP_MATH ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH)) continue; \
      if (d->cudnnGetConvolution##Name##WorkspaceSize(d->handle, first, second, c->window, written, ranked[i].algo, &c->workspace)) continue;                  \
      if (c->workspace <= limit) return 1;                                                                                                                     \
    }                                                                                                                                                          \
  } while (0)

static int choose(const struct violin_dnn *d, struct violin_conv *c, int tf32, size_t limit) {
  if (c->pass == violin_writes_result) CHOOSE(Forward, Fwd, accurate_forward, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, c->image, c->filter, c->result);
  if (c->pass == violin_writes_image) CHOOSE(BackwardData, BwdData, accurate_data, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, c->filter, c->result, c->image);
  if (c->pass == violin_writes_filter) CHOOSE(BackwardFilter, BwdFilter, accurate_filter, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, c->image, c->result, c->filter);
  return 0;
}

struct violin_conv *violin_dnn_choose(const struct violin_dnn *dnn, struct violin_conv_shape shape, size_t *bytes) {
  struct violin_conv chosen = {.pass = shape.pass, .wide = shape.wide}, *kept;
  if (!describe(dnn, &chosen, &shape) || !choose(dnn, &chosen, shape.tf32, *bytes) || !(kept = malloc(sizeof chosen))) return NULL;
  *kept = chosen, *bytes = chosen.workspace;
  return kept;
}

const char *violin_dnn_convolve(const struct violin_dnn *d, const struct violin_conv *c, CUdeviceptr image, CUdeviceptr filter, CUdeviceptr result,
                                CUdeviceptr workspace) {
  const void *one = violin_scalar(c->wide, 1), *zero = violin_scalar(c->wide, 0);
  void *x = (void *)image, *w = (void *)filter, *y = (void *)result, *space = (void *)workspace;
  cudnnStatus_t status;
  switch (c->pass) {
    case violin_writes_result:
      status = d->cudnnConvolutionForward(d->handle, one, c->image, x, c->filter, w, c->window, c->algo, space, c->workspace, zero, c->result, y);
      break;
    case violin_writes_image:
      status = d->cudnnConvolutionBackwardData(d->handle, one, c->filter, w, c->result, y, c->window, c->algo, space, c->workspace, zero, c->image, x);
      break;
    default:
      status = d->cudnnConvolutionBackwardFilter(d->handle, one, c->image, x, c->result, y, c->window, c->algo, space, c->workspace, zero, c->filter, w);
  }
  return status ? d->cudnnGetErrorString(status) : NULL;
}
