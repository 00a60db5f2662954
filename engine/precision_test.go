package engine_test

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/numeric/numtest"
)

// The Hessian of each loss is diag(p) - pp', and its gradient p less the first class.
func TestCrossEntropyKeepsItsDigitsWhenOneClassDominates(t *testing.T) {
	first := func(x *G.Node) *G.Node { return must(G.Sum(must(ops.Slice(x, 0, 0, 1, 1)))) }
	for name, loss := range map[string]func(x *G.Node) *G.Node{
		"CrossEntropy": func(x *G.Node) *G.Node { return must(ops.CrossEntropy(x, beside(x, tensor.New(tensor.FromScalar(0))))) },
		"LogSoftmax":   func(x *G.Node) *G.Node { return must(G.Neg(first(must(ops.LogSoftmax(x, 0))))) },
		"Softmax":      func(x *G.Node) *G.Node { return must(G.Neg(must(ops.Log(first(must(ops.Softmax(x, 0))))))) },
		"LogSumExp":    func(x *G.Node) *G.Node { return must(G.Sub(must(ops.LogSumExp(x, 0)), first(x))) },
	} {
		for _, logits := range [][]float64{{20, 0}, {0, 20}, {30, 1, -2}, {20, 20, 0}, {1, 1, 1}} {
			n, x := len(logits), inputs(tensor.Float32, shape{len(logits)})
			f := must(engine.Import(x, loss(x[0])))
			p, others := make([]float64, n), make([]float64, n)
			for i := range p {
				for j := range p {
					if j != i {
						others[i] += math.Exp(logits[j] - logits[i])
					}
				}
				p[i] = 1 / (1 + others[i])
			}
			for at, got := range run(must(f.Hessian(0)), nil, logits)[0] {
				i, j := at/n, at%n
				want := -p[i] * p[j]
				if i == j {
					want *= -others[i]
				}
				// Minus the logarithm of a small probability has terms near 1 that cancel.
				if exact := name != "Softmax" || p[0] > 0.9; exact && numtest.Far(got, want, 1e-5*math.Abs(want)) || numtest.Far(got, want, 1e-6) {
					t.Errorf("%s at %v: element (%d, %d) of the Hessian is %v, want %v", name, logits, i, j, got, want)
				}
			}
			if got, want := run(must(f.Grad()), nil, logits)[0][0], -p[0]*others[0]; name != "LogSumExp" && numtest.Far(got, want, -1e-5*want) {
				t.Errorf("%s at %v: the slope in the first logit is %v, want %v", name, logits, got, want)
			}
		}
	}
}

// Each function takes three steps over x with a weight w, and nothing that it gives depends on the last element of x.
func TestWhereKeepsANaNFromCrossingALoopsBorder(t *testing.T) {
	root := func(x, w *G.Node) *G.Node { return must(G.Sin(must(G.HadamardProd(must(G.Sqrt(x)), w)))) }
	where := func(condition, x *G.Node) *G.Node { return must(ops.Where(condition, x, G.NewConstant(0.5))) }
	wanted := func(x *G.Node) *G.Node { return beside(x, dense([]float64{1, 1, 0}, 3)) }
	// loop applies a step of (carry, x, condition, w), and gives the last carry and the stack.
	loop := func(step func(in G.Nodes) G.Nodes, start, x, w *G.Node) G.Nodes {
		in := inputs(tensor.Float64, shape{}, shape{}, shape{}, shape{})
		return must(must(must(engine.Import(in, step(in)...)).Loop(3, 1, 2)).Apply(start, x, wanted(x), w))
	}
	for name, build := range map[string]func(x, w *G.Node) *G.Node{
		"into a sequence": func(x, w *G.Node) *G.Node {
			return loop(func(in G.Nodes) G.Nodes { return G.Nodes{must(G.Mul(in[0], where(in[2], in[1])))} }, w, root(x, w), w)[0]
		},
		"into a fixed input": func(x, w *G.Node) *G.Node {
			last := root(must(G.Sum(must(ops.Slice(x, 0, 2, 3, 1)))), w)
			return loop(func(in G.Nodes) G.Nodes {
				return G.Nodes{must(G.Mul(in[0], where(must(G.Sub(in[2], in[2])), in[3])))}
			}, must(G.Sin(w)), x, last)[0]
		},
		"out of a stack, and its carry": func(x, w *G.Node) *G.Node {
			return where(wanted(x), loop(func(in G.Nodes) G.Nodes {
				next := must(G.Mul(in[0], root(in[1], in[3])))
				return G.Nodes{next, must(G.Tanh(next))}
			}, w, x, w)[1])
		},
		"out of the last carry": func(x, w *G.Node) *G.Node {
			last := loop(func(in G.Nodes) G.Nodes { return G.Nodes{must(G.Mul(in[0], root(in[1], in[3])))} }, w, x, w)[0]
			return must(G.Mul(must(G.Sin(w)), where(beside(x, tensor.New(tensor.FromScalar(0.0))), last)))
		},
		"from step to step": func(x, w *G.Node) *G.Node {
			x = must(G.Concat(0, must(ops.Slice(x, 0, 0, 3, 2)), must(ops.Slice(x, 0, 1, 2, 1))))
			return loop(func(in G.Nodes) G.Nodes { return G.Nodes{must(G.Mul(where(in[2], in[0]), root(in[1], in[3])))} }, w, x, w)[0]
		},
	} {
		f := function(func(x G.Nodes) *G.Node { return build(x[0], x[1]) }, shape{3}, shape{})
		for _, modes := range []string{"f", "r", "fr", "rf", "rr", "rrr"} {
			g := derive(f, 2, modes)
			args := normal(g, 1)
			args[0] = []float64{1, 2, 3}
			if modes == "r" || modes == "rr" {
				if err := g.CheckGradient(nil, tensorsOf(g, args...)...); err != nil {
					t.Errorf("%s after %s: %v", name, modes, err)
				}
			}
			want := slices.Concat(run(g, nil, args...)...)
			args[0][2] = -1
			expect(t, name+" after "+modes, slices.Concat(run(g, nil, args...)...), want)
		}
	}
}

func TestALongLoopsGradientKeepsItsDigits(t *testing.T) {
	const steps = 100_000
	in := inputs(tensor.Float32, shape{}, shape{})
	f := must(must(must(engine.Import(in, must(G.Add(in[0], must(G.Sin(in[1])))))).Loop(steps, 1, 0)).ValueAndGrad(1))
	if got := run(f, nil, []float64{0}, []float64{1}); numtest.Far(got[0][0]/steps, math.Sin(1), 2e-7) || numtest.Far(got[1][0]/steps, math.Cos(1), 2e-7) {
		t.Errorf("the sum and its slope are %v", got)
	}
}
