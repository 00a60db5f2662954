package trainer_test

import (
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
)

func weights(m *engine.Model) (flat []float64) {
	for _, p := range m.Params() {
		flat = append(flat, must(p.Value.Values())...)
	}
	return flat
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, and should say %q", err, want)
	}
}

// scalars has a gradient of x in each parameter that its loss reads while it is trained, and of 0 otherwise.
func scalars() *engine.Model {
	g := expr.New(tensor.Float64)
	x, other, sum := g.Input("x", g.Axis("n")), g.Input("other"), g.Full(0.0)
	for _, name := range []string{"a.weight", "a.bias", "ab.weight", "ab.bias", "frozen"} {
		sum = sum.Add(g.Param(name, expr.Constant(1)))
	}
	sum = sum.Add(g.Param("stopped", expr.Constant(1)).StopGradient())
	unused := g.Param("unused", expr.Constant(1))
	g.Track(g.Param("mean", nil), func(old expr.Value) expr.Value { return old.Add(x.Mean()) })
	g.Track(g.Param("other mean", nil), func(old expr.Value) expr.Value { return old.Add(other) })
	loss := expr.Select(g.Training(), sum.Mul(x.Mean()), 0)
	m := must(g.Model(expr.Outputs{"loss": loss, "best": x.ArgMax(0), "each": x.Mul(unused)}))
	must(0, m.Freeze("frozen"))
	return m
}

func TestForTrainsTheModelInPlaceByName(t *testing.T) {
	for _, on := range []*engine.Backend{nil, engine.Gorgonia()} {
		m := scalars()
		tr := must(trainer.For(m, "loss", trainer.Settings{
			Rule: trainer.SGD{WeightDecay: 1}, Rate: 0.1, Report: []string{"best"}, Backend: on,
			Params: map[string]trainer.Param{"a": {RateScale: 2}, "*.bias": {NoDecay: true}, "ab.weight": {RateScale: 3}},
		}))
		check(t, tr.FeedNamed(engine.Tensors{"x": tensor.New(tensor.WithBacking([]int{1, 3})), "other": vector(7)}))
		if best := must(tr.Output("best")).Data(); best != 1 || must(tr.Loss()) != 12 || m.Backend().Name() != on.Name() {
			t.Errorf("on %s, the outputs are %v and %v", m.Backend().Name(), best, must(tr.Loss()))
		}
		tr.Close()
		expect(t, weights(m), []float64{0.4, 0.6, 0.1, 0.8, 1, 1, 1, 2, 0}, 1e-12)
	}
}

func TestNewTrainsInTrainingMode(t *testing.T) {
	g := expr.New(tensor.Float64)
	w := g.Input("w")
	tr := must(trainer.New(must(g.Function([]expr.Value{w}, expr.Select(g.Training(), w, w.Neg()))), make([]trainer.Param, 1), trainer.Settings{Rule: trainer.SGD{}, Rate: 1}))
	check(t, tr.Step())
	expect(t, valuesOf(tr.Params()), []float64{-1}, 0)
}

func TestAnyAxisMayVary(t *testing.T) {
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("n"), g.Axis("time"))
	later := x.Slice(1, 1, x.Len(1)).Mul(g.Param("w", nil))
	m := must(g.Model(expr.Outputs{"loss": later.Mean(), "later": later}))
	tr, want := must(trainer.For(m, "loss", trainer.Settings{Rule: trainer.SGD{Momentum: 0.5}, Rate: 1, Report: []string{"later"}})), 0.0
	velocity := 0.0
	for i, shape := range [][]int{{2, 3}, {3, 2}, {2, 3}, {1, 5}, {4, 3}, {3, 2}} {
		data, sum := normal(uint64(i), 1, shape...), 0.0
		for at, value := range data.Float64s() {
			sum += value * float64(min(at%shape[1], 1))
		}
		velocity = velocity/2 + sum/float64(shape[0]*(shape[1]-1))
		if want -= velocity; i%2 == 0 {
			check(t, tr.Feed(data))
		} else {
			check(t, tr.FeedNamed(engine.Tensors{"x": data}))
		}
		if got := must(tr.Output("later")).Shape(); !slices.Equal(got, []int{shape[0], shape[1] - 1}) {
			t.Errorf("a batch of shape %v gave %v", shape, got)
		}
		expect(t, weights(m), []float64{want}, 1e-12)
	}
	expectError(t, tr.Feed(normal(1, 1, 2, 1)), "(2, 1)")
	batch := must(engine.Upload(nil, normal(1, 1, 2, 7)))
	if count := testing.AllocsPerRun(5, func() { check(t, tr.Step(batch)) }); count > 0 {
		t.Errorf("a steady step allocates %v times", count)
	}
}

func TestForNamesWhatIsWrong(t *testing.T) {
	open := func(m *engine.Model, loss string, s trainer.Settings) error {
		_, err := trainer.For(m, loss, s)
		return err
	}
	named := func(key string, p trainer.Param) trainer.Settings {
		return trainer.Settings{Params: map[string]trainer.Param{key: p}}
	}
	expectError(t, open(nil, "loss", trainer.Settings{}), "the model is nil")
	expectError(t, open(scalars(), "cost", trainer.Settings{}), `no output "cost"`)
	expectError(t, open(scalars(), "each", trainer.Settings{}), "one element")
	expectError(t, open(scalars(), "loss", named("a.w", trainer.Param{})), `no parameter or layer "a.w"`)
	expectError(t, open(scalars(), "loss", named("a", trainer.Param{Spread: 1})), "holds its own values")
	expectError(t, open(scalars(), "loss", named("a*", trainer.Param{Frozen: true})), "no parameter to train")
	m := scalars()
	tr := must(trainer.For(m, "loss", trainer.Settings{}))
	expectError(t, tr.FeedNamed(engine.Tensors{"y": vector(1)}), `no input "y"`)
	expectError(t, tr.FeedNamed(nil), `lacks the input "x"`)
	expectError(t, tr.FeedNamed(engine.Tensors{"x": normal(1, 1, 2, 2)}), "was given (2, 2)")
	m.Close()
	expectError(t, tr.FeedNamed(engine.Tensors{"x": vector(1)}), "closed")
}
