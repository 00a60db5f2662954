package violin_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/violin"
)

func TestConvergedMeansThatNoCoordinateCanImprove(t *testing.T) {
	// path has a kink in every coordinate at the start, and only two of them gain.
	path := func(a []float64) (cost float64) {
		var previous float64
		for _, x := range append(slices.Clone(a), 0) {
			cost, previous = cost+math.Abs(x-previous), x
		}
		return cost + 2.1*math.Abs(a[len(a)/3]-0.5) + 2.1*math.Abs(a[2*len(a)/3]+0.5)
	}
	mixed := boxed(33, 50000)
	mixed.Integer = append(make([]bool, 32), true)
	for _, s := range []violin.Settings{boxed(60, 30000), boxed(6, 30000), mixed} {
		s.Minimize = true
		r := maximize(t, path, s)
		if r.Stopped != violin.Converged || !(r.BestReward < 2.001) {
			t.Errorf("dim %d: stopped as %s at %v", s.Dim, r.Stopped, r.BestReward)
		}
		for i := range s.Dim {
			for _, step := range []float64{1, -1, 0.1, -0.1, 1e-4, -1e-4} {
				moved := slices.Clone(r.BestAction)
				if moved[i] += step; (s.Integer == nil || !s.Integer[i] || math.Abs(step) == 1) && math.Abs(moved[i]) <= 1 && !(path(moved) > r.BestReward-1e-6) {
					t.Errorf("dim %d: moving coordinate %d by %v gives %v, not %v", s.Dim, i, step, path(moved), r.BestReward)
				}
			}
		}
	}
}

// curveFit returns the sum of squares of a model against ten of its own values.
func curveFit(model func(b []float64, t float64) float64, spacing float64, truth ...float64) func([]float64) float64 {
	return func(b []float64) (cost float64) {
		for i := 1.0; i <= 10; i++ {
			cost += squared(model(b, i*spacing) - model(truth, i*spacing))
		}
		return cost
	}
}

var saturation = curveFit(func(b []float64, t float64) float64 { return b[0] * t / (1 + b[1]*t) / 1000 }, 200, 9000, 0.002)

func TestBadlyScaledCurvesAreFitted(t *testing.T) {
	for _, c := range []struct {
		cost   func([]float64) float64
		start  []float64
		budget int
	}{
		{saturation, []float64{2e4, 1e-4}, 167}, {saturation, []float64{2e4, 0}, 167},
		{curveFit(func(b []float64, t float64) float64 { return b[0] * (1 - math.Exp(-b[1]*t)) }, 75, 239, 5.5e-4), []float64{500, 1e-4}, 400},
		{curveFit(func(b []float64, t float64) float64 { return b[0]*math.Exp(-t/b[1]) + b[2] }, 1e-8, 3e-6, 2e-8, 1e-6), []float64{1e-6, 5e-8, 0}, 400},
		{func(a []float64) float64 { return -bowl(a) }, fill(1e-9, 3), 200}, // a small start need not be a small scale
	} {
		for seed := range uint64(5) {
			s := violin.Settings{Dim: len(c.start), Start: c.start, Budget: c.budget, Seed: seed, Minimize: true, StopAt: new(1e-12 * c.cost(c.start))}
			if r := maximize(t, c.cost, s); r.Stopped != violin.Reached {
				t.Errorf("from %v, seed %d: got %+v", c.start, seed, r)
			}
		}
	}
}

func TestAnOptimumAtTheEdgeOfFailuresIsFound(t *testing.T) {
	for seed := range uint64(10) {
		s := boxed(4, 1000)
		s.Seed = seed
		r := maximize(t, func(a []float64) float64 {
			if a[0] > 0.2 {
				return math.NaN()
			}
			return -squared(a[0]-0.3) - squared(a[1]+0.2) - squared(a[2]-0.5) - squared(a[3]-0.1)
		}, s)
		if !(r.BestReward > -0.01-1e-7) {
			t.Errorf("seed %d: got %+v", seed, r)
		}
	}
}

func TestOnlyABrokenRewardUsesUpTheLimitOnFailures(t *testing.T) {
	methods(t, boxed(40, 200), func(t *testing.T, s violin.Settings) {
		onlyTheStart := func(a []float64) float64 {
			if slices.Equal(a, fill(0, 40)) {
				return 1
			}
			return math.NaN()
		}
		if r := maximize(t, onlyTheStart, s); r.Stopped != violin.OutOfBudget || r.Failures < 150 {
			t.Errorf("got %+v", r)
		}
		calls := 0
		r, err := violin.Maximize(t.Context(), reward(func(a []float64) float64 {
			if calls++; calls > 20 {
				return math.NaN()
			}
			return bowl(a)
		}), s)
		if err == nil || !strings.Contains(err.Error(), "in a row") || r.Failures < 30 || r.Failures > 30+s.Dim {
			t.Errorf("a reward that broke gave %+v and %v", r, err)
		}
	})
}
