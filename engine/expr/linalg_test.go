package expr_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/finite"
)

func normal(seed uint64, shape ...int) *tensor.Dense {
	return dense(backendtest.Normal(rand.New(rand.NewPCG(seed, 0)), ir.Float64, tensor.Shape(shape).TotalSize()), shape...)
}

// tame turns any square matrices into ones whose symmetric parts are positive definite, with eigenvalues apart.
func tame(x value) value {
	g, n := x.Graph(), x.Len(-1)
	return x.Sin().Mul(0.3).Div(g.Full(n).Float().Sqrt()).Add(g.Identity(n).Mul(g.Arange(n).Add(1)))
}

// at returns a formula of one input, at a value.
func at(t *testing.T, x *tensor.Dense, formula func(x value) value) floats {
	t.Helper()
	return elements(must(evaluate(t, formula(expr.New(tensor.Float64).Input("x", x.Shape()...)), engine.Tensors{"x": x})))
}

func TestLinearAlgebraHasItsClosedForms(t *testing.T) {
	const half = math.Sqrt2 / 2
	positive, swapping := dense(floats{4, 1, 3, 10}, 2, 2), dense(floats{0, 2, 3, 1}, 2, 2) // the first stands for 4, 2, 2, 10
	solve := func(s expr.Structure) func(value) value {
		return func(a value) value { return a.Solve(a.Graph().Vector(8, 22), s) }
	}
	for name, c := range map[string]struct {
		a       *tensor.Dense
		formula func(a value) value
		want    floats
	}{
		"Cholesky":         {positive, value.Cholesky, floats{2, 0, 1, 3}},
		"a positive solve": {positive, solve(expr.Positive), floats{1, 2}},
		"a lower solve":    {positive, solve(expr.Lower), floats{2, 1.6}},
		"an upper solve":   {positive, solve(expr.Upper), floats{1.45, 2.2}},
		"a general solve":  {swapping, solve(expr.General), floats{6, 4}},
		"a transposed one": {positive, func(a value) value { return solve(expr.Upper)(a.T()) }, floats{0.35, 2.2}},
		"an inverse":       {swapping, func(a value) value { return a.Inverse(expr.General) }, floats{-1. / 6, 1. / 3, 0.5, 0}},
		"a positive one":   {positive, func(a value) value { return a.Inverse(expr.Positive).Mul(36) }, floats{10, -2, -2, 4}},
		"determinants": {positive, func(a value) value {
			return expr.Stack(0, a.LogDet(expr.General), a.LogDet(expr.Positive), a.LogDet(expr.Lower)).Exp()
		}, floats{37, 36, 40}},
		"signs": {dense(floats{0, 2, 3, 1, 0, -2, 3, 1, 1, 2, 2, 4}, 3, 2, 2), func(a value) value {
			return expr.Concat(0, a.DetSign(expr.General), a.LogDet(expr.General))
		}, floats{-1, 1, 0, math.Log(6), math.Log(6), -inf}},
		"eigenpairs": {dense(floats{5, 0, 4, 2}, 2, 2), func(a value) value {
			w, v := a.Eigh()
			return expr.Concat(0, w, v.Flatten(0).Mul(math.Sqrt(5)))
		}, floats{1, 6, -1, 2, 2, 1}},
		"the top one": {dense(floats{2, 1, 1, 2}, 2, 2), func(a value) value {
			w, v := a.EighTop(1)
			return expr.Concat(0, w, v.Flatten(0))
		}, floats{3, half, half}},
		"the gradient of a determinant": {swapping, func(a value) value {
			return expr.Grad(func(a value) value { return a.LogDet(expr.General).Exp().Mul(a.DetSign(expr.General)) }, a)
		}, floats{1, -3, -2, 0}},
	} {
		expect(t, name, at(t, c.a, c.formula), c.want)
	}
}

func TestHighDerivativesOfALogDeterminantAreTracesOfPowers(t *testing.T) {
	// A has the eigenvalues 1 and 3, and the k-th derivative of log det(I + tA) at 0 is -(-1)^k (k-1)! tr A^k.
	for _, s := range []expr.Structure{expr.General, expr.Positive} {
		expect(t, "the derivatives", at(t, dense(floats{2, 1, 1, 2}, 2, 2), func(a value) value {
			logDet := func(x value) value { return x.LogDet(s) }
			// Over a diagonal matrix's elements d, the Laplacian is minus the sum of 1/d^2.
			laplacian := expr.Laplacian(func(d value) value { return logDet(a.Graph().Identity(2).Mul(d)) }, a.At(0, 0))
			return expr.Stack(0, laplacian, expr.Taylor(logDet, a.Graph().Identity(2), a, 5)...)
		}), floats{-1.25, 0, 4, -10, 56, -492, 5856})
	}
}

func TestASolveBroadcastsAsAProductDoes(t *testing.T) {
	for _, shapes := range [][2][]int{{{3, 3}, {2, 3, 4}}, {{2, 3, 3}, {3}}, {{2, 1, 3, 3}, {4, 3, 2}}, {{4, 3, 3}, {2, 1, 3, 1}}, {{1, 1}, {5, 1, 1}}} {
		g := expr.New(tensor.Float64)
		a, y := tame(g.Const(normal(1, shapes[0]...))), g.Const(normal(2, shapes[1]...))
		got, want := a.Solve(y, expr.General), a.Inverse(expr.General).MatMul(y)
		if !slices.Equal(got.Shape(), want.Shape()) {
			t.Fatalf("shapes %v give %v, want %v: %v", shapes, got, want, g.Err())
		}
		expect(t, "the error", elements(must(evaluate(t, got.Sub(want).Abs().Max(), nil))), floats{0})
	}
}

func TestMatricesAndTheirStacksMayVary(t *testing.T) {
	for _, axis := range []string{"rows", "points"} {
		g := expr.New(tensor.Float64)
		x := g.Input("x", g.Axis(axis))
		// I + xx' has the determinant 1 + |x|^2, which is also its top eigenvalue, along x.
		a := g.Identity(x.Len(0)).Add(x.Unsqueeze(1).Mul(x))
		top, _ := a.EighTop(1)
		each := x.Reshape(-1, 1, 1).Mul(g.Identity(2)).LogDet(expr.Positive).Sum()
		y := expr.Stack(0, a.LogDet(expr.General).Exp(), top.Sum(), x.Div(a.Solve(x, expr.Positive)).Mean(), top.Gradient(x)[0].Sum(), each.Exp())
		expect(t, axis, elements(must(evaluate(t, y, engine.Tensors{"x": counting(2)}))), floats{6, 6, 6, 6, 4})
		expect(t, axis, elements(must(evaluate(t, y, engine.Tensors{"x": counting(3)}))), floats{15, 15, 15, 12, 36})
	}
}

func TestRepeatedEigenvaluesGiveATrueDerivativeOrNone(t *testing.T) {
	// 2I + uu' with |u|^2 = 14 has the eigenvalues 2, 2 and 16, and rounding parts the first two.
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		gradient := func(f func(a value) value) floats {
			g := expr.New(dtype)
			u := g.Vector(1, 2, 3)
			return elements(must(evaluate(t, expr.Grad(f, g.Identity(3).Mul(2).Add(u.Unsqueeze(1).Mul(u)).Div(7).Mul(7)), nil)))
		}
		squares := func(a value) value { w, _ := a.Eigh(); return w.Square() }
		if got, want := gradient(squares), (floats{6, 4, 6, 4, 12, 12, 6, 12, 22}); !(backendtest.Distance(got, want, 0) < 1e-5) {
			t.Errorf("the gradient of the squared eigenvalues is %v, want %v", got, want)
		}
		// v[0]^2 moves as 2 v[0] e'(I - vv') dA v / 14, with v = u / sqrt(14).
		top := gradient(func(a value) value { _, v := a.EighTop(1); return v.At(0, 0).Square().Mul(14 * 14 * 14) })
		if want := (floats{26, 24, 36, 24, -8, -12, 36, -12, -18}); !(backendtest.Distance(top, want, 0) < 1e-5) {
			t.Errorf("the gradient of the top eigenvector is %v, want %v", top, want)
		}
		for name, f := range map[string]func(a value) value{
			"a tied eigenvector":  func(a value) value { _, v := a.Eigh(); return v.At(1, 0).Sin() },
			"a second derivative": func(a value) value { return expr.Grad(squares, a).Sin() },
		} {
			if got := gradient(f); finite.All(got...) {
				t.Errorf("%s in %v gives %v, which cannot be trusted", name, dtype, got)
			}
		}
	}
}

func TestLinearAlgebraRefusesWhatItCannotTake(t *testing.T) {
	for want, build := range map[string]func(g *expr.Graph) value{
		"(2, 3) is no square matrix": func(g *expr.Graph) value { return g.Zeros(2, 3).Cholesky() },
		"(3) is no square matrix":    func(g *expr.Graph) value { return g.Zeros(3).LogDet(expr.Lower) },
		"for shape (2)":              func(g *expr.Graph) value { return g.Identity(3).Solve(g.Zeros(2), expr.General) },
		"for shape ()":               func(g *expr.Graph) value { return g.Identity(3).Solve(g.Zeros(), expr.General) },
		"for shape (4, 3, 1)":        func(g *expr.Graph) value { return g.Zeros(2, 3, 3).Solve(g.Zeros(4, 3, 1), expr.General) },
		"no structure 9":             func(g *expr.Graph) value { return g.Identity(3).Inverse(9) },
		"no 4 eigenvalues":           func(g *expr.Graph) value { w, _ := g.Identity(3).EighTop(4); return w },
		"is not positive definite":   func(g *expr.Graph) value { return g.Identity(3).Neg().Cholesky() },
		"is singular":                func(g *expr.Graph) value { return g.Full(1.0, 3, 3).Inverse(expr.General) },
	} {
		_, err := evaluate(t, build(expr.New(tensor.Float32)), nil)
		mentions(t, err, "linalg_test.go:", want)
	}
	g := expr.New(tensor.Float32)
	model := must(g.Model(expr.Outputs{"y": g.Input("a", 2, 2).Cholesky()}))
	mentions(t, onnx.Save(model, t.TempDir()+"/model.onnx"), "linalg_test.go:", "ONNX has no factorisations")
	if w := at(t, dense(floats{1, inf, 0, 1}, 2, 2), func(a value) value { w, _ := a.Eigh(); return w }); !math.IsNaN(w[0]) || !math.IsNaN(w[1]) {
		t.Errorf("a matrix that is not finite has the eigenvalues %v", w)
	}
}

func TestAStepThatMeetsABadMatrixChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		outputs func(w, a value) (loss, report value)
		want    error
	}{
		"in the loss": {func(w, a value) (value, value) { return a.Mul(w).LogDet(expr.Positive), w }, expr.ErrNotPositive},
		"in the gradient": {func(w, a value) (value, value) {
			return a.Mul(w).LogDet(expr.General).Exp(), w
		}, expr.ErrSingular},
		"in a checkpoint of another output": {func(w, a value) (value, value) { return w, expr.Checkpoint(value.Cholesky, a) }, expr.ErrNotPositive},
	} {
		g := expr.New(tensor.Float64)
		w, other, a := g.Input("w"), g.Input("other", 3), g.Input("a", 2, 2)
		loss, report := c.outputs(w.Exp(), a)
		f := must(g.Function([]value{w, other, a}, loss.Add(other.Sub(1).Square().Sum()), report))
		good, bad := dense(floats{2, 1, 1, 2}, 2, 2), dense(make(floats, 4), 2, 2)
		after := func(batches ...*tensor.Dense) (params floats) {
			tr := must(trainer.New(f, make([]trainer.Param, 2), trainer.Settings{}))
			defer tr.Close()
			for _, batch := range batches {
				if err := tr.Feed(batch); batch == bad && !errors.Is(err, c.want) || batch == good && err != nil {
					t.Errorf("%s: a step gave %v", name, err)
				}
			}
			for _, p := range tr.Params() {
				params = append(params, elements(must(p.Read()))...)
			}
			return params
		}
		if got, want := after(good, bad, good), after(good, good); !slices.Equal(got, want) {
			t.Errorf("%s: the parameters are %v, and without the bad step %v", name, got, want)
		}
	}
}

func TestALikelihoodAndItsGradientFactorOnce(t *testing.T) {
	g := expr.New(tensor.Float32)
	k, y := g.Input("k", 64, 64), g.Input("y", 64)
	loss := y.MatMul(k.Solve(y, expr.Positive)).Add(k.LogDet(expr.Positive))
	program := must(engine.Compile(must(g.Function([]value{k, y}, loss, loss.Gradient(k)[0])), nil)).String()
	if strings.Count(program, "factor of") != 1 || strings.Count(program, "invert of") != 1 || strings.Contains(program, "product 64 x 64 x 64") {
		t.Errorf("the program is\n%s", program)
	}
}

func TestASolveIsCalledInAGorgoniaGraphAndInARule(t *testing.T) {
	g := expr.New(tensor.Float64)
	a := g.Input("a", 2, 2)
	graph := G.NewGraph()
	v := must(ops.Input(graph, tensor.Float64, "v", 2, 2))
	y := must(G.Exp(must(must(g.Function([]value{a}, a.LogDet(expr.Positive))).Apply(v))[0]))
	program := must(engine.Compile(must(must(engine.Import(G.Nodes{v}, y)).Grad()), nil))
	expect(t, "the gradient", elements(must(program.Run(dense(floats{4, 2, 2, 10}, 2, 2)))[0]), floats{10, -2, -2, 4})

	expect(t, "the rule's transpose", at(t, dense(floats{0, 2, 3, 1}, 2, 2), func(a value) value {
		return expr.Grad(func(x value) value {
			return x.WithDerivative(func(_ value, dx []value) value { return a.Solve(dx[0], expr.General) }, x)
		}, a.Graph().Zeros(2))
	}), floats{1. / 3, 1. / 3})
}
