package trainer_test

import (
	"math"
	"math/rand/v2"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The test net's sizes, which fill no vector.
const dim, width, rows = 19, 21, 11

// netLoss maps (W, v, rows of x, rows of y) to the mean of (v . tanh(W x) - y)^2, and the rows' errors.
func netLoss() *engine.Function {
	b := ir.NewBuilder(ir.Float64)
	w, v := b.Input("W", ir.Shape{width, dim}), b.Input("v", ir.Shape{width})
	x, y := b.Input("x", ir.Shape{ir.Rows, dim}), b.Input("y", ir.Shape{ir.Rows})
	predicted := b.ReduceAxes(ir.Sum, b.Mul(b.Apply(ir.Tanh, b.MatMul(x, w, false, true)), v), 1)
	errs := b.Sub(b.Reshape(predicted, y.Shape), y)
	return (*engine.Function)(must(b.Func([]*ir.Node{w, v, x, y}, []*ir.Node{b.Div(b.Total(b.Square(errs)), b.Count(ir.Rows)), errs})))
}

func normal(seed uint64, scale float64, shape ...int) *tensor.Dense {
	values := backendtest.Normal(rand.New(rand.NewPCG(seed, 0)), ir.Float64, tensor.Shape(shape).TotalSize())
	for i := range values {
		values[i] *= scale
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func netParams() []trainer.Param {
	return []trainer.Param{{Start: normal(1, 1/math.Sqrt(dim), width, dim)}, {Start: normal(2, 0.3, width)}}
}

// batch returns the data of a step. Every third one is shorter.
func batch(step int) []tensor.Tensor {
	count := rows - 4*(step%3/2)
	return []tensor.Tensor{normal(uint64(10+2*step), 1, count, dim), normal(uint64(11+2*step), 1, count)}
}

func train(t *testing.T, tr *trainer.Trainer, steps int) *trainer.Trainer {
	t.Helper()
	for range steps {
		check(t, tr.Feed(batch(tr.Steps())...))
	}
	return tr
}

func valuesOf(arrays []*engine.Array) (flat []float64) {
	for _, a := range arrays {
		flat = append(flat, must(a.Values())...)
	}
	return flat
}

func expect(t *testing.T, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d values, not %d", len(got), len(want))
	}
	for i := range want {
		if numtest.Far(got[i], want[i], tolerance) {
			t.Fatalf("value %d is %v, not %v", i, got[i], want[i])
		}
	}
}

// function imports what build makes of float64 inputs with these names, all of one shape
// but for the first so many, which are scalars.
func function(scalars int, shape []int, names []string, build func(x G.Nodes) G.Nodes) *engine.Function {
	g := G.NewGraph()
	var x G.Nodes
	for i, name := range names {
		if i < scalars {
			x = append(x, must(ops.Input(g, tensor.Float64, name)))
		} else {
			x = append(x, must(ops.Input(g, tensor.Float64, name, shape...)))
		}
	}
	return must(engine.Import(x, build(x)...))
}

// linear is the loss sum(w * g), whose gradient in w is g.
func linear(shape ...int) *engine.Function {
	return function(0, shape, []string{"w", "g"}, func(x G.Nodes) G.Nodes {
		return G.Nodes{must(G.Sum(must(G.HadamardProd(x[0], x[1]))))}
	})
}

func vector(values ...float64) *tensor.Dense { return tensor.New(tensor.WithBacking(values)) }

// rmsProp is torch.optim.RMSprop as a rule of the user's own.
func rmsProp() trainer.Rule {
	return trainer.Custom{Update: function(5, nil, []string{"rate", "step", "w", "g", "square"}, func(x G.Nodes) G.Nodes {
		square := must(G.Add(must(G.Mul(G.NewConstant(0.99), x[4])), must(G.Mul(G.NewConstant(0.01), must(G.Square(x[3]))))))
		step := must(G.Div(must(G.Mul(x[0], x[3])), must(G.Add(must(G.Sqrt(square)), G.NewConstant(1e-8)))))
		return G.Nodes{must(G.Sub(x[2], step)), square}
	})}
}

// recipe is a way to train the test net. testdata/optimisers.py knows each by its name.
type recipe struct {
	trainer.Settings
	first trainer.Param // how W is updated
}

func recipes() map[string]recipe {
	return map[string]recipe{
		"sgd":         {Settings: trainer.Settings{Rule: trainer.SGD{}, Rate: 0.02}},
		"momentum":    {Settings: trainer.Settings{Rule: trainer.SGD{Momentum: 0.9, WeightDecay: 0.01}, Rate: 0.01}},
		"nesterov":    {Settings: trainer.Settings{Rule: trainer.SGD{Momentum: 0.8, Nesterov: true}, Rate: 0.01}},
		"adam":        {},
		"adam tuned":  {Settings: trainer.Settings{Rule: trainer.Adam{Betas: [2]float64{0, 0.9}, Epsilon: 1e-3, WeightDecay: 0.1}, Rate: 0.01}},
		"adamw":       {Settings: trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0.01}, Rate: 0.01}},
		"rmsprop":     {Settings: trainer.Settings{Rule: rmsProp()}},
		"cosine":      {Settings: trainer.Settings{Rate: 0.01, Schedule: trainer.Schedule{Warmup: 10, Steps: 90, Final: 0.1}}},
		"linear":      {Settings: trainer.Settings{Rate: 0.01, Schedule: trainer.Schedule{Steps: 60, Decay: trainer.Linear, Final: 0.2}}},
		"exponential": {Settings: trainer.Settings{Rate: 0.01, Schedule: trainer.Schedule{Steps: 100, Decay: trainer.Exponential, Final: 0.05}}},
		"clip value":  {Settings: trainer.Settings{Rule: trainer.SGD{}, Rate: 0.05, ClipValue: 0.1}},
		"clip norm":   {Settings: trainer.Settings{Rule: trainer.SGD{}, Rate: 0.05, ClipNorm: 3}},
		"frozen":      {first: trainer.Param{Frozen: true}},
		"groups":      {first: trainer.Param{Rule: trainer.SGD{Momentum: 0.5}, RateScale: 7}},
		"projected":   {Settings: trainer.Settings{Rate: 0.01}, first: trainer.Param{Radius: 2}},
		"eg":          {first: trainer.Param{Rule: trainer.ExponentiatedGradient{}, Radius: 6, RateScale: 100}},
	}
}

func (r recipe) open(t *testing.T) *trainer.Trainer {
	params := netParams()
	r.first.Start = params[0].Start
	params[0] = r.first
	tr := must(trainer.New(netLoss(), params, r.Settings))
	t.Cleanup(tr.Close)
	return tr
}
