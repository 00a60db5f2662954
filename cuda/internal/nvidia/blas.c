//go:build cudadrv

#include "blas.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "libraries.h"

// NVIDIA advises this for the H100, and less for older cards.
enum { workspace_bytes = 32 << 20 };

#define FUNCTIONS(X) X(cublasCreate_v2) X(cublasSetStream_v2) X(cublasSetWorkspace_v2) X(cublasGetStatusName) X(cublasGemmEx) X(cublasGemmStridedBatchedEx)

struct violin_blas {
  cublasHandle_t handle;
  FUNCTIONS(VIOLIN_FIELD)
};

const char *violin_blas_open(struct violin_blas **blas, const char *path, CUstream stream) {
  struct violin_blas loaded;
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  FUNCTIONS(VIOLIN_FIND)
  cublasStatus_t status = loaded.cublasCreate_v2(&loaded.handle);
  if (!status) status = loaded.cublasSetStream_v2(loaded.handle, stream);
  if (status) return loaded.cublasGetStatusName(status);
  // Without a workspace of ours, cuBLAS would allocate inside each graph. Setting the stream forgets it.
  CUdeviceptr workspace;
  if (cuMemAlloc(&workspace, workspace_bytes) || !(*blas = malloc(sizeof loaded))) return "there is no memory for its workspace";
  **blas = loaded;
  status = loaded.cublasSetWorkspace_v2(loaded.handle, (void *)workspace, workspace_bytes);
  return status ? loaded.cublasGetStatusName(status) : NULL;
}

const char *violin_blas_multiply(const struct violin_blas *blas, enum violin_factors factors, int trans_a, int trans_b, int add, int batch,
                                 int m, int n, int k, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c) {
  static const cublasComputeType_t computes[] = {
      [violin_float32] = CUBLAS_COMPUTE_32F,     [violin_tf32] = CUBLAS_COMPUTE_32F_FAST_TF32, [violin_bf16] = CUBLAS_COMPUTE_32F_FAST_16BF,
      [violin_stored_bf16] = CUBLAS_COMPUTE_32F, [violin_float64] = CUBLAS_COMPUTE_64F,
  };
  const int wide = factors == violin_float64, lda = trans_a ? k : m, ldb = trans_b ? n : k;
  const cudaDataType out = wide ? CUDA_R_64F : CUDA_R_32F, in = factors == violin_stored_bf16 ? CUDA_R_16BF : out;
  const cublasOperation_t op_a = trans_a ? CUBLAS_OP_T : CUBLAS_OP_N, op_b = trans_b ? CUBLAS_OP_T : CUBLAS_OP_N;
  const void *alpha = violin_scalar(wide, 1), *beta = violin_scalar(wide, add);
  cublasStatus_t status;
  if (batch == 1) {
    status = blas->cublasGemmEx(blas->handle, op_a, op_b, m, n, k, alpha, (void *)a, in, lda, (void *)b, in, ldb, beta, (void *)c, out, m,
                                computes[factors], CUBLAS_GEMM_DEFAULT);
  } else {
    status = blas->cublasGemmStridedBatchedEx(blas->handle, op_a, op_b, m, n, k, alpha, (void *)a, in, lda, (long long)m * k, (void *)b, in, ldb,
                                              (long long)k * n, beta, (void *)c, out, m, (long long)m * n, batch, computes[factors], CUBLAS_GEMM_DEFAULT);
  }
  return status ? blas->cublasGetStatusName(status) : NULL;
}
