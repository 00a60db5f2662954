package violin_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

func TestEveryQueryIsFeasibleAndTheResultIsTheBestOfThem(t *testing.T) {
	inBox := violin.Settings{Dim: 4, Lower: []float64{-1, 1e-6, 2, math.Inf(-1)}, Upper: []float64{-0.9999, 10, 2, 0}, Log: []bool{false, true, false, false}}
	for name, s := range map[string]violin.Settings{"box": inBox, "ball": {Dim: 4, Ball: 0.3}, "sphere": {Dim: 4, Sphere: 2}, "ridge": {Dim: 4, Ridge: 3, Probes: 3}} {
		s.Budget = 203
		methods(t, s, func(t *testing.T, s violin.Settings) {
			r, seen := history(t, bowl, s)
			best := math.Inf(-1)
			for _, o := range seen {
				best = max(best, o.Reward-s.Ridge/2*floats.Dot(o.Action, o.Action))
				norm := floats.Norm(o.Action, 2)
				outside := s.Ball > 0 && norm > s.Ball || s.Sphere > 0 && numtest.Far(norm, s.Sphere, 1e-12)
				for i := range s.Lower {
					outside = outside || !(o.Action[i] >= s.Lower[i] && o.Action[i] <= s.Upper[i])
				}
				if outside {
					t.Fatalf("%s: query %d is %v", name, o.ID, o.Action)
				}
			}
			if r.BestReward != best || !r.Improved || r.Queries != len(seen) || r.Queries > s.Budget {
				t.Errorf("%s: got %+v, after %d queries whose best was %v", name, r, len(seen), best)
			}
		})
	}
}

func TestOptimaOnTheBoundaryAreFound(t *testing.T) {
	slope := func(a []float64) float64 { return 3*a[0] - 4*a[1] }
	for _, c := range []struct {
		s    violin.Settings
		want float64
	}{{boxed(2, 0), 7}, {violin.Settings{Ball: 2}, 10}, {violin.Settings{Sphere: 2}, 10}, {violin.Settings{Ridge: 5}, 2.5}, {violin.Settings{Ridge: 5, Minimize: true}, -2.5}} {
		c.s.Dim, c.s.Budget = 2, 300
		methods(t, c.s, func(t *testing.T, s violin.Settings) {
			if r := maximize(t, slope, s); numtest.Far(r.BestReward/c.want, 1, 0.01) {
				t.Errorf("got %v, want %v", r.BestReward, c.want)
			}
		})
	}
}

// needed returns the median queries for 99.9% of the bowl's gain, seen through a distortion.
func needed(t *testing.T, distort func(float64) float64) float64 {
	var queries []int
	for seed := range uint64(5) {
		s := boxed(12, 3000)
		s.Seed, s.StopAt = seed, new(distort(bowl(fill(0, 12))/1000))
		queries = append(queries, maximize(t, func(a []float64) float64 { return distort(bowl(a)) }, s).Queries)
	}
	slices.Sort(queries)
	return float64(queries[2])
}

func TestTheRewardsUnitsAndDigitsHardlyMatter(t *testing.T) {
	plain := needed(t, func(r float64) float64 { return r })
	for name, distort := range map[string]func(float64) float64{
		"times 1e-12": func(r float64) float64 { return r * 1e-12 },
		"times 1e12":  func(r float64) float64 { return r * 1e12 },
		"plus 1e6":    func(r float64) float64 { return r + 1e6 },
		"float32":     func(r float64) float64 { return float64(float32(r + 5)) },
		"six digits":  func(r float64) float64 { return backendtest.Must(strconv.ParseFloat(fmt.Sprintf("%.6g", r+5), 64))(t) },
	} {
		got := needed(t, distort)
		if t.Logf("%s: %v queries against %v", name, got, plain); numtest.Far(got/plain, 1, 0.5) {
			t.Fail()
		}
	}
}

func TestNoiseIsNoticedAndSurvived(t *testing.T) {
	for _, noise := range []float64{0, 0.01} {
		s, random, said := boxed(6, 600), rand.New(rand.NewPCG(1, 1)), ""
		s.Notice = func(text string) { said += text }
		r := maximize(t, func(a []float64) float64 { return bowl(a) + noise*random.NormFloat64() }, s)
		if strings.Contains(said, "noisy") != (noise > 0) || bowl(r.BestAction) < bowl(fill(0, 6))/20 {
			t.Errorf("noise %v gave the notice %q and a true reward of %v", noise, said, bowl(r.BestAction))
		}
	}
}

func TestFailuresAreAvoided(t *testing.T) {
	methods(t, boxed(3, 400), func(t *testing.T, s violin.Settings) {
		r := maximize(t, func(a []float64) float64 {
			if a[0] > 0.3 || floats.Norm(a, 2) == 0 { // the optimum and the start
				return math.NaN()
			}
			return bowl(a)
		}, s)
		if r.Failures == 0 || r.Failures > r.Queries/2 || r.BestAction[0] > 0.3 || r.BestReward < -0.1 {
			t.Errorf("got %+v", r)
		}
		r, err := violin.Maximize(t.Context(), reward(func([]float64) float64 { return math.Inf(1) }), s)
		if err == nil || !strings.Contains(err.Error(), "in a row") || r.Stopped != violin.Failed || r.BestAction != nil {
			t.Errorf("constant failure gave %+v and %v", r, err)
		}
	})
}

func TestErrorsTimeoutsAndCancellationKeepTheBest(t *testing.T) {
	broken := errors.New("broken")
	for _, want := range []error{broken, context.Canceled, nil} {
		ctx, cancel := context.WithCancel(t.Context())
		s, calls := boxed(3, 30), 0
		if want == nil {
			s.Timeout = time.Millisecond
		}
		r, err := violin.Maximize(ctx, func(ctx context.Context, a []float64) (float64, error) {
			switch calls++; {
			case calls != 20:
				return bowl(a), nil
			case errors.Is(want, broken):
				return 0, broken
			case want != nil:
				cancel()
			}
			<-ctx.Done()
			return 0, ctx.Err()
		}, s)
		cancel()
		if !errors.Is(err, want) || r.BestReward != bowl(r.BestAction) || want != nil && r.Queries != 19 || want == nil && r.Failures != 1 {
			t.Errorf("got %+v and %v, want %v", r, err, want)
		}
	}
}

func TestSynchronousWorkersAndBudgetsDoNotChangeTheQueries(t *testing.T) {
	methods(t, boxed(7, 150), func(t *testing.T, s violin.Settings) {
		want, alone := history(t, bowl, s)
		s.Workers, s.Synchronous = 5, true
		got, together := history(t, func(a []float64) float64 {
			time.Sleep(time.Duration(rand.IntN(300)) * time.Microsecond) // shuffles the finishing order
			return bowl(a)
		}, s)
		s.Budget = 77
		if _, short := history(t, bowl, s); !sameHistory(alone, together) || !slices.Equal(got.BestAction, want.BestAction) || !sameHistory(alone[:77], short) {
			t.Error("the runs differ")
		}
	})
}

func TestTellsMayComeInAnyOrderLateOrTwice(t *testing.T) {
	methods(t, boxed(5, 90), func(t *testing.T, s violin.Settings) {
		want, o := maximize(t, bowl, s), backendtest.Must(violin.New(s))(t)
		for queries := backendtest.Must(o.Ask())(t); len(queries) > 0; queries = backendtest.Must(o.Ask())(t) {
			q := queries[len(queries)-1]
			if err := errors.Join(o.Tell(q.ID, bowl(q.Action)), o.Tell(q.ID, 99), o.Tell(1, 99)); err != nil {
				t.Fatal(err)
			}
		}
		if got := o.Result(); o.Tell(1000, 0) == nil || !slices.Equal(got.BestAction, want.BestAction) || got.Queries != want.Queries || o.Close() != nil {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestEarlierResultsSetTheStart(t *testing.T) {
	near := []float64{0.42, 0.45}
	s := boxed(2, 12)
	s.Earlier = []violin.Observation{{Query: violin.Query{Action: []float64{1, 1}}, Reward: -9}, {Query: violin.Query{Action: near}, Reward: bowl(near)}}
	methods(t, s, func(t *testing.T, s violin.Settings) {
		if r, seen := history(t, bowl, s); numtest.Far(floats.Distance(seen[0].Action, near, 2), 0, 0.5) || r.BestReward < bowl(near) || r.Queries != 12 {
			t.Errorf("got %+v, beginning at %v", r, seen[0].Action)
		}
	})
}

func TestRestartsMakeNewLearners(t *testing.T) {
	s, inner, seeds := boxed(10, 1+3*4*5), netLearner(t, 10), map[uint64]bool{}
	s.Restart = 4
	s.Learner = func(seed uint64) (learn.Learner, error) { seeds[seed] = true; return inner(seed) }
	if maximize(t, bowl, s); len(seeds) != 3 {
		t.Errorf("12 rounds used %d learners, want 3", len(seeds))
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for word, s := range map[string]violin.Settings{
		"at least 1": {}, "ridge": {Dim: 1, Ridge: math.NaN()}, "2 values": {Dim: 1, Start: fill(0, 2)}, "no usable range": {Dim: 1, Lower: fill(1, 1), Upper: fill(0, 1)},
		"outside": {Dim: 1, Start: fill(5, 1), Upper: fill(1, 1)}, "positive": {Dim: 1, Log: []bool{true}}, "one of": {Dim: 2, Ball: 1, Sphere: 1},
		"memory": {Dim: 1 << 40}, "certificate": {Dim: 1, Certify: &violin.Tolerances{}},
		"no whole number": {Dim: 1, Integer: []bool{true}, Lower: fill(0.2, 1), Upper: fill(0.8, 1)}, "must be a whole": {Dim: 1, Integer: []bool{true}, Start: fill(0.5, 1)},
		"-1 choices": {Dim: 1, Choices: []int{-1}}, "bounds 0:2": {Dim: 1, Choices: []int{3}, Start: fill(3, 1)}, "not with a ball": {Dim: 1, Choices: []int{3}, Ball: 1},
	} {
		s.Budget = 10
		if _, err := violin.Maximize(t.Context(), reward(bowl), s); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}
