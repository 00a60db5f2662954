//go:build cudadrv

package nvidia

// #include "blas.h"
import "C"

import "github.com/violin/violin/cuda/internal/gpu"

type blas = C.struct_violin_blas

// LoadBLAS loads cuBLAS, or says why there is none.
func (c *Card) LoadBLAS() (whyNot string, err error) {
	var loaded *blas
	whyNot, err = c.load(library{"cuBLAS 12 or 13", "VIOLIN_CUBLAS", []string{"libcublas.so.13", "libcublas.so.12"}},
		func(path *C.char) *C.char { return C.violin_blas_open(&loaded, path, handle(c.stream)) })
	c.blas = loaded
	return whyNot, err
}

// multiply computes C' = B'A', since to cuBLAS a row-major matrix is its transpose.
func (c *Card) multiply(g gpu.Gemm) error {
	factors := [...]C.enum_violin_factors{gpu.Float32: C.violin_float32, gpu.TF32: C.violin_tf32, gpu.BFloat16: C.violin_bf16}[g.Precision]
	switch g.Size {
	case 2:
		factors = C.violin_stored_bf16
	case 8:
		factors = C.violin_float64
	}
	return c.complained("a product failed in cuBLAS", C.violin_blas_multiply(c.blas, factors, flag(g.TransB), flag(g.TransA), flag(g.Add),
		C.int(g.Batch), C.int(g.N), C.int(g.M), C.int(g.K), C.CUdeviceptr(g.B), C.CUdeviceptr(g.A), C.CUdeviceptr(g.C)))
}
