package nn_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/numeric/numtest"
)

type value = expr.Value

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dense(values []float64, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func elements(t tensor.Tensor) []float64 { return must(gorgon.FloatsOf(t)) }

func expect(t *testing.T, name string, got, want []float64, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(x, y float64) bool { return !numtest.Far(x, y, tolerance*max(1, math.Abs(y))) }) {
		t.Errorf("%s is %.6g, want %.6g", name, got, want)
	}
}

func TestBatchNormTakesAnyRowsAndKeepsItsStatistics(t *testing.T) {
	g := expr.New(tensor.Float64)
	model := must(g.Model(expr.Outputs{"y": nn.BatchNorm(nn.Root(g), g.Input("x", g.Axis("rows"), 1), nn.Epsilon(0), nn.Momentum(1))}))
	run := func(m *engine.Model, x ...float64) []float64 {
		return elements(must(m.Run(engine.Tensors{"x": dense(x, len(x), 1)}))["y"])
	}
	expect(t, "a new norm", run(model, 1, 5), []float64{1, 5}, 1e-15)
	expect(t, "a batch", run(model.Training(), 1, 3, 5), []float64{-math.Sqrt(1.5), 0, math.Sqrt(1.5)}, 1e-15)
	expect(t, "one row in training", run(model.Training(), 7), []float64{2}, 1e-15)
	expect(t, "the running mean of 3 and variance of 4", run(model, 3, 9), []float64{0, 3}, 1e-15)
}

func TestDropoutIsNewAtEachTrainingRunAndOffOtherwise(t *testing.T) {
	const n = 10000
	g := expr.New(tensor.Float64)
	model := must(g.Model(expr.Outputs{"y": nn.Dropout(nn.Root(g), g.Full(1.0, n), 0.2)}))
	run := func(m *engine.Model) []float64 { return elements(must(m.Run(nil))["y"]) }
	first := run(model.Training())
	mean, variance := stat.MeanVariance(first, nil)
	expect(t, "the mean and the variance", []float64{mean, variance}, []float64{1, 0.25}, 5*0.5/math.Sqrt(n))
	second := run(model.Training())
	if model.Seed(0); slices.Equal(first, second) || !slices.Equal(run(model.Training()), first) {
		t.Error("the masks are not a sequence that the seed decides")
	}
	expect(t, "evaluation", run(model), slices.Repeat([]float64{1}, n), 0)
}

// A position's output depends on no later one, so a prefix gives a prefix.
func TestSequenceLayersTakeAnyLength(t *testing.T) {
	g := expr.New(tensor.Float64)
	s, x := nn.Root(g), g.Input("x", g.Axis("rows"), g.Axis("time"), 4)
	x = nn.SelfAttention(s.In("attention"), x, 2, nn.Causal, nn.Rotary(10000), nn.KeyHeads(1), nn.DropoutRate(0.1))
	x, _ = nn.LSTM(s.In("lstm"), x, 3, nn.Layers(2), nn.DropoutRate(0.5))
	model := must(g.Model(expr.Outputs{"y": x}))
	run := func(length int) []float64 {
		values := make([]float64, 4*length)
		for i := range values {
			values[i] = math.Sin(float64(i * i))
		}
		return elements(must(model.Run(engine.Tensors{"x": dense(values, 1, length, 4)}))["y"])
	}
	for _, length := range []int{1, 2, 5} {
		expect(t, "a prefix", run(length), run(6)[:3*length], 1e-14)
	}
}

func TestPaddingMayHoldNaN(t *testing.T) {
	g := expr.New(tensor.Float64)
	s, x, lengths := nn.Root(g), g.Input("x", 1, 2, 1), g.Full(1, 1)
	attended := nn.Attend(s, g.Full(1.0, 1, 1, 1, 1), x.Unsqueeze(1), x.Unsqueeze(1), nn.Lengths(lengths))
	blind := nn.Attend(s, g.Full(1.0, 1, 1, 1, 1), x.Unsqueeze(1), x.Unsqueeze(1), nn.Mask(g.Full(math.Inf(-1))))
	_, state := nn.GRU(s, x, 1, nn.Lengths(lengths))
	_, alone := nn.GRU(s.Shared(), x.Slice(1, 0, 1), 1)
	y := attended.Add(blind).Add(state.Hidden.Sub(alone.Hidden))
	out := must(must(g.Model(expr.Outputs{"y": y, "gradient": y.Gradient(x)[0]})).Run(engine.Tensors{"x": dense([]float64{3, math.NaN()}, 1, 2, 1)}))
	expect(t, "the value and the gradient", append(elements(out["y"]), elements(out["gradient"])...), []float64{3, 1, 0}, 1e-14)
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for want, mistake := range map[string]func(s nn.Scope, x value){
		"Scope.Shared":                func(s nn.Scope, x value) { nn.Linear(s, nn.Linear(s, x, 6), 6) },
		"is float32 (2, 6), but":      func(s nn.Scope, x value) { nn.Linear(s.Shared(), nn.Linear(s, x, 2), 2) },
		"no option \"Causal\"":        func(s nn.Scope, x value) { nn.Linear(s, x, 2, nn.Causal) },
		"no option \"\"":              func(s nn.Scope, x value) { nn.Linear(s, x, 2, nn.Option{}) },
		"(rows, 6) and the targets":   func(_ nn.Scope, x value) { nn.SquaredError(x, x.At(1, 0)) },
		"do not fit the labels":       func(_ nn.Scope, x value) { nn.CrossEntropy(x, x.At(1, 0)).Mean() },
		"into 4 heads":                func(s nn.Scope, x value) { nn.SelfAttention(s, x, 4) },
		"into 0 heads":                func(s nn.Scope, x value) { nn.SelfAttention(s, x, 0) },
		"no multiple":                 func(s nn.Scope, x value) { nn.SelfAttention(s, x, 3, nn.KeyHeads(2)) },
		"(rows, channels, length)":    func(s nn.Scope, x value) { nn.BatchNorm(s, nn.MaxPool(nn.Conv(s, x, 2, 3), 2)) },
		"does not fit an image":       func(s nn.Scope, x value) { nn.Conv(s, x.Unsqueeze(1), 2, 7) },
		"(rows, positions, features)": func(s nn.Scope, x value) { nn.LSTM(s, x, 2) },
		"at least 1":                  func(s nn.Scope, x value) { nn.GRU(s, x.Unsqueeze(1), 0) },
		"indices must be integers":    func(s nn.Scope, x value) { nn.Embedding(s, x, 3, 3) },
		"needs a fixed shape":         func(s nn.Scope, x value) { nn.Linear(s, x.T(), 3) },
		"no parameter embed.weight":   func(s nn.Scope, _ value) { s.Tie("head.weight", "embed.weight") },
		"cannot reshape":              func(s nn.Scope, x value) { nn.GroupNorm(s, x, 4) },
		"cannot be updated inside Scan": func(s nn.Scope, x value) {
			expr.Map(func(r ...value) value { return nn.BatchNorm(s, r[0].Reshape(3, 2)) }, x)
		},
		"from 0 to 1, and is not NaN":      func(s nn.Scope, x value) { nn.Dropout(s, x, math.NaN()) },
		"it was declared and never set":    func(s nn.Scope, x value) { nn.Attend(s, x.Reshape(-1, 1, 2, 3), value{}, value{}) },
		"positive counts, and no negative": func(s nn.Scope, x value) { nn.LayerNorm(s, x, nn.LastAxes(0)) },
	} {
		g := expr.New(tensor.Float32)
		mistake(nn.Root(g), g.Input("x", g.Axis("rows"), 6))
		if err := g.Err(); err == nil || !strings.HasPrefix(err.Error(), "nn_test.go:") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with its line and %q", err, want)
		}
	}
}

func TestUpsamplingOfARamp(t *testing.T) {
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("rows"), 1, 2, 2)
	model := must(g.Model(expr.Outputs{"nearest": nn.Upsample(x, 2), "bilinear": nn.UpsampleLinear(x, 2), "linear": nn.UpsampleLinear(x.Sum(2), 3)}))
	got := must(model.Run(engine.Tensors{"x": dense([]float64{0, 4, 8, 12}, 1, 1, 2, 2)}))
	expect(t, "the nearest", elements(got["nearest"]), []float64{0, 0, 4, 4, 0, 0, 4, 4, 8, 8, 12, 12, 8, 8, 12, 12}, 0)
	expect(t, "the bilinear", elements(got["bilinear"]), []float64{0, 1, 3, 4, 2, 3, 5, 6, 6, 7, 9, 10, 8, 9, 11, 12}, 1e-15)
	expect(t, "the linear", elements(got["linear"]), []float64{8, 8, 32.0 / 3, 40.0 / 3, 16, 16}, 1e-15)
	if nn.UpsampleLinear(x, 0); g.Err() == nil {
		t.Error("a factor of 0 is no error")
	}
}
