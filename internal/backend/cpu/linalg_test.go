package cpu_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
)

// residuals returns both sides of the equation that each method solves, for a normal matrix x and a Gram matrix of it.
func residuals(t *testing.T, dtype ir.DType, batch, n ir.Dim) *ir.Func {
	b := ir.NewBuilder(dtype)
	x := b.Input("x", ir.Shape{batch, n, n})
	identity := b.Broadcast(b.Identity(n), x.Shape)
	gram := b.Add(b.Scale(1/float64(n), b.MatMul(x, x, true, false)), identity)
	symmetric, l := b.Scale(0.5, b.Add(x, b.Transpose(x, 0, 2, 1))), b.Cholesky(gram)
	values, vectors := b.Eigen(x, n)
	times := func(x, y *ir.Node) *ir.Node { return b.MatMul(x, y, false, false) }
	return backendtest.Must(b.Func([]*ir.Node{x}, []*ir.Node{
		b.MatMul(l, l, false, true), gram,
		times(gram, b.MatrixInverse(gram, ir.Positive)), identity,
		times(gram, b.Solve(gram, x, ir.Positive)), x,
		times(x, b.Solve(x, times(x, gram), ir.General)), times(x, gram),
		times(symmetric, vectors), b.Mul(vectors, values),
		b.MatMul(vectors, vectors, true, false), identity,
	}))(t)
}

func TestLargeFactorisationsSolveTheirEquationsOnAnyThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("the conformance suite has smaller orders")
	}
	for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
		f := residuals(t, dtype, 2, 245)
		args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
		var first [][]float64
		for _, threads := range []int{1, 2, 7} { // the stack is shared out, and then each matrix
			got := backendtest.Must(backendtest.Must(backend.Open(backendtest.Must(cpu.New("", threads))(t), f))(t).Floats(1, args...))(t)
			if first == nil {
				first = got
			} else if !slices.EqualFunc(got, first, floats.Same) {
				t.Errorf("%v on %d threads differs from one", dtype, threads)
			}
		}
		for i := 0; i < len(first); i += 2 {
			if d := backendtest.Distance(first[i], first[i+1], 0); !(d < backendtest.Tolerance(dtype)/10) {
				t.Errorf("equation %d in %v is off by %.3g", i/2, dtype, d)
			}
		}
	}
}

// A smooth kernel's diagonal blocks are nearly singular, so a method that inverted them would fail here.
func TestCholeskyIsBackwardStable(t *testing.T) {
	const n, jitter = 60, 2e-5
	kernel := make([]float64, n*n)
	for i := range kernel {
		kernel[i] = math.Exp(-math.Pow(float64(i/n-i%n)/20, 2))
		if i/n == i%n {
			kernel[i] += jitter
		}
	}
	b := ir.NewBuilder(ir.Float32)
	k := b.Input("k", ir.Shape{n, n})
	f := backendtest.Must(b.Func([]*ir.Node{k}, []*ir.Node{b.MatMul(b.Cholesky(k), b.Cholesky(k), false, true)}))(t)
	got := backendtest.Must(backendtest.Must(backend.Open(cpu.OrDefault(nil), f))(t).Floats(1, kernel))(t)[0]
	if d := backendtest.Distance(got, kernel, 0); !(d < 5e-7) {
		t.Errorf("L L' is off by %.3g", d)
	}
}

func TestASteadyFactorisationAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs an order at which workers share a matrix")
	}
	device, f := backendtest.Must(cpu.New("", 2))(t), residuals(t, ir.Float32, 1, 140)
	var views []backend.View
	for _, n := range slices.Concat(f.Inputs(), f.Outputs()) {
		array := backendtest.Must(backend.NewArray(device, f.DType(), n.Shape.At(1)...))(t)
		backendtest.Must(0, array.Write(0, backendtest.Normal(rand.New(rand.NewPCG(1, 2)), f.DType(), int(n.Shape.Size()))))(t)
		views = append(views, array.From(0))
	}
	runner := backendtest.Must(backendtest.Must(device.Compile(f, 0))(t).NewRunner())(t)
	if count := testing.AllocsPerRun(3, func() { backendtest.Must(0, runner.Run(1, views))(t) }); count != 0 {
		t.Errorf("a run allocates %v times", count)
	}
}
