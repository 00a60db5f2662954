package expr_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/numtest"
)

// Each way to write a term of the rows' gradients must match its closed form, without storing them.
func TestPerExampleTermsAsUsersWriteThem(t *testing.T) {
	type V = expr.Value
	const rows, width = 24, 96
	kernel := func(x, d V) V { return x.MatMul(x.T()).Mul(d.MatMul(d.T())) }
	norms := func(x, d V) V { return x.Square().Sum(1).Mul(d.Square().Sum(1)).Sqrt() }
	clipped := func(x, d V) V { return x.T().MatMul(d.Div(norms(x, d).Maximum(1).Unsqueeze(1))) }
	for name, c := range map[string]struct {
		written func(j V) V
		want    func(x, d V) V
	}{
		"a multiply and a sum": {func(j V) V { return j.Unsqueeze(0).Mul(j.Unsqueeze(1)).Sum(2, 3) }, kernel},
		"a sum for each axis":  {func(j V) V { return j.Unsqueeze(0).Mul(j.Unsqueeze(1)).Sum(-1).Sum(-1) }, kernel},
		"einsum":               {func(j V) V { return expr.Einsum("nij,mij->nm", j, j) }, kernel},
		"nested maps": {func(j V) V {
			return expr.Map(func(a ...V) V { return expr.Map(func(b ...V) V { return a[0].Mul(b[0]).Sum() }, j) }, j)
		}, kernel},
		"a power":         {func(j V) V { return j.Flatten(1).Pow(2).Sum(1).Pow(0.5) }, norms},
		"a dot product":   {func(j V) V { return expr.Einsum("nij,nij->n", j, j).Sqrt() }, norms},
		"weights by rows": {func(j V) V { return expr.Einsum("n,nij->ij", j.Square().Sum(1, 2).Sqrt().Maximum(1).Reciprocal(), j) }, clipped},
		"a mean within a map": {func(j V) V {
			return expr.Map(func(g ...V) V { return g[0].Mul(g[0].Square().Sum().Sqrt().Reciprocal().Minimum(1)) }, j).Mean(0).Mul(rows)
		}, clipped},
	} {
		g := expr.New(tensor.Float64)
		wave := func(rate float64, shape ...int) V {
			return g.Arange(shape[0] * shape[1]).Mul(rate).Sin().Reshape(shape...)
		}
		x, w := wave(0.7, rows, width), wave(1.3, width, width).Mul(0.1)
		jacobian := expr.Map(func(row ...V) V { return expr.Grad(func(w V) V { return row[0].MatMul(w).Sin().Sum() }, w) }, x)
		want := c.want(x, x.MatMul(w).Cos())
		f, err := g.Function(nil, c.written(jacobian).Sub(want).Abs().Max().Div(want.Abs().Max()))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		program, err := engine.Compile(f, nil)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		miss := math.NaN()
		if out, err := program.Run(); err == nil {
			miss = out[0].ScalarValue().(float64)
		}
		if numtest.Far(miss, 0, 1e-12) || program.Bytes(rows) > 8*rows*width*width/3 {
			t.Errorf("%s is off by %v, and takes %d bytes:\n%v", name, miss, program.Bytes(rows), program)
		}
	}
}
