package rl

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gorgonia.org/gorgonia"

	"github.com/violin/violin/nets"
)

// must returns the value, or fails the test by a panic.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func meanReturn(t testing.TB, env Environment, policy nets.Policy, episodes int) float64 {
	return stat.Mean(must(Evaluate(t.Context(), env, policy, episodes)), nil)
}

// drawn returns Gaussian values in the layout of like.
func drawn(random *rand.Rand, deviation float64, like [][]float64) (values [][]float64) {
	for _, v := range like {
		values = append(values, gaussian(random, 1, len(v), deviation).RawMatrix().Data)
	}
	return values
}

func zeros(rows, cols int) [][]float64 {
	return slices.Repeat([][]float64{make([]float64, cols)}, rows)
}

// relativeError compares in the Euclidean norm.
func relativeError(got, want [][]float64) float64 {
	return floats.Distance(slices.Concat(got...), slices.Concat(want...), 2) / floats.Norm(slices.Concat(want...), 2)
}

// rolloutCase is a policy with rollouts, and a vector in the layout of its parameters.
type rolloutCase struct {
	Rollouts
	policy nets.Policy
	vector [][]float64
}

// newRolloutCase returns Example 4.3 if there are as many actions as states, and otherwise
// two-layer dynamics with 64 units under a bounded policy with 32. Both have the example's reward.
func newRolloutCase(states, actions, horizon, count int) rolloutCase {
	random := rand.New(rand.NewPCG(uint64(states), uint64(horizon)))
	task := must(Example(states, 1))
	c := rolloutCase{policy: *task.Settings.Policy, Rollouts: Rollouts{
		Dynamics: task.Truth, Reward: task.Settings.Reward, Horizon: horizon,
		Starts: drawn(random, 0.5, zeros(count, states)), Noise: drawn(random, 1, zeros(count, horizon*actions)),
	}}
	c.policy.Values = drawn(random, 0.02, c.policy.Values)
	if states == actions {
		for i := range states { // part of the way to the optimum, where long rollouts are not chaotic
			c.policy.Values[0][i*states+i] -= 0.3
		}
	} else {
		c.policy = must(nets.BoundedPolicy(states, 32, slices.Repeat([]float64{-1}, actions), slices.Repeat([]float64{3}, actions), 0.3))
		c.policy.Values = drawn(random, 0.2, c.policy.Values)
		class := must(nets.Net{Dim: states + actions, Hidden: []int{64}, Outputs: states, Bias: true, Float64: true}.Class())
		layout := [][]float64{make([]float64, 64*(states+actions)), make([]float64, 64), make([]float64, 64*states), make([]float64, states)}
		c.Dynamics = []nets.Model{{Class: class, Values: drawn(random, 0.2, layout)}}
		g := newGraph()
		state, action, next := g.input("state", states), g.input("action", actions), g.input("next", states)
		c.Reward = g.cost([]*gorgonia.Node{state, action, next}, term{1, next}, term{0.1, action})
	}
	c.vector = drawn(random, 1, c.policy.Values)
	return c
}

// scripted is an environment made of functions, which counts its resets.
type scripted struct {
	spec  Spec
	start func(random *rand.Rand) []float64
	// step changes the state in place.
	step    func(state, action []float64) (reward float64, terminated bool)
	observe func(state []float64) []float64 // nil shows the state itself

	state []float64
	seeds []uint64
}

func (s *scripted) Spec() Spec { return s.spec }

func (s *scripted) observation() []float64 {
	if s.observe == nil {
		return s.state
	}
	return s.observe(s.state)
}

func (s *scripted) Reset(_ context.Context, seed uint64) ([]float64, error) {
	s.state, s.seeds = s.start(startRandom(seed)), append(s.seeds, seed)
	return s.observation(), nil
}

func (s *scripted) Step(_ context.Context, action []float64) (Outcome, error) {
	reward, terminated := s.step(s.state, action)
	return Outcome{Observation: s.observation(), Reward: reward, Terminated: terminated}, nil
}

// slider is a cheap task: push a point on a line to 0.
func slider() *scripted {
	return &scripted{
		spec:  Spec{ObservationDim: 1, ActionLow: []float64{-1}, ActionHigh: []float64{1}, Horizon: 5},
		start: func(random *rand.Rand) []float64 { return []float64{2*random.Float64() - 1} },
		step: func(s, a []float64) (float64, bool) {
			s[0] += a[0]
			return -s[0] * s[0], false
		},
	}
}
