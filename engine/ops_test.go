package engine_test

import (
	"maps"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// opCase is one op, which testdata/ops.py writes again in JAX under the same name.
type opCase struct {
	build       func(x G.Nodes) *G.Node
	shapes      []shape
	notGorgonia bool // its machine gets the op wrong, or cannot run it
	options     []G.VMOpt
}

func opCases() map[string]opCase {
	m := shape{3, 4}
	one := func(op func(*G.Node) (*G.Node, error)) opCase {
		return opCase{build: func(x G.Nodes) *G.Node { return must(op(x[0])) }, shapes: []shape{m}}
	}
	positive := func(x *G.Node) *G.Node { return must(G.Exp(x)) }
	ofPositive := func(op func(*G.Node) (*G.Node, error)) opCase {
		return one(func(x *G.Node) (*G.Node, error) { return op(positive(x)) })
	}
	two := func(op func(x, y *G.Node) (*G.Node, error), shapes ...shape) opCase {
		return opCase{build: func(x G.Nodes) *G.Node { return must(op(x[0], x[1])) }, shapes: shapes}
	}
	along := func(op func(*G.Node, ...int) (*G.Node, error), axes ...int) opCase {
		return opCase{build: func(x G.Nodes) *G.Node { return must(op(x[0], axes...)) }, shapes: []shape{{2, 3, 4}}}
	}
	on := func(op func(*G.Node, int) (*G.Node, error), axis int) opCase {
		return one(func(x *G.Node) (*G.Node, error) { return op(x, axis) })
	}
	broadcast := func(op func(x, y *G.Node, left, right []byte) (*G.Node, error), y shape, axis byte) opCase {
		return two(func(x, y *G.Node) (*G.Node, error) { return op(x, y, nil, []byte{axis}) }, m, y)
	}
	cases := map[string]opCase{
		"neg": one(G.Neg), "abs": one(G.Abs), "sign": one(G.Sign), "floor": one(G.Floor), "ceil": one(G.Ceil),
		"square": one(G.Square), "cube": one(G.Cube), "exp": one(G.Exp), "expm1": one(G.Expm1), "sin": one(G.Sin), "cos": one(G.Cos),
		"tanh": one(G.Tanh), "sigmoid": one(G.Sigmoid), "softplus": one(G.Softplus), "rectify": one(G.Rectify), "gelu": one(ops.GELU), "silu": one(ops.SiLU),
		"log": ofPositive(G.Log), "safe log": ofPositive(ops.Log), "log2": ofPositive(G.Log2), "log1p": ofPositive(G.Log1p),
		"sqrt": ofPositive(G.Sqrt), "inverse": ofPositive(G.Inverse), "inverse sqrt": ofPositive(G.InverseSqrt),
		"leaky relu":      one(func(x *G.Node) (*G.Node, error) { return G.LeakyRelu(x, 0.1) }),
		"safe leaky relu": one(func(x *G.Node) (*G.Node, error) { return ops.LeakyReLU(x, 0.1) }),
		"constant power":  one(func(x *G.Node) (*G.Node, error) { return G.Pow(x, G.NewConstant(3.0)) }),

		"add": two(G.Add, m, m), "sub": two(G.Sub, m, m), "mul": two(G.HadamardProd, m, m), "scale": two(G.Mul, m, shape{}),
		"div":   two(func(x, y *G.Node) (*G.Node, error) { return G.HadamardDiv(x, positive(y)) }, m, m),
		"power": two(func(x, y *G.Node) (*G.Node, error) { return G.Pow(positive(x), y) }, m, m),
		"min":   two(G.MinBetween, m, m), "max": two(G.MaxBetween, m, m), "atan2": two(ops.Atan2, m, m),
		"broadcast add": broadcast(G.BroadcastAdd, shape{1, 4}, 0), "broadcast sub": broadcast(G.BroadcastSub, shape{3, 1}, 1),
		"broadcast mul": broadcast(G.BroadcastHadamardProd, shape{4}, 0),

		"matrix product": two(G.Mul, m, shape{4, 2}), "matrix vector": two(G.Mul, m, shape{4}), "vector matrix": two(G.Mul, shape{3}, m),
		"dot": two(G.Mul, shape{4}, shape{4}), "outer": two(G.OuterProd, shape{3}, shape{4}),
		"tensordot": two(func(x, y *G.Node) (*G.Node, error) { return G.Tensordot([]int{1}, []int{0}, x, y) }, m, shape{4, 2}),
		"less":      two(func(x, y *G.Node) (*G.Node, error) { return G.Lt(x, y, true) }, m, m),
		"batched":   two(func(x, y *G.Node) (*G.Node, error) { return G.BatchedMatMul(x, y) }, shape{2, 3, 4}, shape{2, 4, 5}),

		"sum": along(G.Sum), "sum 1": along(G.Sum, 1), "sum 0 2": along(G.Sum, 0, 2), "mean": along(G.Mean), "mean 2": along(G.Mean, 2),
		"mean 0 1": along(G.Mean, 0, 1), "largest": along(G.Max), "largest 1": along(G.Max, 1), "transpose": along(G.Transpose, 2, 0, 1),
		"reshape":    one(func(x *G.Node) (*G.Node, error) { return G.Reshape(x, shape{2, 6}) }),
		"slice":      one(func(x *G.Node) (*G.Node, error) { return G.Slice(x, G.S(1, 3), G.S(2)) }),
		"safe slice": one(func(x *G.Node) (*G.Node, error) { return ops.Slice(x, 1, 0, 4, 3) }),
		"concat":     two(func(x, y *G.Node) (*G.Node, error) { return G.Concat(1, x, y, x) }, m, shape{3, 2}),
		"softmax":    one(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }),
		"softmax 0":  on(ops.Softmax, 0), "log softmax": on(ops.LogSoftmax, 1), "log sum exp": on(ops.LogSumExp, 0),
	}
	maps.Copy(cases, layerCases())
	return cases
}

// underSine imports the op inside a nonlinearity, so that even a linear op has higher derivatives.
func (c opCase) underSine() *engine.Function {
	return function(func(x G.Nodes) *G.Node { return must(G.Sin(c.build(x))) }, c.shapes...)
}

// derive applies forward (f) and reverse (r) mode in turn, in the first count inputs.
func derive(f *engine.Function, count int, modes string) *engine.Function {
	for _, mode := range modes {
		if mode == 'f' {
			f = must(f.JVP(ir.Axes(count)...))
		} else {
			f = must(f.VJP(ir.Axes(count)...))
		}
	}
	return f
}

func TestEveryOpHasTheDerivativesOfFiniteDifferences(t *testing.T) {
	for name, c := range opCases() {
		for _, modes := range []string{"", "f", "r", "fr", "rr"} { // the check adds an order
			f := derive(c.underSine(), len(c.shapes), modes)
			if err := f.CheckGradient(nil, tensorsOf(f, normal(f, 1)...)...); err != nil {
				t.Errorf("%s after %q: %v", name, modes, err)
			}
		}
	}
}

// onMachine runs the graph of y on Gorgonia's tape machine, and returns the outputs.
func onMachine(x G.Nodes, args []tensor.Tensor, y G.Nodes, options ...G.VMOpt) (outputs [][]float64, err error) {
	defer gorgon.Guard(&err)
	for i, value := range args {
		if err := G.Let(x[i], value); err != nil {
			return nil, err
		}
	}
	values := make([]G.Value, len(y))
	for i := range y {
		G.Read(y[i], &values[i])
	}
	if err := G.NewTapeMachine(y[0].Graph(), options...).RunAll(); err != nil {
		return nil, err
	}
	for _, value := range values {
		outputs = append(outputs, must(gorgon.FloatsOf(value)))
	}
	return outputs, nil
}

func TestEveryOpHasTheValueThatGorgoniaGivesIt(t *testing.T) {
	cases := opCases()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		if cases[name].notGorgonia {
			continue
		}
		x := inputs(tensor.Float64, cases[name].shapes...)
		y := cases[name].build(x)
		f := must(engine.Import(x, y))
		want, err := onMachine(x, tensorsOf(f, normal(f, 2)...), G.Nodes{y}, cases[name].options...)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		expect(t, name, run(f, nil, normal(f, 2)...)[0], want[0])
	}
}
