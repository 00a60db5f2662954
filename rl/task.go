package rl

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/cmplxs"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gorgonia.org/gorgonia"

	"github.com/violin/violin/nets"
)

// Task is a built-in environment, with what the paper's setting lets the learner know.
type Task struct {
	Environment
	// Settings holds the reward and the distribution of the start, and the classes of
	// the policy and the dynamics where the task has its own.
	Settings Settings
	// Truth holds the true dynamics, for Plan. It is nil for the pendulum.
	Truth []nets.Model
}

// Example returns the paper's Example 4.3 with a horizon of 10. The next state is
// W2 tanh(W1 (s + a)) with 2 dim units, whose weights the seed draws. The reward is
// minus the next state's squared norm and a tenth of the action's. The policy is
// N(psi s, 0.01 I), from psi = 0.
func Example(dim int, seed uint64) (*Task, error) {
	if dim < 1 {
		return nil, fmt.Errorf("the dimension must be at least 1, not %d", dim)
	}
	if err := reserve(256 * float64(dim) * float64(dim)); err != nil { // with its ensemble and its planner
		return nil, err
	}
	random := rand.New(rand.NewPCG(seed, 0x6578616d706c65))
	w1, w2 := gaussian(random, 2*dim, dim, math.Sqrt(1/float64(dim))), gaussian(random, dim, 2*dim, math.Sqrt(1.125/float64(dim)))
	env := &simulated{states: dim, actions: dim, horizon: 10, deviation: 0.5, step: func(state, action []float64) ([]float64, float64) {
		hidden := times(w1, floats.AddTo(make([]float64, dim), state, action))
		for i, x := range hidden {
			hidden[i] = math.Tanh(x)
		}
		next := times(w2, hidden)
		return next, -floats.Dot(next, next) - 0.1*floats.Dot(action, action)
	}}

	g := newGraph()
	x, first, second := g.input("state and action", 2*dim), g.input("0.weight", 2*dim, dim), g.input("2.weight", dim, 2*dim)
	sum := g.binary(gorgonia.Add, g.slice(x, 0, dim), g.slice(x, dim, 2*dim))
	class := g.class(x, g.binary(gorgonia.Mul, second, g.unary(gorgonia.Tanh, g.binary(gorgonia.Mul, first, sum))), first, second)
	state, action, next := g.input("state", dim), g.input("action", dim), g.input("next", dim)
	reward := g.cost([]*gorgonia.Node{state, action, next}, term{1, next}, term{0.1, action})
	policy, err := nets.LinearPolicy(dim, dim, 0.1)
	return &Task{
		Environment: env,
		Settings:    Settings{Name: "example", Policy: &policy, Dynamics: class, Reward: reward, Start: env.start},
		Truth:       []nets.Model{{Class: class, Values: [][]float64{w1.RawMatrix().Data, w2.RawMatrix().Data}}},
	}, cmp.Or(g.err, err)
}

// LQR returns a linear system with 4 states, 2 actions and a horizon of 20. The seed
// draws Gaussian matrices A and B, and A is scaled to a spectral radius of 1.05. The
// reward is minus the squared norms of the state and the action. The policy is linear.
// The one parameter of Truth is the matrix [A B].
func LQR(seed uint64) (*Task, error) {
	const states, actions = 4, 2
	random := rand.New(rand.NewPCG(seed, 0x6c7172))
	a, b := gaussian(random, states, states, 1), gaussian(random, states, actions, 1)
	var eigen mat.Eigen
	if !eigen.Factorize(a, mat.EigenNone) {
		return nil, fmt.Errorf("the eigenvalues of the system of seed %d did not converge", seed)
	}
	a.Scale(1.05/cmplxs.Norm(eigen.Values(nil), math.Inf(1)), a)
	var both mat.Dense
	both.Augment(a, b)
	env := &simulated{states: states, actions: actions, horizon: 20, deviation: 1, step: func(state, action []float64) ([]float64, float64) {
		return times(&both, slices.Concat(state, action)), -floats.Dot(state, state) - floats.Dot(action, action)
	}}

	g := newGraph()
	x, matrix := g.input("state and action", states+actions), g.input("weight", states, states+actions)
	class := g.class(x, g.binary(gorgonia.Mul, matrix, x), matrix)
	state, action := g.input("state", states), g.input("action", actions)
	reward := g.cost([]*gorgonia.Node{state, action}, term{1, state}, term{1, action})
	policy, err := nets.LinearPolicy(states, actions, 0.1)
	return &Task{
		Environment: env,
		Settings:    Settings{Name: "lqr", Policy: &policy, Reward: reward, Start: env.start},
		Truth:       []nets.Model{{Class: class, Values: [][]float64{both.RawMatrix().Data}}},
	}, cmp.Or(g.err, err)
}

func gaussian(random *rand.Rand, rows, cols int, deviation float64) *mat.Dense {
	values := white(random, rows*cols)()
	floats.Scale(deviation, values)
	return mat.NewDense(rows, cols, values)
}

func times(m *mat.Dense, x []float64) []float64 {
	var y mat.VecDense
	y.MulVec(m, mat.NewVecDense(len(x), x))
	return y.RawVector().Data
}

// simulated is an environment with a Gaussian start and no bounds.
type simulated struct {
	states, actions, horizon int
	deviation                float64
	step                     func(state, action []float64) (next []float64, reward float64)

	state []float64
	time  int
}

func (s *simulated) Spec() Spec {
	return Spec{
		ObservationDim: s.states, Horizon: s.horizon,
		ActionLow: slices.Repeat([]float64{math.Inf(-1)}, s.actions), ActionHigh: slices.Repeat([]float64{math.Inf(1)}, s.actions),
	}
}

func (s *simulated) start(random *rand.Rand) []float64 {
	return gaussian(random, 1, s.states, s.deviation).RawMatrix().Data
}

func (s *simulated) Reset(_ context.Context, seed uint64) ([]float64, error) {
	s.state, s.time = s.start(startRandom(seed)), 0
	return slices.Clone(s.state), nil
}

func (s *simulated) Step(_ context.Context, action []float64) (Outcome, error) {
	if s.state == nil || len(action) != s.actions {
		return Outcome{}, fmt.Errorf("a step needs a reset before it and %d actions, and was given %d", s.actions, len(action))
	}
	var reward float64
	s.state, reward = s.step(s.state, action)
	s.time++
	return Outcome{Observation: slices.Clone(s.state), Reward: reward, Truncated: s.time >= s.horizon}, nil
}

func startRandom(seed uint64) *rand.Rand { return Settings{Seed: seed}.random(startStream, 0) }
