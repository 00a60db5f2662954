package engine_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/numeric/numtest"
)

// Gorgonia v0.9.18 alone gets each case in this file wrong.

func counting() []float64 {
	values := make([]float64, 300)
	for i := range values {
		values[i] = float64(i)
	}
	return values
}

func TestDerivativesThatGorgoniaGetsWrong(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		cube := function(func(x G.Nodes) *G.Node { return must(G.Cube(x[0])) }, shape{})
		expect(t, "the second derivative of x^3 at 2", run(must(must(cube.Grad()).Grad()), b, []float64{2})[0], []float64{12})

		x := inputs(tensor.Float64, shape{2})
		first := must(G.Sum(must(G.Square(x[0]))))
		must(G.Grad(first, x...)) // leaves a derivative cached on x
		second := must(G.Sum(must(G.Add(must(G.HadamardProd(x[0], x[0])), x[0]))))
		expect(t, "a second gradient on one graph", run(must(must(engine.Import(x, second)).Grad()), b, []float64{1, 2})[0], []float64{3, 5})

		outer := function(func(x G.Nodes) *G.Node { return must(G.Sum(must(G.OuterProd(x[0], x[1])))) }, shape{2}, shape{2})
		expect(t, "an outer product's gradient", run(must(outer.Grad(0)), b, []float64{1, 2}, []float64{10, 20})[0], []float64{30, 30})

		softplus := function(func(x G.Nodes) *G.Node { return must(G.Sub(must(G.Softplus(x[0])), x[0])) }, shape{})
		if got := run(softplus, b, []float64{16.5})[0][0]; numtest.Far(got/math.Exp(-16.5), 1, 1e-6) {
			t.Errorf("softplus(16.5) - 16.5 is %v", got)
		}
	})
}

func TestInputsThatWouldMergeAreRefused(t *testing.T) {
	g := G.NewGraph()
	for _, name := range []string{"x", ""} {
		x, y := G.NewVector(g, tensor.Float64, G.WithShape(2), G.WithName(name)), G.NewVector(g, tensor.Float64, G.WithShape(2), G.WithName(name))
		if _, err := engine.Import(G.Nodes{x, y}, must(G.Sub(x, y))); err == nil {
			t.Errorf("two inputs named %q were imported", name)
		}
	}
	if _, err := ops.Input(g, tensor.Float64, "x", 2); err == nil || !strings.Contains(err.Error(), "already") {
		t.Errorf("a repeated input gave %v", err)
	}
}

func TestSafeConstructorsKeepNodesApart(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		other := counting()
		other[150]++
		constants := function(func(x G.Nodes) *G.Node {
			constant := func(values []float64) *G.Node {
				return must(ops.Const(x[0].Graph(), tensor.New(tensor.WithBacking(values))))
			}
			return must(G.Mul(must(G.Sub(constant(other), constant(counting()))), x[0]))
		}, shape{300})
		expect(t, "constants that differ in the middle", run(constants, b, counting())[0], []float64{150})

		slices := function(func(x G.Nodes) *G.Node {
			return must(G.Sub(must(ops.Slice(x[0], 0, 256, 258, 1)), must(ops.Slice(x[0], 0, 0, 2, 1))))
		}, shape{300})
		expect(t, "slices 256 apart", run(slices, b, counting())[0], []float64{256, 256})
	})
	g := G.NewGraph()
	narrow, wide := must(ops.Const(g, tensor.New(tensor.FromScalar(float32(0.5))))), must(ops.Const(g, tensor.New(tensor.FromScalar(0.5))))
	if narrow.Dtype() != tensor.Float32 || wide.Dtype() != tensor.Float64 {
		t.Errorf("0.5 in two types has %v and %v", narrow.Dtype(), wide.Dtype())
	}
}

func TestInputsWhoseHashesCollideAreRefused(t *testing.T) {
	g := G.NewGraph()
	x, y := G.NewScalar(g, tensor.Float64, G.WithName("x30858")), G.NewScalar(g, tensor.Float64, G.WithName("x1118326"))
	if x.Hashcode() != y.Hashcode() {
		t.Fatal("these names no longer collide")
	}
	if _, err := engine.Import(G.Nodes{x, y}, must(G.Sub(y, x))); err == nil || !strings.Contains(err.Error(), "rename one") {
		t.Errorf("got %v", err)
	}
}

func TestRunsLeaveTheirInputsAloneAndKeepNothing(t *testing.T) {
	f := function(func(x G.Nodes) *G.Node {
		return must(G.Mul(must(G.Transpose(x[1])), must(G.Add(must(G.Reshape(x[0], shape{2, 2})), x[1]))))
	}, shape{4}, shape{2, 2})
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		p, x, z := must(engine.Compile(f, b)), []float64{1, 2, 3, 4}, []float64{1, 1, 0, 1}
		first := must(p.Run(tensorsOf(f, x, z)...))[0]
		other, again := must(p.Run(tensorsOf(f, z, z)...))[0], must(p.Run(tensorsOf(f, x, z)...))[0]
		expect(t, "the first run", first.Float64s(), []float64{2, 3, 5, 8})
		expect(t, "a run on other values", other.Float64s(), []float64{2, 2, 2, 4})
		expect(t, "the first run, repeated", again.Float64s(), first.Float64s())
		expect(t, "the inputs", slices.Concat(x, z), []float64{1, 2, 3, 4, 1, 1, 0, 1})
	})
}

func TestAxesOfLengthOneSurvive(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		for _, s := range []shape{{3, 1}, {1, 3}, {3}, {1, 1}, {1, 3, 1}} {
			f := must(function(func(x G.Nodes) *G.Node { return must(G.Tanh(x[0])) }, s).VJP())
			if got := must(must(engine.Compile(f, b)).Run(tensorsOf(f, normal(f, 1)...)...))[0].Shape(); !slices.Equal(got, s) {
				t.Errorf("a gradient of shape %v came back as %v", []int(s), []int(got))
			}
		}
	})
	column := function(func(x G.Nodes) *G.Node { return must(ops.Slice(x[0], 1, 2, 3, 1)) }, shape{3, 4})
	if got := column.Outputs()[0]; !slices.Equal(got, shape{3, 1}) {
		t.Errorf("a slice of width 1 has shape %v", []int(got))
	}
}
