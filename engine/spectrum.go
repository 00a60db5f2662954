package engine

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/numeric/linear"
)

// SpectrumSettings bounds a matrix-free estimate. The zero value works.
type SpectrumSettings struct {
	// Products is the most Hessian-vector products to take; 0 means 200.
	Products int
	// Seed chooses the random vectors.
	Seed uint64
}

func (s SpectrumSettings) resolve() (int, *rand.Rand, error) {
	if s.Products < 0 || s.Products == 1 {
		return 0, nil, fmt.Errorf("an estimate needs at least 2 products, not %d", s.Products)
	}
	return cmp.Or(s.Products, 200), rand.New(rand.NewPCG(s.Seed, 0)), nil
}

// Eigenpair is an estimate of an eigenvalue and its unit vector.
type Eigenpair struct {
	Value  float64
	Vector []float64
	// Residual is the norm of Hv - Value v. An eigenvalue lies within it of Value.
	Residual float64
}

// Extremes returns the least and the greatest eigenpair of the Hessian at x, by the
// restarted Lanczos method. Package curvature finds more of them, over a whole data set.
func (o *Objective) Extremes(x []float64, settings SpectrumSettings) (least, greatest Eigenpair, err error) {
	products, random, err := settings.resolve()
	if err != nil {
		return least, greatest, err
	}
	hessian, err := o.operator(x)
	if err != nil {
		return least, greatest, err
	}
	defer hessian.Free()
	tolerance := 1e-10
	if o.dtype == ir.Float32 {
		tolerance = 1e-5
	}
	found, err := lanczos.Eigenpairs(context.Background(), hessian, random, lanczos.Settings{Top: 1, Bottom: 1, Floor: tolerance, Products: products})
	if err != nil {
		return least, greatest, err
	}
	read := func(pair lanczos.Pair[linear.Vector]) Eigenpair {
		vector, failure := pair.Vector.Values()
		err = cmp.Or(err, failure)
		return Eigenpair{pair.Value, vector, pair.Residual}
	}
	least, greatest = read(found.Bottom[0]), read(found.Top[0])
	return least, greatest, err
}

// Trace returns the trace of the Hessian at x, and its standard error. It is
// exact if the products allowed cover the dimension, and else is Hutch++'s estimate.
func (o *Objective) Trace(x []float64, settings SpectrumSettings) (trace, standardError float64, err error) {
	products, random, err := settings.resolve()
	if err != nil {
		return 0, 0, err
	}
	hessian, err := o.operator(x)
	if err != nil {
		return 0, 0, err
	}
	defer hessian.Free()
	diagonal, err := hessian.Diagonal(context.Background(), linear.Probing{Products: products, Random: random})
	return diagonal.Trace.Value, diagonal.Trace.StandardError, err
}

// operator returns the Hessian at x.
func (o *Objective) operator(x []float64) (*linear.Operator, error) {
	args, err := o.arguments(x)
	if err != nil {
		return nil, err
	}
	hvp, err := o.hvp()
	if err != nil {
		return nil, err
	}
	return linear.NewOperator(hvp.inner.Device, linear.Sum{Term: hvp.inner.Func, Fixed: args, Batches: 1})
}
