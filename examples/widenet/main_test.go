package main

import (
	"math"
	"testing"

	"github.com/violin/violin/examples/models"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// The example is the step that `violin bench step` times, written as a user would.
func TestTakesTheLearnersStepWithNoAllocation(t *testing.T) {
	const dim, width, rows, steps = 9, 33, 7, 10
	example, batch := models.WideNet(dim, width, nil), samples(rows, dim)
	start := [][]float64{must(example.Params()[0].Values()), must(example.Params()[1].Values())}
	learner := must(learn.NewOnline(must(nets.Net{Dim: dim, Hidden: []int{width}}.Class()),
		learn.Settings{Rule: learn.Adam, Loss: learn.PaperLoss(1, 1), Rate: 1e-3, Steps: steps, Start: start}))
	for i := range rows {
		row := func(field int) []float64 { return must(must(batch[field].Slice(i, i+1)).Values()) }
		check(learner.Observe(learn.Sample{
			Action: row(0), Base: row(1), U: row(2), V: row(3),
			Reward: row(4)[0], BaseReward: row(5)[0], SlopeU: row(6)[0], SlopeV: math.NaN(), Curvature: row(7)[0],
		}))
	}
	check(learner.Update())
	if allocations := testing.AllocsPerRun(steps-1, func() { check(example.Step(batch...)) }); allocations != 0 {
		t.Errorf("a step makes %v allocations", allocations)
	}
	for i, want := range must(learner.Mean()).Values {
		for j, got := range must(example.Params()[i].Values()) {
			if numtest.Far(got, want[j], 1e-5) {
				t.Fatalf("weight %d of parameter %d is %v, not %v", j, i, got, want[j])
			}
		}
	}
}
