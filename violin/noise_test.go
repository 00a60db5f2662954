package violin_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/violin"
)

// noisyRuns minimises a cost in ten runs. The truth must lie within three standard errors in
// nine, each estimate must be the mean of replies to the recommended action, and the median
// run must get below a goal.
func noisyRuns(t *testing.T, s violin.Settings, goal float64, mean func([]float64) float64, reply func(mean float64, random *rand.Rand) float64) {
	t.Helper()
	var truths []float64
	missed := 0
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 3))
		s.Seed, s.Minimize = seed, true
		r, seen := history(t, func(a []float64) float64 { return reply(mean(a), random) }, s)
		truth, start := mean(r.RecommendedAction), mean(seen[0].Action)
		seen = slices.DeleteFunc(seen, func(o violin.Observation) bool { return !slices.Equal(o.Action, r.RecommendedAction) })
		if truths = append(truths, truth); len(seen) < 3 || !(r.StandardError > 0) || !(truth <= start) {
			t.Errorf("seed %d: %d replies to an action that costs %v, against %v at the start: %+v", seed, len(seen), truth, start, r)
		}
		if numtest.Far(r.RecommendedReward, truth, 3*r.StandardError) {
			missed++
		}
	}
	if slices.Sort(truths); missed > 1 || !(truths[5] < goal) {
		t.Errorf("%d estimates missed, and the true costs are %v", missed, truths)
	}
}

func waves(a []float64) (cost float64) {
	for _, x := range a {
		cost += 0.1*x*x + math.Sin(3*x)
	}
	return cost
}

func TestUnderNoiseATrendAcrossSeveralOptimaIsNotRecommended(t *testing.T) {
	s := violin.Settings{Dim: 2, Budget: 300, Lower: fill(-3, 2), Upper: fill(3, 2)}
	noisyRuns(t, s, -1.9, waves, func(mean float64, r *rand.Rand) float64 { return mean + 0.01*r.NormFloat64() })
}

func TestNoiseThatGrowsWithTheCostIsEstimatedWhereItIsRecommended(t *testing.T) {
	cost := func(a []float64) float64 { return 1 - 1e4*bowl(a) }
	noisyRuns(t, boxed(3, 400), 10, cost, func(mean float64, r *rand.Rand) float64 { return mean * math.Exp(0.3*r.NormFloat64()-0.045) })
}

func TestRepliesOfZeroOrOneAreNoise(t *testing.T) {
	chance := func(a []float64) float64 { return 0.95 - 0.9*math.Exp(3*bowl(a)) }
	noisyRuns(t, boxed(2, 400), 0.2, chance, func(mean float64, r *rand.Rand) float64 { return math.Floor(mean + r.Float64()) })
}

func TestNoiseAmongAFewChoicesIsNoticed(t *testing.T) {
	s := violin.Settings{Dim: 1, Budget: 80, Choices: []int{4}}
	cost := func(a []float64) float64 { return []float64{3, 2, 0, 1}[int(a[0])] }
	noisyRuns(t, s, 0.5, cost, func(mean float64, r *rand.Rand) float64 { return mean + 0.5*r.NormFloat64() })
}

func TestNoiseThatVanishesAtTheStartIsNoticed(t *testing.T) {
	cost := func(a []float64) float64 { return bowl(fill(0, 2)) - bowl(a) }
	noisyRuns(t, boxed(2, 300), 0.8*bowl(fill(0, 2)), cost, func(mean float64, r *rand.Rand) float64 { return mean * (1 + 0.05*r.NormFloat64()) })
}

// The last release wrote the sample, in a search of the bowl under this noise.
func TestAnotherBuildsNoisyJournalStillGivesARecommendation(t *testing.T) {
	const noise = 0.01
	s, random := boxed(2, 0), rand.New(rand.NewPCG(1, 1))
	s.Journal = journalWith(t, backendtest.Must(os.ReadFile(filepath.Join("testdata", "journal-v1-noisy.jsonl")))(t))
	for _, s.Budget = range []int{80, 81, 100, 300} {
		r := maximize(t, func(a []float64) float64 { return bowl(a) + noise*random.NormFloat64() }, s)
		if truth := bowl(r.RecommendedAction); r.Queries != s.Budget || !(truth > -3*noise) || numtest.Far(r.RecommendedReward, truth, 3*r.StandardError) {
			t.Errorf("a budget of %d gave %+v, which is truly %v", s.Budget, r, truth)
		}
	}
}
