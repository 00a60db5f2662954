package expr_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

// falling returns derivative k of x^p.
func falling(p float64) func(x float64, k int) float64 {
	return func(x float64, k int) float64 {
		y := math.Pow(x, p-float64(k))
		for i := range k {
			y *= p - float64(i)
		}
		return y
	}
}

// tanhDerivative differentiates a polynomial in t = tanh x, by t' = 1 - t^2.
func tanhDerivative(x float64, k int) (y float64) {
	p := floats{0, 1}
	for range k {
		next := make(floats, len(p)+1)
		for i := 1; i < len(p); i++ {
			next[i-1] += float64(i) * p[i]
			next[i+1] -= float64(i) * p[i]
		}
		p = next
	}
	for i, c := range p {
		y += c * math.Pow(math.Tanh(x), float64(i))
	}
	return y
}

// product multiplies a start by exp(c x) for each c, in a loop.
func product(start, x value, c ...float64) value {
	last, _ := expr.Scan(func(carry, step []value) (_, _ []value) {
		return []value{carry[0].Mul(x.Mul(step[0]).Exp())}, nil
	}, []value{start}, x.Graph().Vector(c...))
	return last[0]
}

func TestTaylorAndItsGradientHaveTheClosedForms(t *testing.T) {
	const order, speed = 7, -0.5
	exponential := func(x float64, k int) float64 { return math.Exp2(float64(k)) * math.Exp(2*x) }
	wave := func(x float64, k int) float64 { return math.Sin(x + float64(k)*math.Pi/2) }
	logistic := func(x float64, k int) float64 {
		if k == 0 {
			return 1 / (1 + math.Exp(-x))
		}
		return tanhDerivative(x/2, k) / math.Exp2(float64(k+1))
	}
	for name, c := range map[string]struct {
		f    formula
		want func(x float64, order int) float64
	}{
		"tanh":        {value.Tanh, tanhDerivative},
		"sigmoid":     {value.Sigmoid, logistic},
		"softmax":     {func(x value) value { return expr.Stack(1, x.Mul(2), x).Softmax(1).At(1, 0) }, logistic},
		"a root":      {value.Sqrt, falling(0.5)},
		"a power":     {func(x value) value { return x.Log().Mul(1.3).Exp() }, falling(1.3)},
		"a quotient":  {func(x value) value { return x.Mul(3).Exp().Div(x.Exp()) }, exponential},
		"half angles": {func(x value) value { return x.Div(2).Sin().Mul(x.Div(2).Cos()).Mul(2) }, wave},
		"a rule":      {func(x value) value { return sine(x, 0) }, wave},
		"a product of matrices": {func(x value) value {
			return x.Exp().Unsqueeze(1).Unsqueeze(1).MatMul(x.Exp().Unsqueeze(1).Unsqueeze(1)).Sum(1, 2)
		}, exponential},
		"a checkpoint":         {func(x value) value { return expr.Checkpoint(value.Tanh, x) }, tanhDerivative},
		"a scan":               {func(x value) value { return product(x.Mul(0).Add(1), x, 1, 0.75, 0.25) }, exponential},
		"a branch that is NaN": {func(x value) value { return expr.Where(x.Less(10), x.Mul(2).Exp(), x.Sub(10).Sqrt()) }, exponential},
	} {
		g := expr.New(tensor.Float64)
		x, at := g.Input("x", g.Axis("rows")), floats{0.7, 1.4}
		series := expr.Taylor(c.f, x, speed, order)
		series = append(series, series[order].Mul(speed).Gradient(x)[0])
		got, err := evaluate(t, expr.Stack(1, series[0], series[1:]...), engine.Tensors{"x": dense(at, 2)})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for i, y := range elements(got) {
			k := i % len(series)
			if want := c.want(at[i/len(series)], k) * math.Pow(speed, float64(k)); numtest.Far(y, want, 1e-9*max(1, math.Abs(want))) {
				t.Errorf("derivative %d of %s is %v, want %v", k, name, y, want)
			}
		}
	}
}

// along differentiates f so many times, each along a new constant.
func along(f formula, order int, direction ...float64) formula {
	if order == 0 {
		return f
	}
	return along(func(x value) value {
		_, slope := expr.JVP(f, x, x.Graph().Vector(direction...))
		return slope
	}, order-1, direction...)
}

// count returns how often an op is in what f is compiled from, loops' bodies included.
func count(f *engine.Function, op ir.Op) int {
	return strings.Count(must((*ir.Func)(f).Collected()).String(), " = "+op.String()+"[")
}

func TestAResidualOfOrderFourTakesSixProductsALayer(t *testing.T) {
	for name, activation := range map[string]formula{
		"tanh": value.Tanh, "sine": value.Sin, "cosine": value.Cos, "GELU": value.GELU, "SiLU": value.SiLU, "softplus": value.Softplus,
		"softmax":  func(x value) value { return x.Softmax(1) },
		"rational": func(x value) value { return x.Div(x.Square().Add(1).Sqrt()) },
	} {
		// products counts those of the loss, and of its gradient.
		products := func(layers int) (forward, both int) {
			g := expr.New(tensor.Float32)
			in := []value{g.Input("points", g.Axis("rows"), 2), g.Input("first", 2, 3)}
			for i := range layers {
				in = append(in, g.Input(fmt.Sprint("w", i), 3, 3))
			}
			u := func(x value) value {
				for _, w := range in[1:] {
					x = activation(x.MatMul(w))
				}
				return x
			}
			p := in[0]
			residual := along(u, 1, 1, 0)(p).Add(u(p).Mul(along(u, 1, 0, 1)(p))).Add(along(u, 2, 0, 1)(p)).Add(expr.Taylor(u, p, g.Vector(0, 1), 4)[4])
			loss := must(g.Function(in, residual.Square().Mean()))
			return count(loss, ir.MatMul), count(must(loss.Grad()), ir.MatMul)
		}
		forward2, both2 := products(2)
		if forward3, both3 := products(3); forward3-forward2 != 6 || both3-both2 > 18 {
			t.Errorf("a layer with %s takes %d products, and %d with its gradient; want 6 and at most 18", name, forward3-forward2, both3-both2)
		}
	}
}

func TestNestedJVPsCostWhatTaylorModeDoesHoweverTheyAreWritten(t *testing.T) {
	const order = 5
	recurrent := func(x, w value) value {
		_, states := expr.Scan(func(h, x []value) (_, _ []value) {
			next := []value{h[0].MatMul(w).Add(x[0]).Tanh()}
			return next, next
		}, []value{x.Graph().Zeros(1, 2)}, x.Unsqueeze(1))
		return states[0].Squeeze(1)
	}
	for name, c := range map[string]struct {
		net  func(x, w value) value
		op   ir.Op
		want int
	}{
		"dense":        {func(x, w value) value { return x.Sin().MatMul(w).Tanh().MatMul(w) }, ir.MatMul, 2 * (order + 1)},
		"both moving":  {func(x, w value) value { return x.Sin().MatMul(w.Add(x.Sum()).Exp()).Tanh() }, ir.MatMul, (order + 1) * (order + 2) / 2},
		"two loops":    {func(x, w value) value { return recurrent(recurrent(x, w), w) }, ir.MatMul, 2 * (order + 1)},
		"a checkpoint": {func(x, w value) value { return expr.Checkpoint(func(x value) value { return recurrent(x, w) }, x) }, ir.MatMul, order + 1},
		"a convolution": {func(x, w value) value {
			return x.Exp().Reshape(1, 1, 3, 2).Conv(w.Reshape(1, 1, 2, 2), expr.Window{}).Tanh()
		}, ir.Conv, order + 1},
	} {
		g := expr.New(tensor.Float64)
		x, w := g.Input("x", 3, 2), g.Input("w", 2, 2)
		in, u := []value{x, w}, func(x value) value { return c.net(x, w).Sin() }
		f, direction := must(g.Function(in, u(x))), floats{0.5, -1, 0.5, -1, 0.5, -1}

		nested, imported, args := f, f, in
		for range order {
			nested, args = must(must(nested.JVP(0)).Select(1)), append(args, g.Const(dense(direction, 3, 2)))
			graph := G.NewGraph()
			nodes := G.Nodes{must(ops.Input(graph, tensor.Float64, "x", 3, 2)), must(ops.Input(graph, tensor.Float64, "w", 2, 2))}
			imported = must(engine.Import(nodes, must(must(imported.JVP(0)).Apply(nodes[0], nodes[1], G.NewConstant(dense(direction, 3, 2))))[1]))
		}
		ways := map[string]*engine.Function{
			"expr.JVP":        must(g.Function(in, along(u, order, 0.5, -1)(x))),
			"expr.Taylor":     must(g.Function(in, expr.Taylor(u, x, g.Vector(0.5, -1), order)[order])),
			"Function.JVP":    must(g.Function(in, g.Call(nested, args...)[0])),
			"Function.Taylor": must(g.Function(in, g.Call(must(f.Taylor(order, 0)), args[:3]...)[order])),
			"Gorgonia":        imported,
		}
		// With a direction of its own for each JVP, nothing is shared or collected.
		values := []tensor.Tensor{dense(floats{0.1, -0.2, 0.3, 0.4, -0.6, 0.2}, 3, 2), dense(floats{0.1, -0.4, 0.3, 0.2}, 2, 2)}
		apart := values
		for range order {
			apart = append(apart, dense(direction, 3, 2))
		}
		want := elements(must(must(engine.Compile(nested, nil)).Run(apart...))[0])
		for way, f := range ways {
			if got := count(f, c.op); got != c.want {
				t.Errorf("%s by %s takes %d products, want %d", name, way, got, c.want)
			}
			expect(t, name+" by "+way, elements(must(must(engine.Compile(f, nil)).Run(values...))[0]), want)
		}
	}
}

func TestDerivativesOfSeveralOrdersShareOneLoop(t *testing.T) {
	gradient := func(wrap func(layer formula, x value) value) (products int, values floats) {
		g := expr.New(tensor.Float64)
		p, w := g.Input("points", 3, 2), g.Input("w", 2, 2)
		layer := func(x value) value { return x.Sin().MatMul(w) }
		u := func(x value) value { return wrap(layer, wrap(layer, x.Exp()).Tanh()) }
		residual := along(u, 1, 1, 0)(p).Add(u(p).Mul(along(u, 1, 0, 1)(p))).Add(along(u, 2, 0, 1)(p)).Add(along(u, 4, 0, 1)(p))
		loss := must(g.Function([]value{p, w}, residual.Square().Mean()))
		args := []tensor.Tensor{dense(floats{0.1, -0.2, 0.3, 0.4, -0.6, 0.2}, 3, 2), dense(floats{0.1, -0.4, 0.3, 0.2}, 2, 2)}
		for _, out := range must(must(engine.Compile(must(loss.ValueAndGrad()), nil)).Run(args...)) {
			values = append(values, elements(out)...)
		}
		return count(loss, ir.MatMul), values
	}
	_, want := gradient(func(layer formula, x value) value { return layer(layer(x)) })
	scan := func(layer formula, x value) value {
		last, _ := expr.Scan(func(h, _ []value) (_, _ []value) { return []value{layer(h[0])}, nil }, []value{x}, x.Graph().Arange(2))
		return last[0]
	}
	for name, wrap := range map[string]func(formula, value) value{
		"scans": scan,
		"checkpointed scans": func(layer formula, x value) value {
			return expr.Checkpoint(func(x value) value { return scan(layer, x) }, x)
		},
	} {
		products, got := gradient(wrap)
		if expect(t, "the loss and its gradient through "+name, got, want); products != 12 {
			t.Errorf("two %s hold %d products, want 12", name, products)
		}
	}
}

func TestADerivativeThatIsOnlyReportedLeavesTheGradientAlone(t *testing.T) {
	g := expr.New(tensor.Float64)
	x, w := g.Input("x", 2), g.Input("w")
	u := func(x value) value {
		last, _ := expr.Scan(func(h, _ []value) (_, _ []value) { return []value{h[0].Mul(w).Add(1)}, nil }, []value{x.Sqrt()}, g.Arange(2))
		return last[0]
	}
	f := must(g.Function([]value{x, w}, u(x).Sum(), expr.Taylor(u, x, 1, 2)[2])) // which is infinite at 0
	got := must(must(engine.Compile(must(f.Grad(1)), nil)).Run(dense(floats{0, 4}, 2), tensor.New(tensor.FromScalar(3.0))))
	expect(t, "the gradient of the sum of w^2 sqrt(x) + w + 1", elements(got[0]), floats{14})
}

func TestTaylorRefusesAnOrderThatThereIsNot(t *testing.T) {
	for _, order := range []int{-1, math.MaxInt} {
		g := expr.New(tensor.Float64)
		x := g.Input("x", 2)
		_, err := must(g.Function([]value{x}, x.Exp())).Taylor(order)
		mentions(t, err, "the order", fmt.Sprint(order))
		_ = expr.Taylor(value.Exp, x, 1, order)[0]
		mentions(t, g.Err(), "taylor_test.go", "the order")
	}
}
