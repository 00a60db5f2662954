package expr_test

import (
	"fmt"
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

type formula = func(value) value

// derivative differentiates a pointwise f once for each bit of modes below its highest: 0 is forward, 1 reverse.
func derivative(f formula, modes int) formula {
	if modes == 1 {
		return f
	}
	return derivative(func(x value) value {
		if modes%2 == 1 {
			return expr.Grad(f, x)
		}
		_, slope := expr.JVP(f, x, 1)
		return slope
	}, modes/2)
}

// sine gives sin(x + k pi/2), with a value that hides its derivative and a rule that calls itself.
func sine(x value, k float64) value {
	return x.Add(k*math.Pi/2).Sin().StopGradient().WithDerivative(func(_ value, dx []value) value { return dx[0].Mul(sine(x, k+1)) }, x)
}

func TestDerivativesOfEveryOrderInEveryMixOfModes(t *testing.T) {
	exponential := func(x float64, k int) float64 { return math.Exp2(float64(k)) * math.Exp(2*x) }
	for name, c := range map[string]struct {
		f    formula
		want func(x float64, order int) float64
	}{
		"plain": {func(x value) value { return x.Mul(2).Exp() }, exponential},
		"a rule that reads its value": {func(x value) value {
			return x.StopGradient().Mul(2).Exp().WithDerivative(func(y value, dx []value) value { return y.Mul(dx[0]).Mul(2) }, x)
		}, exponential},
		"a rule that calls itself": {func(x value) value { return sine(x, 0) }, func(x float64, k int) float64 { return math.Sin(x + float64(k)*math.Pi/2) }},
		"a stop":                   {func(x value) value { return x.Exp().StopGradient().Mul(x.Exp()) }, func(x float64, _ int) float64 { return math.Exp(2 * x) }},
		"checkpoints": {func(x value) value {
			return expr.Checkpoint(func(y value) value { return expr.Checkpoint(value.Exp, y).Mul(x.Exp()) }, x)
		}, exponential},
		"a scan": {func(x value) value {
			last, _ := expr.Scan(func(carry, step []value) (_, _ []value) {
				return []value{carry[0].Mul(x.Mul(step[0]).Exp())}, nil
			}, []value{x.Mul(0.5).Exp()}, x.Graph().Vector(1, 0.25, 0.25))
			return last[0]
		}, exponential},
		"a branch that is NaN": {func(x value) value { return expr.Where(x.Less(10), x.Mul(2).Exp(), x.Sub(10).Sqrt()) }, exponential},
	} {
		for modes := 1; modes < 16; modes++ {
			g, order := expr.New(tensor.Float64), int(math.Log2(float64(modes)))
			got, err := evaluate(t, derivative(c.f, modes)(g.Input("x", g.Axis("rows"))), engine.Tensors{"x": dense(floats{0.3, -1}, 2)})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			expect(t, fmt.Sprintf("%s in the modes %b", name, modes), elements(got), floats{c.want(0.3, order), c.want(-1, order)})
		}
		g := expr.New(tensor.Float64)
		got := must(evaluate(t, expr.Laplacian(func(p value) value { return c.f(p).Sum() }, g.Input("x", g.Axis("rows"), 2)), engine.Tensors{"x": dense(floats{0.3, -1, 0, 0}, 2, 2)}))
		expect(t, "the Laplacian of "+name, elements(got), floats{c.want(0.3, 2) + c.want(-1, 2), 2 * c.want(0, 2)})
	}
}

func TestAStraightThroughRuleReplacesTheDerivative(t *testing.T) {
	g := expr.New(tensor.Float64)
	x, w := g.Input("x", 2), g.Param("w", expr.Constant(3), 2)
	y := x.Mul(w).Round().WithDerivative(func(_ value, d []value) value { return d[0].Mul(w).Add(d[1].Mul(x)) }, x, w)
	gradients := y.Square().Gradient(w, x)
	got := must(evaluate(t, expr.Concat(0, gradients[0], gradients[1]), engine.Tensors{"x": dense(floats{0.4, 0.6}, 2)}))
	expect(t, "the gradients", elements(got), floats{0.8, 2.4, 6, 12})
}

func TestARuleIsLinearAndEndsSomewhere(t *testing.T) {
	for _, rule := range []formula{value.Square, func(dx value) value { return dx.Add(1) }, func(dx value) value { return dx.Clamp(-1, 1) }} {
		x := expr.New(tensor.Float64).Input("x")
		x.WithDerivative(func(_ value, dx []value) value { return rule(dx[0]) }, x)
		mentions(t, x.Graph().Err(), "linear")
	}
	x := expr.New(tensor.Float64).Input("x")
	derivative(func(x value) value { return sine(x, 0) }, 1<<9)(x)
	mentions(t, x.Graph().Err(), "higher order")
}

func TestAScanFollowsAVaryingLength(t *testing.T) {
	g := expr.New(tensor.Float64)
	x, decay := g.Input("x", g.Axis("time"), g.Axis("rows")), g.Param("decay", expr.Constant(0.5))
	_, sums := expr.Scan(func(sum, x []value) (_, _ []value) {
		sum[0] = sum[0].Mul(decay).Add(x[0])
		return sum, sum
	}, []value{g.Zeros(x.Len(1))}, x)
	model := must(g.Model(expr.Outputs{"sums": sums[0], "slope": sums[0].At(0, -1).Gradient(decay)[0]}))
	out := must(model.Run(engine.Tensors{"x": counting(3, 1)}))
	expect(t, "three steps", append(elements(out["sums"]), elements(out["slope"])...), floats{1, 2.5, 4.25, 3})
	out = must(model.Run(engine.Tensors{"x": counting(1, 2)}))
	expect(t, "one step", append(elements(out["sums"]), elements(out["slope"])...), floats{1, 2, 0})
}

func TestRandomValuesDifferByStepAndNotByPass(t *testing.T) {
	g := expr.New(tensor.Float64)
	x := g.Input("x", 3, 50)
	noisy := func(x value) value { return x.Mul(g.RandomUniform(x.Shape()...)) }
	_, steps := expr.Scan(func(_, x []value) (_, _ []value) { return nil, []value{noisy(x[0])} }, nil, x)
	for name, y := range map[string]value{
		"Scan": steps[0], "Map": expr.Map(func(x ...value) value { return noisy(x[0]) }, x), "Checkpoint": expr.Checkpoint(noisy, x),
	} {
		out := must(must(g.Model(expr.Outputs{"draws": y.Div(x), "gradient": y.Gradient(x)[0], "rows": y.Div(x).Var(0).Min()})).Run(engine.Tensors{"x": counting(3, 50)}))
		expect(t, "the gradient under "+name, elements(out["gradient"]), elements(out["draws"]))
		if variance := elements(out["rows"])[0]; !(variance > 1e-9) {
			t.Errorf("under %s the rows draw alike: %v", name, variance)
		}
	}
}
