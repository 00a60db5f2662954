package violin_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/violin"
)

// tuning has a choice, an integer on a log scale, an integer with open bounds, and two reals.
func tuning(budget int) violin.Settings {
	return violin.Settings{
		Dim: 5, Budget: budget, Choices: []int{3, 0, 0, 0, 0}, Integer: []bool{false, true, true, false, false}, Log: []bool{false, true, false, true, false},
		Lower: []float64{math.NaN(), 0.5, math.Inf(-1), 1e-5, 0}, Upper: []float64{math.NaN(), 512.7, math.Inf(1), 1, 1}, Minimize: true,
	}
}

// loss is least, at 0, for 1, 48, -7, 1e-2 and 0.9.
func loss(a []float64) float64 {
	rate := math.Log10(a[3]) - []float64{-3, -2, -4}[int(a[0])]
	return []float64{0.5, 0, 1}[int(a[0])] + squared(math.Log(a[1]/48)) + math.Abs(a[2]+7)/5 + rate*rate + squared(a[4]-0.9+rate/10)
}

func distinct(seen []violin.Observation) int {
	actions := map[string]bool{}
	for _, o := range seen {
		actions[fmt.Sprint(o.Action)] = true
	}
	return len(actions)
}

func TestMixedParametersAreValidNeverRepeatedAndOptimised(t *testing.T) {
	for seed := range uint64(2) {
		s := tuning(260)
		s.Seed = seed
		r, seen := history(t, loss, s)
		for _, o := range seen {
			if a := o.Action; a[0] < 0 || a[0] > 2 || a[1] < 1 || a[1] > 512 || slices.ContainsFunc(a[:3], func(x float64) bool { return x != math.Round(x) }) {
				t.Fatalf("query %d is %v", o.ID, a)
			}
		}
		if distinct(seen) != len(seen) || !(r.BestReward < 0.01) || !slices.Equal(r.RecommendedAction, r.BestAction) {
			t.Errorf("seed %d: %d distinct actions gave %+v", seed, distinct(seen), r)
		}
	}
}

// One more query makes sure that the best reply was no noise.
func TestAFiniteSpaceConvergesOnceEachPointIsTried(t *testing.T) {
	s := violin.Settings{Dim: 3, Budget: 100, Choices: []int{3, 0, 1}, Integer: []bool{false, true, false}, Lower: fill(-2, 3), Upper: fill(5, 3)}
	s.Earlier = []violin.Observation{{Query: violin.Query{Action: []float64{2, 4, 0}}, Reward: 1}, {Query: violin.Query{Action: []float64{1, 0, 0}}, Reward: math.NaN()}}
	r, seen := history(t, func(a []float64) float64 { return math.Sin(17*a[0] + 5*a[1]*a[1]) }, s)
	if r.Stopped != violin.Converged || r.Queries != 3*8-2+1 || distinct(slices.Concat(seen, s.Earlier)) != 3*8 {
		t.Errorf("got %+v", r)
	}
}

func TestAFewIntegersAmongManyRealsAreOptimised(t *testing.T) {
	s := violin.Settings{Dim: 200, Budget: 500, Integer: make([]bool, 200), Lower: fill(-5, 200), Upper: fill(5, 200), StopAt: new(-1e-6)}
	s.Integer[3], s.Integer[50] = true, true
	if r := maximize(t, func(a []float64) float64 { return bowl([]float64{a[9], a[120]}) - math.Abs(a[3]-2) - math.Abs(a[50]+4) }, s); r.Stopped != violin.Reached {
		t.Errorf("got %v after %d queries", r.BestReward, r.Queries)
	}
}

func TestNoiseIsNoticedAmongMixedParameters(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	r := maximize(t, func(a []float64) float64 { return loss(a) + random.NormFloat64()/2 }, tuning(90))
	if !(r.StandardError > 0 && r.RecommendedReward > r.BestReward && loss(r.RecommendedAction) < 2) {
		t.Errorf("got %+v, whose true loss is %v", r, loss(r.RecommendedAction))
	}
}

func squared(x float64) float64 { return x * x }
