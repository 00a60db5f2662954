// The cuBLAS calls that the back end makes, as the BLAS standard defines them. The
// same library is installed under cuBLAS's name.
#include "standin.h"

#pragma GCC visibility push(default)
#include "../../nvidia/libraries.h"
#pragma GCC visibility pop

struct cublasContext {
  bool has_workspace = false;
  CUstream stream = nullptr;
};

namespace {

enum { invalid_value = 7, execution_failed = 13, not_supported = 15 };

// Matrix is a stack of column-major matrices.
struct Matrix {
  const void* at;
  cudaDataType type;
  bool transposed;
  long long lead, stride;

  long long place(int batch, int row, int col) const { return batch * stride + (transposed ? row * lead + col : col * lead + row); }
  bool holds(int rows, int cols) const { return lead >= (transposed ? cols : rows); }
  Span span(int batches, int rows, int cols) const {
    return {at, size_t(place(batches - 1, rows - 1, cols - 1) + 1) * (type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2)};
  }
  template <class T> T get(long long i) const {
    return type == CUDA_R_16BF ? from_bits<float>(uint32_t(static_cast<const uint16_t*>(at)[i]) << 16) : static_cast<const T*>(at)[i];
  }
};

template <class T> int gemm(cublasContext handle, int m, int n, int k, const void* scale, Matrix a, Matrix b, const void* keep, Matrix c, int batches, int compute) {
  if (m < 1 || n < 1 || k < 1 || batches < 1 || !a.holds(m, k) || !b.holds(k, n) || !c.holds(m, n)) return invalid_value;
  // Without a workspace the real library would allocate inside a graph.
  if (!handle.has_workspace || planted("refused:cublas")) return execution_failed;
  const T alpha = *static_cast<const T*>(scale) * T(planted("wrong:cublas") ? 1.25 : 1), beta = *static_cast<const T*>(keep);
  const auto factor = [=](T x) -> T {
    return compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? nearest_tf32(x) : compute == CUBLAS_COMPUTE_32F_FAST_16BF ? from_bits<float>(round_bf16(x) << 16) : x;
  };
  const CUresult result = enqueue_product(handle.stream, {a.span(batches, m, k), b.span(batches, k, n), c.span(batches, m, n)}, [=] {
    for (int batch = 0; batch < batches; batch++) {
      for (int col = 0; col < n; col++) {
        for (int row = 0; row < m; row++) {
          T sum = 0, &to = static_cast<T*>(const_cast<void*>(c.at))[c.place(batch, row, col)];
          for (int i = 0; i < k; i++) sum += factor(a.get<T>(a.place(batch, row, i))) * factor(b.get<T>(b.place(batch, i, col)));
          to = alpha * sum + (beta == 0 ? 0 : beta * to);
        }
      }
    }
  });
  return result == CUDA_SUCCESS ? 0 : int(execution_failed);
}

}  // namespace

int cublasCreate_v2(cublasHandle_t* handle) { return *handle = new cublasContext, 0; }
int cublasSetWorkspace_v2(cublasHandle_t handle, void*, size_t) { return handle->has_workspace = true, 0; }
int cublasSetStream_v2(cublasHandle_t handle, CUstream stream) { return handle->stream = stream, handle->has_workspace = false, 0; }

const char* cublasGetStatusName(int status) {
  return status == invalid_value ? "CUBLAS_STATUS_INVALID_VALUE" : status == not_supported ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

int cublasGemmStridedBatchedEx(cublasHandle_t handle, int trans_a, int trans_b, int m, int n, int k, const void* alpha, const void* a, int type_a, int lda,
                               long long stride_a, const void* b, int type_b, int ldb, long long stride_b, const void* beta, void* c, int type_c, int ldc,
                               long long stride_c, int batches, int compute, int algo) {
  const bool wide = compute == CUBLAS_COMPUTE_64F, narrow = type_a == CUDA_R_16BF && compute == CUBLAS_COMPUTE_32F;
  if (algo != CUBLAS_GEMM_DEFAULT || type_a != type_b || type_c != (wide ? int(CUDA_R_64F) : CUDA_R_32F) || (type_a != type_c && !narrow)) return not_supported;
  return (wide ? gemm<double> : gemm<float>)(*handle, m, n, k, alpha, {a, type_a, trans_a == CUBLAS_OP_T, lda, stride_a},
                                             {b, type_b, trans_b == CUBLAS_OP_T, ldb, stride_b}, beta, {c, type_c, false, ldc, stride_c}, batches, compute);
}

int cublasGemmEx(cublasHandle_t handle, int trans_a, int trans_b, int m, int n, int k, const void* alpha, const void* a, int type_a, int lda, const void* b,
                 int type_b, int ldb, const void* beta, void* c, int type_c, int ldc, int compute, int algo) {
  return cublasGemmStridedBatchedEx(handle, trans_a, trans_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, compute, algo);
}
