package cpu

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// The body multiplies by a matrix from both sides, sums two products, and updates that matrix in place.
func TestLoopsWithMatrixVectorProducts(t *testing.T) {
	const n = 37
	inner := ir.NewBuilder(ir.Float64)
	x, m, fixed := inner.Input("x", ir.Shape{n, 1}), inner.Input("m", ir.Shape{n, n}), inner.Input("fixed", ir.Shape{n, n})
	both := inner.Add(inner.MatMul(m, x, false, false), inner.MatMul(fixed, x, false, false))
	next := inner.Apply(ir.Tanh, inner.Add(both, inner.MatMul(m, x, true, false)))
	body, err := inner.Func([]*ir.Node{x, m, fixed}, []*ir.Node{next, inner.Add(m, inner.Scale(0.01, inner.MatMul(x, x, false, true)))})
	if err != nil {
		t.Fatal(err)
	}
	b := ir.NewBuilder(ir.Float64)
	inputs := b.InputsLike(body.Inputs(), "")
	f, err := b.Func(inputs, b.Loop(&ir.Scan{Body: body, Count: 5, Carries: 2}, inputs...))
	if err != nil {
		t.Fatal(err)
	}
	if p, err := (plan.Target{Strided: true}).Build(f, 0); err != nil || strings.Count(p.String(), "product 1 x") != 2 {
		t.Fatalf("want two products with a vector: %v\n%v", err, p)
	}
	random, args := rand.New(rand.NewPCG(1, 2)), make([][]float64, len(inputs))
	for i, in := range inputs {
		for range in.Shape.Size() {
			args[i] = append(args[i], 0.1*random.NormFloat64())
		}
	}
	want, err := interp.Run(f, args, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, level := range kernel.Levels() {
		device, _ := New(level, 0)
		session, err := backend.Open(device, f)
		if err != nil {
			t.Fatal(err)
		}
		got, err := session.Floats(1, args...)
		if err != nil || !floats.EqualApprox(got[0], want[0], 1e-12) || !floats.EqualApprox(got[1], want[1], 1e-12) {
			t.Errorf("%s: the loop differs from the interpreter (%v)", level, err)
		}
	}
}
