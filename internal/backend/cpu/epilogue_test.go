package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

var withEpilogues = plan.Target{Strided: true, ProductEpilogues: true}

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

// outputsOf runs the plan of f for a target once, and returns its steps too.
func outputsOf(t *testing.T, device *Device, target plan.Target, f *ir.Func, rows int, args [][]float64) (outputs [][]float64, steps []step) {
	program := compiled{backendtest.Must(target.Build(f, 0))(t), device}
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
	return outputs, r.(*runner).steps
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
		if testing.Short() && c.left[1] > 300 {
			continue
		}
		for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
			f := layerWithSums(t, dtype, c.left, c.right, c.sums...)
			args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, c.rows)
			want := backendtest.Expected(t, f, c.rows, args)
			for _, level := range kernel.Levels() {
				alone, steps := outputsOf(t, backendtest.Must(New(level, 1))(t), withEpilogues, f, c.rows, args)
				if s := steps[0].(*productStep); len(steps) > 1 || s.Compiled() && s.after.inCells() != c.inCells {
					t.Errorf("%s, %s, %v: the epilogue ran another way", name, level, dtype)
				}
				shared, _ := outputsOf(t, backendtest.Must(New(level, 32))(t), withEpilogues, f, c.rows, args)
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

// randomLayer is a sum of one or two products, of any transposes and perhaps in a stack, with a random epilogue.
func randomLayer(t *testing.T, random *rand.Rand, dtype ir.DType) *ir.Func {
	length := func() ir.Dim { return ir.Dim(2 + random.IntN(4<<random.IntN(8))) }
	b, transA, transB := ir.NewBuilder(dtype), random.IntN(2) == 0, random.IntN(2) == 0
	var in []*ir.Node
	input := func(shape ir.Shape) *ir.Node {
		in = append(in, b.Input("x", shape))
		return in[len(in)-1]
	}
	stack := ir.Shape{3}[:random.IntN(4)/3]
	factor := func(rows, cols ir.Dim, transposed bool) *ir.Node {
		rows, cols = ir.Shape{rows, cols}.Matrix(transposed)
		return input(slices.Concat(stack, ir.Shape{rows, cols}))
	}
	m, n := 40+length(), 40+length()
	term := func(k ir.Dim) *ir.Node { return b.MatMul(factor(m, k, transA), factor(k, n, transB), transA, transB) }
	product := term(length())
	if random.IntN(3) == 0 {
		product = b.Add(product, term(3*length()))
	}
	shape, last := product.Shape, len(stack)+1
	y := b.Apply(ir.Tanh, b.Add(b.Scale(0.05, product), input(shape.With(random.IntN(last+1), 1))))
	z := b.Mul(y, b.Apply(ir.Exp, input(shape)))
	out := []*ir.Node{b.MatMul(z, input(slices.Concat(stack, ir.Shape{n, 2})), false, false)}
	for _, n := range []*ir.Node{product, y, b.ReduceAxes(ir.Sum, z, last), b.ReduceAxes(ir.Sum, z, last-1), b.Total(b.Square(z))} {
		if random.IntN(3) == 0 {
			out = append(out, n)
		}
	}
	return backendtest.Must(b.Func(in, out))(t)
}

func TestRandomEpiloguesAgreeWithThePlainPlan(t *testing.T) {
	cases := 60
	if testing.Short() {
		cases = 6
	}
	for seed := range cases {
		random, dtype := rand.New(rand.NewPCG(uint64(seed), 3)), []ir.DType{ir.Float32, ir.Float64}[seed%2]
		f := randomLayer(t, random, dtype)
		args := backendtest.Arguments(random, f, 1)
		run := func(level string, threads int, target plan.Target) [][]float64 {
			outputs, _ := outputsOf(t, backendtest.Must(New(level, threads))(t), target, f, 1, args)
			return outputs
		}
		want := run("", 1, plan.Target{})
		for _, level := range kernel.Levels() {
			alone, shared := run(level, 1, withEpilogues), run(level, 2+random.IntN(60), withEpilogues)
			for i := range want {
				if d := backendtest.Distance(alone[i], want[i], 1); !(d <= backendtest.Tolerance(dtype)) || !floats.Same(alone[i], shared[i]) {
					t.Fatalf("%s: output %d is off by %.3g, or depends on the threads\n%v", level, i, d, f)
				}
			}
		}
	}
}
