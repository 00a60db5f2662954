package rl

import (
	"context"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
)

func uniform(widths ...float64) func(*rand.Rand) []float64 {
	return func(random *rand.Rand) (state []float64) {
		for _, w := range widths {
			state = append(state, w*(2*random.Float64()-1))
		}
		return state
	}
}

// Nothing is known of these. Each target lies near the best return, and far from that of doing nothing.
func TestUnknownEnvironments(t *testing.T) {
	for name, c := range map[string]struct {
		env      *scripted
		episodes int
		target   float64
	}{
		"odd units, a constant and a stuck action": {&scripted{
			spec: Spec{ObservationDim: 3, ActionLow: []float64{0, 2}, ActionHigh: []float64{1000, 2}, Horizon: 10}, start: uniform(1),
			step: func(s, a []float64) (float64, bool) {
				s[0] += (a[0] - 400) / 1000
				return 1e6 - 1e3*math.Abs(s[0]), false
			},
			observe: func(s []float64) []float64 { return []float64{1e5 + 1e-3*s[0], 7, 0} },
		}, 8, 1e7 - 2000},
		"a pole that only has to stay up": {&scripted{
			spec: Spec{ObservationDim: 2, ActionLow: []float64{-1}, ActionHigh: []float64{1}, Horizon: 200}, start: uniform(0.05, 0.05),
			step: func(s, a []float64) (float64, bool) {
				s[1] += 0.05 * (10*math.Sin(s[0]) + 5*a[0])
				s[0] += 0.05 * s[1]
				return 1, numtest.Far(s[0], 0, 0.3)
			},
		}, 4, 200},
		"one step that always ends": {&scripted{
			spec: Spec{ObservationDim: 1, ActionLow: []float64{-2}, ActionHigh: []float64{2}, Horizon: 1}, start: uniform(1),
			step: func(s, a []float64) (float64, bool) { return -(a[0] - s[0]) * (a[0] - s[0]), true },
		}, 10, -0.02},
		"a choice whose order means nothing, beside a continuous action": {&scripted{
			spec: Spec{ObservationDim: 1, ActionLow: []float64{3, -1}, ActionHigh: []float64{6, 1}, Discrete: []bool{true, false}, Horizon: 20}, start: uniform(3),
			step: func(s, a []float64) (float64, bool) {
				s[0] += map[float64]float64{3: 0, 4: 0.5, 5: 3, 6: -0.5}[a[0]]
				return -math.Floor(math.Abs(s[0])) - (a[1]-0.5)*(a[1]-0.5), a[0] != math.Trunc(a[0])
			},
		}, 12, -5}, // the best is about -1.5, and standing still earns -25
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantMedian(t, c.env, Settings{Episodes: c.episodes}, c.target)
		})
	}
}

// wantMedian learns with small nets from five seeds, and holds their median return to a target.
func wantMedian(t *testing.T, env *scripted, s Settings, target float64) {
	var means []float64
	for seed := range uint64(5) {
		s.Seed, s.Width, s.Ensemble, env.seeds = seed, 32, 2, nil
		result := must(Learn(t.Context(), env, s))
		if len(env.seeds) != s.Episodes || len(result.Returns) != s.Episodes || slices.Min(env.seeds) < 1e6 {
			t.Errorf("%d returns from the resets %v", len(result.Returns), env.seeds)
		}
		means = append(means, meanReturn(t, env, result.Policy, 20))
	}
	slices.Sort(means)
	if t.Log(means); !(means[2] >= target) {
		t.Errorf("the mean returns are %v, want %v", means, target)
	}
}

// Each of these blows up under the first policy, and its action has no bounds. A policy
// that leaves one unstable earns less than -1,000.
func TestUnstableSystems(t *testing.T) {
	for name, advance := range map[string]func(s []float64, a float64){
		"a chain":  func(s []float64, a float64) { s[0], s[1] = 1.1*s[0]+0.2*s[1], 1.05*s[1]+0.2*a },
		"a spiral": func(s []float64, a float64) { s[0], s[1] = s[0]+0.5*s[1], s[1]-0.5*s[0]+0.5*a },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantMedian(t, &scripted{
				spec: Spec{ObservationDim: 2, ActionLow: []float64{-1e30}, ActionHigh: []float64{math.Inf(1)}, Horizon: 100}, start: uniform(1, 1),
				step: func(s, a []float64) (float64, bool) {
					cost := floats.Dot(s, s) + 0.1*a[0]*a[0]
					advance(s, a[0])
					return -cost, false
				},
			}, Settings{Episodes: 8}, -10)
		})
	}
}

// The logarithm has no value at the negative states that the model goes on to imagine.
func TestKnownRewardMayBeUndefinedAwayFromTheRealStates(t *testing.T) {
	g := newGraph()
	state, action, next := g.input("state", 1), g.input("action", 1), g.input("next", 1)
	reward := g.cost([]*gorgonia.Node{state, action, next}, term{1, g.unary(gorgonia.Log, next)})
	env := slider()
	env.start = func(random *rand.Rand) []float64 { return []float64{0.1 + 2*random.Float64()} }
	env.step = func(s, a []float64) (float64, bool) {
		s[0] = max(s[0]+a[0], 0.01)
		return -math.Log(s[0]) * math.Log(s[0]), false
	}
	wantMedian(t, env, Settings{Episodes: 8, Reward: reward}, -0.3) // doing nothing earns about -2.5
}

func TestStepsLimitARun(t *testing.T) {
	for name, learn := range map[string]func(context.Context, Environment, Settings) (Result, error){"Learn": Learn, "Reinforce": Reinforce} {
		for _, c := range []struct{ episodes, wantEpisodes, wantSteps int }{{0, 12, 57}, {2, 2, 10}} {
			result := must(learn(t.Context(), slider(), Settings{Episodes: c.episodes, Steps: 57, Width: 2, Ensemble: 1}))
			if len(result.Returns) != c.wantEpisodes || result.Steps != c.wantSteps {
				t.Errorf("%s played %d episodes of %d steps, want %+v", name, len(result.Returns), result.Steps, c)
			}
		}
	}
}

func TestDiscreteActionsNeedAPolicyOfTheirOwn(t *testing.T) {
	env := slider()
	env.spec.Discrete = []bool{true}
	result := must(Reinforce(t.Context(), env, Settings{Episodes: 9, Width: 2}))
	_, err := Learn(t.Context(), env, Settings{Policy: &result.Policy})
	wantError(t, err, "whole rollouts need continuous actions")
	_, err = Evaluate(t.Context(), env, must(nets.LinearPolicy(1, 1, 0)), 1)
	wantError(t, err, "action 0 is discrete, but the policy's is not")
	env.spec.ActionHigh[0] = 0.5
	_, err = Learn(t.Context(), env, Settings{})
	wantError(t, err, "must be whole numbers")
}

func TestRoundsPlayTheNewPolicyAndThenTheOld(t *testing.T) {
	task := must(LQR(0))
	s := task.Settings
	s.Episodes, s.Journal = 6, filepath.Join(t.TempDir(), "journal")
	s.Policy.Sigma, s.Policy.Values[0][0] = 0, 0.1
	must(Learn(t.Context(), task, s))
	_, records, err := journal.Read[record](s.Journal, journalFormat)
	if err != nil {
		t.Fatal(err)
	}
	gains, order := map[int][]float64{0: s.Policy.Values[0]}, []int{0, 0, 2, 0, 4, 2}
	for _, r := range records {
		if r.Episode == nil {
			gains[r.After] = r.Policy[0]
		} else if want := floats.Dot(gains[order[0]][:4], r.Episode.Observations[0]); numtest.Far(r.Episode.Actions[0][0], want, 1e-12) {
			t.Errorf("an episode did not use the policy from %d episodes", order[0])
		} else {
			order = order[1:]
		}
	}
	if len(order) != 0 || len(gains) != 4 {
		t.Errorf("%d episodes are missing, and there are %d policies", len(order), len(gains))
	}
}

func TestFaultsOfTheEnvironmentKeepTheEpisodes(t *testing.T) {
	for text, observation := range map[string][]float64{
		"episode 2, step 3: the observation has length 2, but observation_dim is 1": {1, 2},
		"episode 2, step 3: the observation [NaN] is not finite":                    {math.NaN()},
	} {
		env, calls := slider(), 0
		env.observe = func(s []float64) []float64 {
			if calls++; calls == 10 {
				return observation
			}
			return s
		}
		result, err := Learn(t.Context(), env, Settings{Width: 2})
		if wantError(t, err, text); len(result.Returns) != 1 || result.Steps != 5 {
			t.Errorf("the result holds %v", result)
		}
	}
}

func TestBadSettingsCostNoEpisode(t *testing.T) {
	other := must(LQR(0)).Settings
	for text, s := range map[string]Settings{
		"must not be negative": {Ensemble: -1}, "the policy maps 4 observations": {Policy: other.Policy}, "the reward must take": {Reward: other.Reward},
		"the dynamics must map": {Dynamics: must(LQR(0)).Truth[0].Class}, "is empty": {Dynamics: new(nets.Class)}, "memory": {Width: 1 << 50},
		"Start is not valid": {Start: other.Start},
	} {
		env := slider()
		_, err := Learn(t.Context(), env, s)
		if wantError(t, err, text); len(env.seeds) > 0 {
			t.Errorf("%s: an episode was played", text)
		}
	}
	_, err := Learn(t.Context(), nil, Settings{})
	wantError(t, err, "nil")
}

func TestReinforceLearnsSlowly(t *testing.T) {
	env := slider()
	result := must(Reinforce(t.Context(), env, Settings{Episodes: 1001, Width: 16}))
	if len(env.seeds) != 1001 || result.Steps != 5005 {
		t.Errorf("%d resets and %d steps", len(env.seeds), result.Steps)
	}
	if got := meanReturn(t, env, result.Policy, 50); !(got > -0.1) { // doing nothing earns -5/3
		t.Errorf("the mean return is %v", got)
	}
}
