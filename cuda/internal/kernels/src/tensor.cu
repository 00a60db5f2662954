// The kernels for compute capability 8.0 and later.
#include "tensor.cuh"

#define LAYOUTS(name, Factors, BothTransposed)                                            \
  KERNEL(name##_nn_f32, ProductArgs, BlockSize, 2, tensor_product<Factors, false, false>) \
  KERNEL(name##_nt_f32, ProductArgs, BlockSize, 2, tensor_product<Factors, false, true>)  \
  KERNEL(name##_tn_f32, ProductArgs, BlockSize, 2, tensor_product<Factors, true, false>)  \
  KERNEL(name##_tt_f32, ProductArgs, BlockSize, 2, tensor_product<BothTransposed, true, true>)

// The rarest layout would run out of registers without its guard.
LAYOUTS(tensor_split, Split<false>, Split<true>)
LAYOUTS(tensor_tf32, TF32, TF32)
LAYOUTS(tensor_bf16, BF16, BF16)
