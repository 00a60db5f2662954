package ir_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
)

func dot(x, y [][]float64) (sum float64) {
	for i := range x {
		sum += floats.Dot(x[i], y[i])
	}
	return sum
}

func TestModesAgreeWithEachOtherAndWithDifferences(t *testing.T) {
	for seed := range uint64(120) {
		checkModes(t, backendtest.Must(backendtest.RandomGraph(seed, ir.Float64))(t), seed)
	}
}

// At each order up to three, and whatever modes came before, forward mode, reverse
// mode and central differences must give the same w'Jv.
func checkModes(t *testing.T, f *ir.Func, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	for order := range 3 {
		forward := backendtest.Must(backendtest.Differentiate(f, false))(t)
		reverse := backendtest.Must(backendtest.Differentiate(f, true))(t)
		n := len(f.Inputs())
		args := backendtest.Arguments(random, f, 1)
		v, w := backendtest.Arguments(random, forward, 1)[n:], backendtest.Arguments(random, reverse, 1)[n:]
		byForward := dot(w, backendtest.Expected(t, forward, 1, slices.Concat(args, v)))
		byReverse := dot(v, backendtest.Expected(t, reverse, 1, slices.Concat(args, w)))
		const h = 1e-6
		var byDifference float64
		for _, step := range []float64{h, -h} {
			moved := slices.Clone(args)
			for i := range v {
				moved[i] = floats.AddScaledTo(make([]float64, len(v[i])), args[i], step, v[i])
			}
			byDifference += dot(w, backendtest.Expected(t, f, 1, moved)) / (2 * step)
		}
		scale := 1 + math.Abs(byForward)
		if !(math.Abs(byForward-byReverse) < 1e-11*scale && math.Abs(byForward-byDifference) < 1e-6*scale) {
			t.Fatalf("seed %d, order %d: forward %v, reverse %v, differences %v\n%v", seed, order+1, byForward, byReverse, byDifference, f)
		}
		if f = forward; seed>>order&1 == 1 {
			f = reverse
		}
	}
}

func TestMapEqualsARunForEachRow(t *testing.T) {
	for seed := range uint64(120) {
		checkBatches(t, backendtest.Must(backendtest.RandomGraph(seed, ir.Float64))(t), seed)
	}
}

// checkBatches holds a batch, along the first axis and along the last, to a run for each row.
func checkBatches(t *testing.T, f *ir.Func, seed uint64) {
	const rows = 3
	if seed%2 == 1 {
		f = backendtest.Must(backendtest.Differentiate(f, true))(t)
	}
	byRows := backendtest.Must(backendtest.Batched(f, seed))(t)
	args := backendtest.Arguments(rand.New(rand.NewPCG(seed, 2)), byRows, rows)
	for _, batched := range []*ir.Func{byRows, byColumns(t, f, byRows)} {
		got := backendtest.Expected(t, batched, rows, args)
		for row := range rows {
			one := slices.Clone(args)
			for i, in := range batched.Inputs() {
				if size := len(args[i]) / rows; in.Shape.Varies() {
					one[i] = args[i][row*size:][:size]
				}
			}
			for i, want := range backendtest.Expected(t, f, 1, one) {
				if d := backendtest.Distance(got[i][row*len(want):][:len(want)], want, 1); !(d < 1e-12) {
					t.Fatalf("seed %d: output %d of row %d is off by %v\n%v", seed, i, row, d, batched)
				}
			}
		}
	}
}

// byColumns returns a function like byRows that uses MapColumns inside.
func byColumns(t *testing.T, f, byRows *ir.Func) *ir.Func {
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(byRows.Inputs(), "")
	args, mapped := slices.Clone(inputs), make([]bool, len(inputs))
	for i, in := range inputs {
		if mapped[i] = in.Shape.Varies(); mapped[i] {
			args[i] = b.MoveAxis(in, 0, len(in.Shape)-1)
		}
	}
	outputs := b.MapColumns(f, args, mapped, ir.Rows)
	for i, out := range outputs {
		outputs[i] = b.MoveAxis(out, len(out.Shape)-1, 0)
	}
	return backendtest.Must(b.Func(inputs, outputs))(t)
}

// Two batches with varying lengths, once fixed, must be the batches of those lengths.
func TestTwoVaryingAxesCanBeFixed(t *testing.T) {
	twice := func(f *ir.Func, inner, outer ir.Dim, seed uint64) *ir.Func {
		f = backendtest.Must(backendtest.Must(backendtest.Batched(f, seed))(t).Resize(ir.Lengths{ir.RowsName: inner}, f.DType()))(t)
		f = backendtest.Must(backendtest.Batched(backendtest.Must(backendtest.Differentiate(f, true))(t), seed+1))(t)
		return backendtest.Must(f.Resize(ir.Lengths{ir.RowsName: outer, "inner": 3}, f.DType()))(t)
	}
	functions := map[uint64]*ir.Func{}
	for op := range ir.OpCount {
		functions[uint64(op)] = backendtest.Must(backendtest.Example(op, ir.Float64))(t)
		functions[uint64(op+ir.OpCount)] = backendtest.Must(backendtest.RandomGraph(uint64(op), ir.Float64))(t)
	}
	for seed, f := range functions {
		late, early := twice(f, ir.Axis("inner"), 2, seed), twice(f, 3, 2, seed)
		args := backendtest.Arguments(rand.New(rand.NewPCG(seed, 3)), early, 1)
		got, want := backendtest.Expected(t, late, 1, args), backendtest.Expected(t, early, 1, args)
		if d := backendtest.Distance(slices.Concat(got...), slices.Concat(want...), 1); !(d < 1e-12) {
			t.Errorf("seed %d is off by %v\n%v", seed, d, f)
		}
	}
}
