// Package backendtest is the test suite that every back end must pass. It holds a
// device to the plain evaluator of package interp.
package backendtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
)

// Effort scales the suite to a device's speed.
type Effort struct {
	Graphs int  // random graphs
	Large  bool // include shapes that overflow the caches
}

// Run tests a device in both element types.
func Run(t *testing.T, device backend.Device, effort Effort) {
	for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
		s := suite{device, dtype, effort}
		for _, part := range []struct {
			name string
			run  func(*testing.T)
		}{
			{"table", s.table}, {"pointwise", s.pointwise}, {"reductions", s.reductions}, {"layout", s.layout}, {"products", s.products},
			{"compounds", s.compounds}, {"threshold", s.threshold}, {"views", s.views}, {"state", s.state}, {"random", s.random},
			{"convolutions", s.convolutions}, {"pools", s.pools}, {"indexing", s.indexing}, {"bad indices", s.badIndices}, {"draws", s.draws},
			{"long sums", s.longSums}, {"linalg", s.linalg}, {"bad matrices", s.badMatrices},
		} {
			t.Run(fmt.Sprint(dtype, "/", part.name), part.run)
		}
	}
}

type suite struct {
	device backend.Device
	dtype  ir.DType
	Effort
}

// Tolerance is the relative error, by norm, that a type is held to.
func Tolerance(dtype ir.DType) float64 {
	if dtype == ir.Float32 {
		return 1e-4
	}
	return 1e-10
}

// Distance returns the norm of got - want over that of want, or over floor if that is greater.
func Distance(got, want []float64, floor float64) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	if d := floats.Distance(got, want, 2); d != 0 {
		return d / max(floats.Norm(want, 2), floor)
	}
	return 0
}

// Normal returns n standard normal values of a type.
func Normal(random *rand.Rand, dtype ir.DType, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = dtype.Round(random.NormFloat64())
	}
	return values
}

// Arguments returns normal values for the inputs of f.
func Arguments(random *rand.Rand, f *ir.Func, rows int) [][]float64 {
	var args [][]float64
	for _, in := range f.Inputs() {
		args = append(args, Normal(random, f.DType(), in.Shape.Size().At(rows)))
	}
	return args
}

// Must fails the test on an error.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Expected evaluates f plainly.
func Expected(t testing.TB, f *ir.Func, rows int, args [][]float64) [][]float64 {
	t.Helper()
	return Must(interp.Run(Must(f.Specialize(rows, f.DType()))(t), args, nil))(t)
}

// build returns the function of inputs with the given shapes.
func (s suite) build(t *testing.T, body func(b *ir.Builder, in []*ir.Node) []*ir.Node, shapes ...ir.Shape) *ir.Func {
	t.Helper()
	b := ir.NewBuilder(s.dtype)
	var in []*ir.Node
	for i, shape := range shapes {
		in = append(in, b.Input(fmt.Sprint("x", i), shape))
	}
	return Must(b.Func(in, body(b, in)))(t)
}

// compare runs one compiled program for each number of rows. It also checks that
// a second run agrees to the bit, and that other inputs are left alone.
func (s suite) compare(t *testing.T, f *ir.Func, state int, rowCounts ...int) {
	t.Helper()
	compiled := Must(s.device.Compile(f, state))(t)
	runner := Must(compiled.NewRunner())(t)
	defer runner.Free()
	for _, rows := range rowCounts {
		args := Arguments(rand.New(rand.NewPCG(uint64(rows), 7)), f, rows)
		want, got := Expected(t, f, rows, args), s.execute(t, runner, f, state, rows, args)
		for i := range want {
			if d := Distance(got[i], want[i], 1); !(d <= Tolerance(s.dtype)) {
				t.Fatalf("output %d is off by %.3g with %d rows\n%v\n%v", i, d, rows, f, compiled)
			}
		}
		if !slices.EqualFunc(got, s.execute(t, runner, f, state, rows, args), floats.Same) {
			t.Fatalf("a second run differs\n%v", f)
		}
	}
}

// execute puts a guard on either side of every argument, and NaN in the outputs.
func (s suite) execute(t *testing.T, runner backend.Runner, f *ir.Func, state, rows int, args [][]float64) [][]float64 {
	t.Helper()
	const guard = 12345
	contents := slices.Clone(args)
	for _, out := range f.Outputs()[state:] {
		contents = append(contents, slices.Repeat([]float64{math.NaN()}, out.Shape.Size().At(rows)))
	}
	arrays, views := make([]*backend.Array, len(contents)), make([]backend.View, len(contents))
	for i, values := range contents {
		arrays[i] = Must(backend.NewArray(s.device, s.dtype, len(values)+2))(t)
		defer arrays[i].Free()
		if err := arrays[i].Write(0, slices.Concat([]float64{guard}, values, []float64{guard})); err != nil {
			t.Fatal(err)
		}
		views[i] = arrays[i].From(1)
	}
	if err := runner.Run(rows, views); err != nil {
		t.Fatalf("%v\n%v", err, f)
	}
	var outputs [][]float64
	for i, array := range arrays {
		all := Must(array.Values())(t)
		values := all[1 : len(all)-1]
		switch {
		case all[0] != guard || all[len(all)-1] != guard:
			t.Fatalf("memory beside argument %d was overwritten\n%v", i, f)
		case i < state || i >= len(args):
			outputs = append(outputs, values)
		case !floats.Same(values, args[i]):
			t.Fatalf("input %d was modified\n%v", i, f)
		}
	}
	return outputs
}
