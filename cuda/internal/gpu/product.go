package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// largeWork is the least number of multiply-adds that repays a call of cuBLAS, or a tile on tensor cores.
	largeWork = 1 << 24
	// shallow is an inner length up to which moving a float32 gradient to memory and
	// back should cost more than cuBLAS gains over our kernels.
	shallow = 1024
	// roundedShallow is the same for any other epilogue, if cuBLAS may round the factors. It saves two passes at most.
	roundedShallow = 256
	// maxLength leaves room for padding in the kernels' 32-bit indices.
	maxLength = math.MaxInt32 - 1<<10
)

// productStep picks a method, by shape.
type productStep struct {
	product
	tiled  tiledProduct
	blas   blasProduct
	method step
}

// product is what both methods know.
type product struct {
	*runner
	*plan.Product
	batch, m, n, k int // m over all blocks, and k over all terms
	large          bool
	then           *fusedStep // as a step of its own
	fused          *fusedStep // as it would run inside our kernel, or nil
	mayFuse, ends  bool       // whether then could run inside our kernel, and whether it does
}

func newProductStep(r *runner, p *plan.Product) (s *productStep, err error) {
	s = &productStep{product: product{runner: r, Product: p}}
	s.tiled.product, s.blas.product = &s.product, &s.product
	if p.Then != nil {
		s.then, err = newFusedStep(r, p.Then)
	}
	if inside := r.plan.Inside(p); err == nil && inside != nil && ptx.CanBeEpilogue(inside) {
		s.fused, err = newFusedStep(r, inside)
	}
	return s, err
}

// limit refuses lengths that the kernels cannot index.
func (m *machine) limit(lengths ...int) {
	if longest := slices.Max(lengths); longest > maxLength {
		m.refuse(fmt.Errorf("%s: an array has an axis of length %d, and the limit is %d", m.name, longest, maxLength))
	}
}

func (s *productStep) bind(rows int) {
	s.batch, s.m, s.n, s.k, s.ends = s.Batch.At(rows), 0, s.N.At(rows), 0, false
	for _, block := range s.Blocks {
		s.m += block.M.At(rows)
	}
	for _, term := range s.Blocks[0].Terms {
		s.k += term.K.At(rows)
	}
	s.limit(s.batch, s.m, s.n, s.k)
	s.large = s.options.Eager || float64(s.batch)*float64(s.m)*float64(s.n)*float64(s.k) >= largeWork
	s.mayFuse = s.fused != nil && s.options.has(Epilogues)
	if s.method = &s.tiled; s.prefersBLAS() {
		s.method = &s.blas
	}
	if s.method.bind(rows); s.then != nil && !s.ends {
		s.then.bind(rows)
		s.need(&s.produced, flag(!s.Stored)*s.m*s.n*s.size)
	}
}

// prefersBLAS keeps for our kernels what cuBLAS cannot do: an epilogue,
// and a bound on the rounding of a very long inner axis.
func (s *productStep) prefersBLAS() bool {
	if !s.options.has(BLAS) || !s.large || s.dtype == ir.Float32 && s.k > plan.LongInner {
		return false
	}
	tensor, precision := s.tiled.tiling().Kernel.OnTensorCores(), s.options.Precision
	limit := shallow
	if s.Stored && precision != Float32 {
		limit = roundedShallow
	}
	return !s.mayFuse || s.k > limit || s.dtype != ir.Float32 || !tensor && precision != Float32
}

func (s *productStep) run() {
	if s.method.run(); s.then != nil && !s.ends {
		s.then.run()
	}
}

// result returns where a block's elements go.
func (p *product) result(block *plan.Block) kernels.Address {
	if p.Then != nil && !p.Stored {
		return p.produced.at
	}
	return p.address(block.Out)
}
