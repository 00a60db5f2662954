// The parts of cuBLAS 12 and 13, of cuDNN 9 and of NCCL 2 that we use, so that a build needs none of their headers.
// "make cuda-check-headers" compiles this after the real ones, which refuses any difference.
#pragma once
#include <cuda.h>
#include <stddef.h>

#ifdef VIOLIN_REAL_HEADERS
#include <cublas_v2.h>
#include <cudnn.h>
#include <nccl.h>
#define CONSTANT(name, value) _Static_assert(name == value, #name);
#define ENUM(name) _Static_assert(sizeof(name) == sizeof(int), #name);
#define PERF(name) \
  _Static_assert(sizeof(name) == sizeof(struct violin_perf) && offsetof(name, algo) == offsetof(struct violin_perf, algo) && \
                 offsetof(name, status) == offsetof(struct violin_perf, status) && \
                 offsetof(name, mathType) == offsetof(struct violin_perf, mathType) && offsetof(name, determinism) == offsetof(struct violin_perf, determinism), #name);
#else
#define CONSTANT(name, value) enum { name = value };
#define ENUM(name) typedef int name;
#define PERF(name) typedef struct violin_perf name;
typedef struct {
  char internal[128];
} ncclUniqueId;
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CUstream_st *cudaStream_t;
typedef struct cublasContext *cublasHandle_t;
ENUM(cublasStatus_t) ENUM(cublasOperation_t) ENUM(cudaDataType) ENUM(cublasComputeType_t) ENUM(cublasGemmAlgo_t)
CONSTANT(CUBLAS_STATUS_SUCCESS, 0) CONSTANT(CUBLAS_OP_N, 0) CONSTANT(CUBLAS_OP_T, 1) CONSTANT(CUBLAS_GEMM_DEFAULT, -1)
CONSTANT(CUDA_R_32F, 0) CONSTANT(CUDA_R_64F, 1) CONSTANT(CUDA_R_16BF, 14)
CONSTANT(CUBLAS_COMPUTE_32F, 68) CONSTANT(CUBLAS_COMPUTE_64F, 70) CONSTANT(CUBLAS_COMPUTE_32F_FAST_16BF, 75) CONSTANT(CUBLAS_COMPUTE_32F_FAST_TF32, 77)

cublasStatus_t cublasCreate_v2(cublasHandle_t *);
cublasStatus_t cublasSetStream_v2(cublasHandle_t, cudaStream_t);
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void *workspace, size_t bytes);
const char *cublasGetStatusName(cublasStatus_t);
cublasStatus_t cublasGemmEx(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k, const void *alpha, const void *a, cudaDataType, int lda,
                            const void *b, cudaDataType, int ldb, const void *beta, void *c, cudaDataType, int ldc, cublasComputeType_t, cublasGemmAlgo_t);
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k, const void *alpha, const void *a, cudaDataType,
                                          int lda, long long stride_a, const void *b, cudaDataType, int ldb, long long stride_b, const void *beta, void *c,
                                          cudaDataType, int ldc, long long stride_c, int batch, cublasComputeType_t, cublasGemmAlgo_t);

typedef struct cudnnContext *cudnnHandle_t;
typedef struct cudnnTensorStruct *cudnnTensorDescriptor_t;
typedef struct cudnnFilterStruct *cudnnFilterDescriptor_t;
typedef struct cudnnConvolutionStruct *cudnnConvolutionDescriptor_t;
ENUM(cudnnStatus_t) ENUM(cudnnDataType_t) ENUM(cudnnTensorFormat_t) ENUM(cudnnConvolutionMode_t) ENUM(cudnnMathType_t)
ENUM(cudnnConvolutionFwdAlgo_t) ENUM(cudnnConvolutionBwdDataAlgo_t) ENUM(cudnnConvolutionBwdFilterAlgo_t)
CONSTANT(CUDNN_STATUS_SUCCESS, 0) CONSTANT(CUDNN_DATA_FLOAT, 0) CONSTANT(CUDNN_DATA_DOUBLE, 1) CONSTANT(CUDNN_TENSOR_NCHW, 0)
CONSTANT(CUDNN_CROSS_CORRELATION, 1) CONSTANT(CUDNN_DEFAULT_MATH, 0) CONSTANT(CUDNN_TENSOR_OP_MATH, 1) CONSTANT(CUDNN_FMA_MATH, 3) CONSTANT(CUDNN_DETERMINISTIC, 1)
CONSTANT(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0) CONSTANT(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1)
CONSTANT(CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 2) CONSTANT(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, 6)
CONSTANT(CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 1) CONSTANT(CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, 4) CONSTANT(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 1)

struct violin_perf {
  int algo, status;
  float time;
  size_t memory;
  int determinism, mathType, reserved[3];
};
PERF(cudnnConvolutionFwdAlgoPerf_t) PERF(cudnnConvolutionBwdDataAlgoPerf_t) PERF(cudnnConvolutionBwdFilterAlgoPerf_t)

cudnnStatus_t cudnnCreate(cudnnHandle_t *);
cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t);
const char *cudnnGetErrorString(cudnnStatus_t);
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *);
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int n, int c, int h, int w);
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *);
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int k, int c, int h, int w);
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *);
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t, int pad_h, int pad_w, int u, int v, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t, cudnnDataType_t);
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t);
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t, int groups);

// The three passes have the same calls, on two tensors that they read and one that they write.
#define VIOLIN_PASS(Name, Short, First, Second, Written)                                                                                           \
  cudnnStatus_t cudnnGetConvolution##Name##Algorithm_v7(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t, Written, int most, int *count, \
                                                        cudnnConvolution##Short##AlgoPerf_t *);                                                    \
  cudnnStatus_t cudnnGetConvolution##Name##WorkspaceSize(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t, Written,                      \
                                                         cudnnConvolution##Short##Algo_t, size_t *);                                               \
  cudnnStatus_t cudnnConvolution##Name(cudnnHandle_t, const void *alpha, First, const void *, Second, const void *, cudnnConvolutionDescriptor_t,  \
                                       cudnnConvolution##Short##Algo_t, void *workspace, size_t bytes, const void *beta, Written, void *);
VIOLIN_PASS(Forward, Fwd, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)
VIOLIN_PASS(BackwardData, BwdData, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t)
VIOLIN_PASS(BackwardFilter, BwdFilter, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t)

typedef struct ncclComm *ncclComm_t;
ENUM(ncclResult_t) ENUM(ncclDataType_t) ENUM(ncclRedOp_t)
CONSTANT(ncclSuccess, 0) CONSTANT(ncclSum, 0) CONSTANT(ncclFloat32, 7) CONSTANT(ncclFloat64, 8)
#ifdef VIOLIN_REAL_HEADERS
_Static_assert(sizeof(ncclUniqueId) == 128, "ncclUniqueId");
#endif

ncclResult_t ncclGetUniqueId(ncclUniqueId *);
ncclResult_t ncclCommInitRank(ncclComm_t *, int size, ncclUniqueId, int rank);
ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t);
const char *ncclGetErrorString(ncclResult_t);

#ifdef __cplusplus
}
#endif

// A list of functions makes the fields of a struct, and fills those of "loaded" from "library".
#define VIOLIN_FIELD(name) __typeof__(name) *name;
#define VIOLIN_FIND(name) \
  if (!(loaded.name = dlsym(library, #name))) return dlerror();

// violin_scalar returns 0 or 1 as a float or a double.
static inline const void *violin_scalar(int wide, int value) {
  static const float floats[] = {0, 1};
  static const double doubles[] = {0, 1};
  return wide ? (const void *)&doubles[value] : (const void *)&floats[value];
}
