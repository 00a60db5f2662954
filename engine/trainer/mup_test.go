package trainer_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
)

// The ratios are those of Table 3 in Yang et al., "Tensor Programs V" (2022).
func TestMaximalUpdateFindsEachLayersRole(t *testing.T) {
	build := func(width int) *engine.Model {
		g := expr.New(tensor.Float64)
		s, rows := nn.Root(g), g.Axis("rows")
		x := nn.Embedding(s.In("words"), g.Integers("tokens", rows, 3), 32, width)
		x, _ = nn.LSTM(s.In("lstm"), nn.SelfAttention(s.In("attn"), x, width/4), width)
		pixels := nn.GlobalAvgPool(nn.Conv(s.In("second"), nn.Conv(s.In("first"), g.Input("image", rows, 8, 4, 4), width, 3), width, 1))
		own := x.At(1, -1).Add(pixels).MatMul(g.Param("own", expr.Constant(1), width, 2))
		return backendtest.Must(g.Model(expr.Outputs{"y": own.Sum(1).Add(pixels.Mul(g.Param("vector", expr.Constant(1), width)).Sum(1))}))(t)
	}
	for name, want := range map[string][3]float64{ // Adam's rate, SGD's, and the first weights
		"words.weight": {1, 4}, "attn.in_proj_weight": {0.25, 1}, "attn.in_proj_bias": {1, 4}, "lstm.weight_hh_l0": {0.25, 1},
		"first.weight": {1, 4}, "second.weight": {0.25, 1}, "own": {0.25, 0.25, 0.5}, "vector": {0.25, 0.25, 0.5},
	} {
		for i, rule := range []trainer.Rule{nil, trainer.SGD{}} {
			m := build(32)
			got := backendtest.Must(trainer.MaximalUpdate(m, build(8), rule))(t)[name].RateScale
			first := backendtest.Must(backendtest.Must(m.Param(name))(t).Values())(t)[0]
			if numtest.Far(got, want[i], 1e-12) || want[2] != 0 && numtest.Far(first, want[2], 1e-12) {
				t.Errorf("under %T, %s has the rate %v and starts at %v", rule, name, got, first)
			}
		}
	}
}

// This is the coordinate check: a step moves the features by about as much at any width.
func TestMaximalUpdateMovesFeaturesAlikeAtAnyWidth(t *testing.T) {
	build := func(width int) *engine.Model {
		g := expr.New(tensor.Float64)
		s := nn.Root(g)
		features := nn.Linear(s.At(1), nn.Linear(s.At(0), g.Input("x", g.Axis("rows"), 8), width).Tanh(), width)
		return backendtest.Must(g.Model(expr.Outputs{"features": features, "loss": nn.Linear(s.At(2), features.Tanh(), 1).Sub(3).Square().Mean()}))(t)
	}
	batch := engine.Tensors{"x": tensor.New(tensor.WithShape(4, 8), tensor.WithBacking(backendtest.Normal(rand.New(rand.NewPCG(1, 1)), 1, 32)))}
	for _, rule := range []trainer.Rule{trainer.Adam{}, trainer.SGD{}} {
		moved := func(width int) float64 {
			m := build(width)
			features := func() []float64 { return backendtest.Must(m.Run(batch, "features"))(t)["features"].Float64s() }
			params := backendtest.Must(trainer.MaximalUpdate(m, build(64), rule))(t)
			before := features()
			if err := backendtest.Must(trainer.For(m, "loss", trainer.Settings{Rule: rule, Params: params}))(t).FeedNamed(batch); err != nil {
				t.Fatal(err)
			}
			return floats.Distance(features(), before, 2) / math.Sqrt(float64(width))
		}
		if ratio := moved(1024) / moved(64); numtest.Far(math.Log2(ratio), 0, 1) {
			t.Errorf("under %T, 16 times the width moves the features %.2f times as far", rule, ratio)
		}
	}
}
