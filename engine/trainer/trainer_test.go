package trainer_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
)

// With a constant gradient g from a start w, each rule has a closed form.
func TestRulesOnAConstantGradient(t *testing.T) {
	const steps, rate = 5, 0.1
	w, g := []float64{0.5, -0.25}, []float64{3, -4}
	along := func(size float64, direction ...float64) []float64 {
		return floats.AddScaledTo(make([]float64, 2), w, -rate*size, direction)
	}
	shrunk := math.Pow(1-rate*0.5, steps)
	for name, c := range map[string]struct {
		trainer.Settings
		want []float64
	}{
		"sgd":        {trainer.Settings{Rule: trainer.SGD{}}, along(steps, g...)},
		"momentum":   {trainer.Settings{Rule: trainer.SGD{Momentum: 0.5}}, along(2*steps-2+2.0/32, g...)},
		"nesterov":   {trainer.Settings{Rule: trainer.SGD{Momentum: 0.5, Nesterov: true}}, along(2*steps-1+1.0/32, g...)},
		"adam":       {trainer.Settings{}, along(steps, 1, -1)},
		"adamw":      {trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0.5}}, []float64{shrunk*w[0] - 2*(1-shrunk), shrunk*w[1] + 2*(1-shrunk)}},
		"no decay":   {trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0}}, along(steps, 1, -1)},
		"clip value": {trainer.Settings{Rule: trainer.SGD{}, ClipValue: 3.5}, along(steps, 3, -3.5)},
		"clip norm":  {trainer.Settings{Rule: trainer.SGD{}, ClipNorm: 1}, along(steps, 0.6, -0.8)},
		"warm-up":    {trainer.Settings{Rule: trainer.SGD{}, Schedule: trainer.Schedule{Warmup: 2, Steps: 2, Final: 0.2}}, along(0.5+1+1+0.6+0.2, g...)},
	} {
		t.Run(name, func(t *testing.T) {
			c.Rate = rate
			tr := must(trainer.New(linear(2), []trainer.Param{{Start: vector(w...)}}, c.Settings))
			for range steps {
				check(t, tr.Feed(vector(g...)))
			}
			expect(t, valuesOf(tr.Params()), c.want, 1e-6)
		})
	}
}

func TestExponentiatedGradientFromTheCentre(t *testing.T) {
	params := []trainer.Param{{Start: vector(0, 0), Radius: 2, Rule: trainer.ExponentiatedGradient{}}}
	tr := must(trainer.New(linear(2), params, trainer.Settings{Rate: 0.5}))
	for range 2 {
		check(t, tr.Feed(vector(1, -2)))
	}
	total := 1 + 2*math.Cosh(1) + 2*math.Cosh(2)
	expect(t, valuesOf(tr.Params()), []float64{-4 * math.Sinh(1) / total, 4 * math.Sinh(2) / total}, 1e-12)
}

func TestAStepGivesTheOutputsFromBeforeItsUpdate(t *testing.T) {
	tr, evaluate := recipe{}.open(t), must(engine.Compile(netLoss(), nil))
	if _, err := tr.Loss(); err == nil || tr.Outputs() != nil {
		t.Error("there is a loss before any step")
	}
	for step := range 4 {
		want := must(evaluate.Run(append([]tensor.Tensor{must(tr.Params()[0].Read()), must(tr.Params()[1].Read())}, batch(step)...)...))
		train(t, tr, 1)
		expect(t, append(valuesOf(tr.Outputs()), must(tr.Loss())), slices.Concat(want[0].Float64s(), want[1].Float64s(), want[0].Float64s()), 1e-12)
	}
}

func TestEveryPointwiseUpdateEndsItsProductAndAllocatesNothing(t *testing.T) {
	for name, r := range recipes() {
		tr := r.open(t)
		x, y := must(engine.Upload(nil, batch(0)[0])), must(engine.Upload(nil, batch(0)[1]))
		if allocations := testing.AllocsPerRun(16, func() { check(t, tr.Step(x, y)) }); allocations != 0 {
			t.Errorf("%s: a step makes %v allocations", name, allocations)
		}
		// The others need a whole row or the whole gradient first, or have none.
		if fused := !slices.Contains([]string{"clip norm", "frozen", "projected", "eg"}, name); fused && !strings.Contains(tr.String(), "then fused") {
			t.Errorf("%s: the update is not fused:\n%v", name, tr)
		}
	}
}

func TestBackendsAgree(t *testing.T) {
	for _, name := range []string{"cosine", "rmsprop", "eg"} {
		r := recipes()[name]
		want := valuesOf(train(t, r.open(t), 3).Params())
		r.Backend = engine.Gorgonia()
		expect(t, valuesOf(train(t, r.open(t), 3).Params()), want, 1e-10)
	}
}

func TestAParameterThatFollowsAnOutput(t *testing.T) {
	loss := function(3, nil, []string{"w", "total", "x"}, func(x G.Nodes) G.Nodes {
		return G.Nodes{must(G.Mul(x[0], x[2])), must(G.Add(x[1], x[0]))}
	})
	tr := must(trainer.New(loss, []trainer.Param{{}, {Output: 1}}, trainer.Settings{Rule: trainer.SGD{}, Rate: 1, NoOutputs: true}))
	for x := range 5 {
		check(t, tr.Feed(tensor.New(tensor.FromScalar(float64(x)))))
	}
	expect(t, valuesOf(tr.Params()), []float64{-(0 + 1 + 2 + 3 + 4), -(0 + 0 + 1 + 3 + 6)}, 0)
}

func TestARuleOfTheParametersOwnShape(t *testing.T) {
	normalised := function(2, []int{2}, []string{"rate", "step", "w", "g"}, func(x G.Nodes) G.Nodes {
		size := must(G.Div(must(G.Add(x[0], x[1])), must(G.Sqrt(must(G.Sum(must(G.Square(x[3]))))))))
		return G.Nodes{must(G.Sub(x[2], must(G.Mul(size, x[3]))))}
	})
	tr := must(trainer.New(linear(2), []trainer.Param{{}}, trainer.Settings{Rule: trainer.Custom{Update: normalised}, Rate: 2}))
	for range 2 {
		check(t, tr.Feed(vector(3, -4)))
	}
	expect(t, valuesOf(tr.Params()), []float64{-0.6 * 5, 0.8 * 5}, 1e-12)
}

func TestResetStartsAfreshFromWhatWasWritten(t *testing.T) {
	for _, name := range []string{"cosine", "projected", "eg"} {
		want := valuesOf(train(t, recipes()[name].open(t), 4).State())
		tr := train(t, recipes()[name].open(t), 2)
		for i, p := range netParams() {
			check(t, tr.Params()[i].Write(p.Start))
		}
		check(t, tr.Reset())
		expect(t, valuesOf(train(t, tr, 4).State()), want, 0)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	rule := func(scalars int, shape []int, outputs func(G.Nodes) G.Nodes) trainer.Settings {
		return trainer.Settings{Rule: trainer.Custom{Update: function(scalars, shape, []string{"rate", "step", "w", "g"}, outputs)}}
	}
	for want, c := range map[string]struct {
		params []trainer.Param
		trainer.Settings
	}{
		"no parameter to train":        {params: []trainer.Param{{Frozen: true}}},
		"too few for 5":                {params: make([]trainer.Param, 5)},
		"parameter x: its shape (rows": {params: make([]trainer.Param, 3)},
		"parameter v: the array is":    {params: []trainer.Param{{}, {Start: vector(1)}}},
		"parameter W: its spread":      {params: []trainer.Param{{Radius: math.NaN()}}},
		"no output 2":                  {params: []trainer.Param{{}, {Output: 2}}},
		"but output 1 has":             {params: []trainer.Param{{}, {Output: 1}}},
		"parameter W: exponentiated":   {Settings: trainer.Settings{Rule: trainer.ExponentiatedGradient{}}},
		"nil *trainer.Adam":            {Settings: trainer.Settings{Rule: (*trainer.Adam)(nil)}},
		"W: the rule is a nil":         {params: []trainer.Param{{Rule: (*trainer.Custom)(nil)}}},
		"the rate":                     {Settings: trainer.Settings{Rate: math.Inf(1)}},
		"momentum from 0":              {Settings: trainer.Settings{Rule: trainer.SGD{Momentum: 1}}},
		"betas from 0":                 {Settings: trainer.Settings{Rule: trainer.AdamW{Betas: [2]float64{0.9, 1}}}},
		"unknown decay":                {Settings: trainer.Settings{Schedule: trainer.Schedule{Steps: 1, Decay: "steps"}}},
		"needs Steps":                  {Settings: trainer.Settings{Schedule: trainer.Schedule{Decay: trainer.Linear}}},
		"this size needs":              {Settings: trainer.Settings{Rows: 1 << 40}},
		"function is nil":              {Settings: trainer.Settings{Rule: trainer.Custom{}}},
		"4 inputs and 2 outputs":       {Settings: rule(4, nil, func(x G.Nodes) G.Nodes { return x[2:] })},
		"input w has shape (2)":        {Settings: rule(2, []int{2}, func(x G.Nodes) G.Nodes { return x[2:3] })},
	} {
		if c.params == nil {
			c.params = netParams()
		}
		if _, err := trainer.New(netLoss(), c.params, c.Settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABadBatchIsNamedAndChangesNothing(t *testing.T) {
	tr, closed := train(t, recipe{}.open(t), 1), recipe{}.open(t)
	before, x := valuesOf(tr.State()), must(engine.Upload(nil, batch(0)[0]))
	closed.Close()
	_, noLoss := trainer.New(nil, nil, trainer.Settings{})
	_, notScalar := trainer.New(must(netLoss().Select(1)), netParams(), trainer.Settings{})
	for want, err := range map[string]error{
		"batch of 2 inputs":         tr.Step(x),
		"input y: the array is nil": tr.Step(x, nil),
		"input y is float64":        tr.Step(x, x),
		"overlaps input":            tr.Step(tr.Params()[0], tr.Params()[1]),
		"input x: the tensor":       tr.Feed(nil, nil),
		"input y: the array is":     tr.Feed(batch(0)[0], batch(2)[1]),
		"not negative":              tr.SetRate(-1),
		"closed":                    closed.Feed(batch(0)...),
		"nil, empty":                (*trainer.Trainer)(nil).Step(),
		"loss is nil":               noLoss,
		"take its Mean":             notScalar,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(t, valuesOf(tr.State()), before, 0)
	expect(t, valuesOf(train(t, tr, 1).State()), valuesOf(train(t, recipe{}.open(t), 2).State()), 0)
}

func TestAParameterStartsAtItsNodesValue(t *testing.T) {
	g := G.NewGraph()
	w := G.NewVector(g, tensor.Float64, G.WithShape(2), G.WithName("w"), G.WithInit(G.RangedFrom(3)))
	x := G.NewVector(g, tensor.Float64, G.WithShape(2), G.WithName("x"))
	loss := must(must(must(engine.Import(G.Nodes{w, x}, must(G.Mul(w, x)))).Batch(1)).Mean())
	start := func(p trainer.Param) []float64 {
		return valuesOf(must(trainer.New(loss, []trainer.Param{p}, trainer.Settings{})).Params())
	}
	expect(t, start(trainer.Param{}), []float64{3, 4}, 0)
	expect(t, start(trainer.Param{Radius: 10, Rule: trainer.ExponentiatedGradient{}}), []float64{3, 4}, 1e-9)
	expect(t, start(trainer.Param{Start: vector(1, 2)}), []float64{1, 2}, 0)
	expect(t, start(trainer.Param{Spread: 1e-9}), []float64{0, 0}, 1e-8)
}
