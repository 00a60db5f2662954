package engine_test

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/search/domain"
)

func TestTheSpectrumMatchesADenseDecomposition(t *testing.T) {
	const dim = 60
	a := mat.NewSymDense(dim, domain.Gaussian(rand.New(rand.NewPCG(1, 1)), dim*dim))
	f := function(func(x G.Nodes) *G.Node {
		return must(G.Mul(must(G.Mul(x[0], must(G.Mul(x[1], x[0])))), G.NewConstant(0.5)))
	}, shape{dim}, shape{dim, dim})
	at := make([]float64, dim)
	o := must(engine.NewObjective(f, nil, 0, tensor.New(tensor.WithBacking(at)), must(engine.FromMat(a, tensor.Float64))))
	defer o.Close()
	if !mat.EqualApprox(must(o.Hessian(at)), a, 1e-12) || !mat.Equal(must(engine.ToMat(must(engine.FromMat(a, tensor.Float64)))), a) {
		t.Error("the matrix did not come back")
	}
	var dense mat.EigenSym
	dense.Factorize(a, false)
	least, greatest, err := o.Extremes(at, engine.SpectrumSettings{})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the extremes", []float64{least.Value, greatest.Value}, []float64{dense.Values(nil)[0], dense.Values(nil)[dim-1]})
	for _, pair := range []engine.Eigenpair{least, greatest} {
		if miss := domain.Moved(must(o.HVP(at, pair.Vector)), -pair.Value, pair.Vector); numtest.Far(floats.Norm(miss, 2), 0, 1e-7) || numtest.Far(floats.Norm(pair.Vector, 2), 1, 1e-9) {
			t.Errorf("the vector for %v is no unit eigenvector", pair.Value)
		}
	}
	for _, products := range []int{dim, 40} {
		trace, spread, err := o.Trace(at, engine.SpectrumSettings{Products: products})
		if err != nil || numtest.Far(trace, a.Trace(), 4*spread+1e-10) || (spread == 0) != (products == dim) {
			t.Errorf("%d products give the trace %v +- %v, want %v; %v", products, trace, spread, a.Trace(), err)
		}
	}
}

func TestNewtonsMethodSolvesRosenbrockThroughTheAdapter(t *testing.T) {
	f := function(func(v G.Nodes) *G.Node {
		x, y := must(ops.Slice(v[0], 0, 0, 1, 1)), must(ops.Slice(v[0], 0, 1, 2, 1))
		valley := must(G.Mul(must(G.Square(must(G.Sub(y, must(G.Square(x)))))), G.NewConstant(100.0)))
		return must(G.Add(valley, must(G.Square(must(G.Sub(x, G.NewConstant(1.0)))))))
	}, shape{2})
	start := []float64{-1.2, 1}
	problem := must(engine.NewObjective(f, nil, 0, tensorsOf(f, start)...)).Problem()
	if found := must(optimize.Minimize(problem, start, nil, &optimize.Newton{})); !floats.EqualApprox(found.X, []float64{1, 1}, 1e-8) || found.MajorIterations > 30 {
		t.Errorf("reached %v in %d iterations", found.X, found.MajorIterations)
	}
	if _, err := optimize.Minimize(problem, []float64{1, 2, 3}, nil, &optimize.Newton{}); err == nil {
		t.Error("a start of the wrong length was accepted")
	}
}
