package violin_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

func reward(f func([]float64) float64) violin.Reward {
	return func(_ context.Context, action []float64) (float64, error) { return f(action), nil }
}

func maximize(t *testing.T, f func([]float64) float64, s violin.Settings) violin.Result {
	t.Helper()
	return backendtest.Must(violin.Maximize(t.Context(), reward(f), s))(t)
}

func fill(value float64, length int) []float64 { return slices.Repeat([]float64{value}, length) }

// bowl is greatest, at 0, where coordinate i is sin(i + 1) / 2. Its coordinates are coupled.
func bowl(action []float64) (value float64) {
	var previous float64
	for i, a := range action {
		miss := a - math.Sin(float64(i+1))/2
		value, previous = value-float64(i+1)*miss*miss-math.Pow(miss+previous, 4), miss
	}
	return value
}

func boxed(dim, budget int) violin.Settings {
	return violin.Settings{Dim: dim, Budget: budget, Lower: fill(-1, dim), Upper: fill(1, dim)}
}

// netLearner is that of the command's model net.
func netLearner(t *testing.T, dim int) func(uint64) (learn.Learner, error) {
	class := backendtest.Must(nets.Net{Dim: dim, Hidden: []int{16}, Bias: true, Radius: 4}.Class())(t)
	loss := learn.PaperLoss(4, 16)
	loss.SlopeV, loss.Curvature = 1, 0.2/16
	return func(seed uint64) (learn.Learner, error) {
		return learn.NewOnline(class, learn.Settings{Loss: loss, Seed: seed})
	}
}

// methods lists the default method, and Algorithm 1 on a rescaled net.
func methods(t *testing.T, s violin.Settings, test func(*testing.T, violin.Settings)) {
	for _, name := range []string{"auto", "net"} {
		t.Run(name, func(t *testing.T) {
			s := s
			if name == "net" {
				s.Rescale, s.Learner = true, netLearner(t, s.Dim)
			}
			test(t, s)
		})
	}
}

// history returns a run's result and all that it observed.
func history(t *testing.T, f func([]float64) float64, s violin.Settings) (result violin.Result, seen []violin.Observation) {
	t.Helper()
	s.Observer = func(o violin.Observation) { seen = append(seen, o) }
	result = maximize(t, f, s)
	return result, seen
}

func sameHistory(x, y []violin.Observation) bool {
	return slices.EqualFunc(x, y, func(a, b violin.Observation) bool {
		return a.ID == b.ID && a.Round == b.Round && slices.Equal(a.Action, b.Action) && a.Reward == b.Reward
	})
}
