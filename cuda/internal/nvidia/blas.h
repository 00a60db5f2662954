// Our calls of cuBLAS. Each returns NULL, or what went wrong.
#include "shim.h"

struct violin_blas;

// violin_blas_open needs a current context.
const char *violin_blas_open(struct violin_blas **blas, const char *path, CUstream stream);

// What a product's factors are. Its sums and its result are doubles in the last case, and else floats.
enum violin_factors { violin_float32, violin_tf32, violin_bf16, violin_stored_bf16, violin_float64 };

// violin_blas_multiply takes dense column-major matrices.
const char *violin_blas_multiply(const struct violin_blas *blas, enum violin_factors factors, int trans_a, int trans_b, int add, int batch,
                                 int m, int n, int k, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c);
