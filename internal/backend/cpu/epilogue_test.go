package cpu

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// layerWithSums is a product with a bias, an activation and a residual, stored twice and summed along the given axes.
func layerWithSums(t *testing.T, dtype ir.DType, left, right ir.Shape, axes ...[]int) *ir.Func {
	b := ir.NewBuilder(dtype)
	x, w := b.Input("x", left), b.Input("w", right)
	product := b.MatMul(x, w, false, true)
	bias, residual := b.Input("bias", product.Shape[len(left)-1:]), b.Input("residual", product.Shape)
	hidden := b.Apply(ir.Tanh, b.Scale(0.1, b.Add(product, bias)))
	out := []*ir.Node{hidden, b.Add(hidden, residual)}
	for _, along := range axes {
		out = append(out, b.ReduceAxes(ir.Sum, out[1], along...), b.ReduceAxes(ir.ReduceMax, hidden, along...))
	}
	return backendtest.Must(b.Func([]*ir.Node{x, w, bias, residual}, out))(t)
}

// outputsOf runs f once, and returns its first step too.
func outputsOf(t *testing.T, device *Device, f *ir.Func, rows int, args [][]float64) (outputs [][]float64, first step) {
	program := backendtest.Must(device.Compile(f, 0))(t)
	r := backendtest.Must(program.NewRunner())(t)
	var arrays []*backend.Array
	var views []backend.View
	for i, n := range slices.Concat(f.Inputs(), f.Outputs()) {
		array := backendtest.Must(backend.NewArray(device, f.DType(), n.Shape.Size().At(rows)))(t)
		if i < len(args) {
			if err := array.Write(0, args[i]); err != nil {
				t.Fatal(err)
			}
		}
		arrays, views = append(arrays, array), append(views, array.From(0))
	}
	if err := r.Run(rows, views); err != nil {
		t.Fatal(err)
	}
	for _, array := range arrays[len(args):] {
		outputs = append(outputs, backendtest.Must(array.Values())(t))
	}
	if text := program.String(); strings.Count(text, "<-") != 1 {
		t.Fatalf("the layer takes more than one step:\n%s", text)
	}
	return outputs, r.(*runner).steps[0]
}

func TestEpiloguesAreRightOnAnyNumberOfThreads(t *testing.T) {
	down, along, both := []int{0}, []int{1}, []int{0, 1}
	for name, c := range map[string]struct {
		left, right ir.Shape
		rows        int
		sums        [][]int
		inCells     bool
	}{
		"tall":                {ir.Shape{ir.Rows, 9}, ir.Shape{37, 9}, 1601, [][]int{down, along, both}, true},
		"several bands":       {ir.Shape{ir.Rows, 390}, ir.Shape{301, 390}, 311, [][]int{down, along, both}, true},
		"wide":                {ir.Shape{ir.Rows, 20}, ir.Shape{1100, 20}, 77, [][]int{down}, true},
		"wide, summed along":  {ir.Shape{ir.Rows, 20}, ir.Shape{1100, 20}, 77, [][]int{along}, false},
		"stack":               {ir.Shape{ir.Rows, 50, 7}, ir.Shape{ir.Rows, 21, 7}, 19, [][]int{{0, 1}, {2}}, true},
		"swapped":             {ir.Shape{ir.Rows, 90}, ir.Shape{130, 90}, 19, [][]int{down, along}, false},
		"dots":                {ir.Shape{ir.Rows, 200}, ir.Shape{70, 200}, 3, [][]int{both}, false},
		"cut along the depth": {ir.Shape{ir.Rows, 8300}, ir.Shape{19, 8300}, 35, [][]int{down}, false},
	} {
		if testing.Short() && name == "several bands" {
			continue
		}
		for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
			f := layerWithSums(t, dtype, c.left, c.right, c.sums...)
			args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, c.rows)
			want := backendtest.Expected(t, f, c.rows, args)
			for _, level := range kernel.Levels() {
				alone, first := outputsOf(t, backendtest.Must(New(level, 1))(t), f, c.rows, args)
				if s := first.(*productStep); s.Compiled() && s.after.inCells() != c.inCells {
					t.Errorf("%s, %s, %v: the epilogue ran another way", name, level, dtype)
				}
				shared, _ := outputsOf(t, backendtest.Must(New(level, 32))(t), f, c.rows, args)
				for i := range want {
					if d := backendtest.Distance(alone[i], want[i], 1); !(d <= backendtest.Tolerance(dtype)) {
						t.Errorf("%s, %s, %v: output %d is off by %.3g", name, level, dtype, i, d)
					}
					if !floats.Same(alone[i], shared[i]) {
						t.Errorf("%s, %s, %v: output %d depends on the threads", name, level, dtype, i)
					}
				}
			}
		}
	}
}
