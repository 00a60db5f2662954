package nets

import (
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/numtest"
)

func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func expectValues(t *testing.T, name string, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(x, y float64) bool { return !numtest.Far(x, y, 1e-6) }) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func matrix(rows int, values ...float64) *tensor.Dense {
	return tensor.New(tensor.WithShape(rows, len(values)/rows), tensor.WithBacking(values))
}

// shifted is y = gain * (x - mean) . w, times a frozen 3, with dropout and a head of another output.
func shifted(t *testing.T, shape ...int) *engine.Model {
	g := expr.New(tensor.Float64)
	if shape[0] == engine.Rows {
		shape[0] = g.Axis("batch")
	}
	x := g.Input("x", shape...)
	w := g.Param("w", func(_ *rand.Rand, i int) float64 { return float64(i + 1) }, 2)
	mean, frozen, gain := g.Param("mean", expr.Constant(1), 2), g.Param("frozen", expr.Constant(3)), g.Param("gain", expr.Constant(2))
	g.Freeze(frozen)
	g.Track(mean, func(old expr.Value) expr.Value { return old.Add(1) })
	y := expr.Select(g.Training(), 0, x.Sub(mean).MatMul(w).Mul(frozen).Mul(gain))
	return got(g.Model(expr.Outputs{"y": y, "other": y.Mul(g.Param("head", nil)).Add(g.Input("z")), "sign": y.Less(0)}))(t)
}

func TestTheClassOfAModel(t *testing.T) {
	for _, shape := range [][]int{{2}, {engine.Rows, 2}, {1, 2}, {engine.Rows, 1, 1, 2}} {
		model := shifted(t, shape...)
		class := got(ClassOf(model.Training(), "y"))(t)
		m := got(class.Start())(t)
		expectValues(t, "the start", slices.Concat(m.Values...), 1, 2, 2)
		m.Values[0][1] = 5
		y := got(got(m.Engine())(t).Run(engine.Tensors{"input": matrix(2, 2, 3, 0, 1)}))(t)["output"]
		expectValues(t, "the output", y.Float64s(), 66, -6)
		expectValues(t, "the untouched weight", got(got(model.Param("w"))(t).Values())(t), 1, 2)
		if err := m.CopyTo(model); err != nil {
			t.Fatal(err)
		}
		expectValues(t, "the copied weight", got(got(model.Param("w"))(t).Values())(t), 1, 5)
		expectValues(t, "the class's start", got(class.Start())(t).Values[0], 1, 2)
	}
}

func TestModelsThatAreNoClass(t *testing.T) {
	model, frozen := shifted(t, 2), shifted(t, 2)
	if err := frozen.Freeze(""); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		model        *engine.Model
		output, text string
	}{{model, "other", `needs ["x" "z"]`}, {model, "sign", "no derivative"}, {model, "loss", `no output "loss"`}, {frozen, "y", "at least one parameter"}, {nil, "y", "nil"}} {
		if _, err := ClassOf(c.model, c.output); err == nil || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got the error %v, want one with %q", err, c.text)
		}
	}
}

func TestANetAsAModel(t *testing.T) {
	for _, n := range []Net{
		{Dim: 2, Hidden: []int{3}, Bias: true},
		{Dim: 2, Hidden: []int{2, 2}, Outputs: 3, Tied: map[string]string{"2.weight": "0.weight"}, OutputActivation: Softmax},
	} {
		n.Float64 = true
		f, path := randomFitted(t, n), filepath.Join(t.TempDir(), "net")
		model := got(f.Engine())(t)
		if err := errors.Join(f.Save(path), model.LoadWeights(path), model.Save(path)); err != nil {
			t.Fatal(err)
		}
		y := got(got(engine.LoadModel(path))(t).Run(engine.Tensors{"input": matrix(2, 1, 2, -1, 0.5)}))(t)["output"]
		expectValues(t, "the output", y.Float64s(), append(fittedAt(t, f, 1, 2), fittedAt(t, f, -1, 0.5)...)...)
	}
	f := Fitted{Net: Net{Dim: 1, Float64: true}, Values: [][]float64{{math.Log(3)}}, Classes: []string{"no", "yes"}}
	results := got(got(f.Engine())(t).Run(engine.Tensors{"input": matrix(2, 1, -1)}))(t)
	expectValues(t, "the probabilities", results["probabilities"].Float64s(), 0.25, 0.75, 0.75, 0.25)
	if classes := results["class"].Ints(); !slices.Equal(classes, []int{1, 0}) {
		t.Errorf("the classes are %v", classes)
	}
}

func TestAPolicyAsAModelAndBack(t *testing.T) {
	p := Policy{
		Net: Net{Dim: 1, Outputs: 5, Float64: true}, Values: [][]float64{{1, 2, -1, 0, 1}},
		Low: []float64{0, 0, 4}, High: []float64{2, math.Inf(1), 6}, Discrete: []bool{false, false, true},
	}
	model := got(p.Engine())(t)
	actions := got(model.Run(engine.Tensors{"observation": matrix(3, 1, -1, 0)}))(t)["action"]
	expectValues(t, "the actions", actions.Float64s(), 1+math.Tanh(1), 2, 6, 1-math.Tanh(1), 0, 4, 1, 0, 4)
	actor := got(got(PolicyOf(model, "action"))(t).Actor())(t)
	expectValues(t, "the action", got(actor.Act([]float64{1}, nil))(t), 1+math.Tanh(1), 2, 6)
}
