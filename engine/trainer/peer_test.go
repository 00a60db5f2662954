//go:build peers

package trainer_test

import (
	"maps"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/sys/peertest"
)

func TestPeerEachOptimiserMatchesPyTorch(t *testing.T) {
	const steps = 100
	var job struct {
		Names   []string
		Params  [][]float64
		Batches [][2][]float64
	}
	all := recipes()
	job.Names = slices.Sorted(maps.Keys(all))
	for _, p := range netParams() {
		job.Params = append(job.Params, p.Start.Data().([]float64))
	}
	for step := range steps {
		data := batch(step)
		job.Batches = append(job.Batches, [2][]float64{data[0].Data().([]float64), data[1].Data().([]float64)})
	}
	want := peertest.Run[map[string][]float64](t, "testdata/optimisers.py", job)
	for name, r := range all {
		t.Run(name, func(t *testing.T) {
			tr := train(t, r.open(t), steps)
			expect(t, append(valuesOf(tr.Params()), must(tr.Loss())), want[name], 1e-9)
		})
	}
}

func TestPeerALoopOverAModelMatchesPyTorch(t *testing.T) {
	g := expr.New(tensor.Float64)
	n := g.Axis("n")
	h := g.Input("x", n, 3).MatMul(g.Param("in.weight", expr.Normal(1), 4, 3).T())
	out := h.Sub(h.Mean(0)).Div(h.Var(0).Add(1e-5).Sqrt()).Tanh().MatMul(g.Param("out.weight", expr.Normal(1), 4)).Add(g.Param("out.bias", expr.Constant(1)))
	g.Track(g.Param("running_mean", nil, 4), func(old expr.Value) expr.Value { return old.Mul(0.9).Add(h.Mean(0).Mul(0.1)) })
	m, data := must(g.Model(expr.Outputs{"loss": out.Sub(g.Input("y", n)).Square().Mean()})), regression()
	want := peertest.Run[[]float64](t, "testdata/loop.py", map[string][]float64{"Start": weights(m)[:17], "X": data["x"].Data().([]float64), "Y": data["y"].Data().([]float64)})
	tr := must(trainer.For(m, "loss", trainer.Settings{
		Rule: trainer.AdamW{WeightDecay: 0.1}, Rate: 0.01, Params: map[string]trainer.Param{"out": {RateScale: 3}, "*.bias": {NoDecay: true}},
	}))
	history := must(tr.Fit(t.Context(), data, trainer.Loop{Epochs: 4, Batch: 5, InOrder: true}))
	expect(t, append(weights(m), history.Steps...), want, 1e-9)
}
