// Every kernel, under the name that kernels.Kernel.Name gives it.
#include "copy.cuh"
#include "fused.cuh"
#include "product.cuh"
#include "reduce.cuh"

KERNEL(fused_f32, FusedArgs, FusedWarps * Warp, 6, fused<float>)
KERNEL(fused_f64, FusedArgs, FusedWarps * Warp, 4, fused<double>)
KERNEL(combine_f32, CombineArgs, BlockSize, 4, combine<float>)
KERNEL(combine_f64, CombineArgs, BlockSize, 4, combine<double>)
KERNEL(copy_f32, CopyArgs, BlockSize, 4, copy<float>)
KERNEL(copy_f64, CopyArgs, BlockSize, 4, copy<double>)
KERNEL(threshold_f32, ThresholdArgs, MaxThreads, 1, threshold<float>)
KERNEL(threshold_f64, ThresholdArgs, MaxThreads, 1, threshold<double>)
KERNEL(product_small_f32, ProductArgs, 64, 8, product<float, 8, 1>)
KERNEL(product_small_f64, ProductArgs, 64, 8, product<double, 8, 1>)
KERNEL(product_large_f32, ProductArgs, BlockSize, 2, product<float, 16, 2>)
KERNEL(product_large_f64, ProductArgs, BlockSize, 2, product<double, 16, 1>)
