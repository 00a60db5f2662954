package rl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
)

// Environment is the real world, with Gymnasium's meanings. Its methods may reuse the
// slices that they return, and should return soon after their context ends.
type Environment interface {
	Spec() Spec
	// Reset begins an episode and returns its first observation.
	Reset(ctx context.Context, seed uint64) ([]float64, error)
	// Step takes an action, which is finite and within the bounds.
	Step(ctx context.Context, action []float64) (Outcome, error)
}

// Spec describes an environment.
type Spec struct {
	ObservationDim int
	// ActionLow and ActionHigh bound each action, and may be infinite.
	ActionLow, ActionHigh []float64
	// Horizon is the most steps in an episode.
	Horizon int
	// Discrete, unless it is nil, marks the actions that are whole numbers. Each
	// chooses among at most 1,000 values, whose order need not mean anything.
	Discrete []bool
}

func (s Spec) actions() choice.Space {
	return choice.Space{Low: s.ActionLow, High: s.ActionHigh, Discrete: s.Discrete}
}

// Outcome is the result of a step.
type Outcome struct {
	Observation []float64
	Reward      float64
	// Terminated says that the task has ended, and Truncated that only its time has.
	Terminated, Truncated bool
}

// Episode is what happened between a reset and the end.
type Episode struct {
	// Observations has one more entry than Actions and Rewards.
	Observations [][]float64 `json:"observations"`
	Actions      [][]float64 `json:"actions"`
	Rewards      []float64   `json:"rewards"`
	Terminated   bool        `json:"terminated"`
}

// Return is the sum of the rewards.
func (e Episode) Return() float64 { return floats.Sum(e.Rewards) }

func returnsOf(episodes []Episode) []float64 {
	returns := make([]float64, len(episodes))
	for i, e := range episodes {
		returns[i] = e.Return()
	}
	return returns
}

func stepsOf(episodes []Episode) (steps int) {
	for _, e := range episodes {
		steps += len(e.Actions)
	}
	return steps
}

func (u *setup) replay(episodes []Episode) dynamics.Replay {
	all := make([][]dynamics.Step, len(episodes))
	for i, e := range episodes {
		for t, action := range e.Actions {
			all[i] = append(all[i], dynamics.Step{
				State: e.Observations[t], Action: u.spec.actions().Encode(action), Next: e.Observations[t+1],
				Reward: e.Rewards[t], Terminated: e.Terminated && t == len(e.Actions)-1,
			})
		}
	}
	return dynamics.NewReplay(all)
}

// Check returns an error unless the spec describes an environment that can be learned.
func (s Spec) Check() error {
	switch {
	case s.ObservationDim < 1 || s.Horizon < 1:
		return fmt.Errorf("the environment needs a positive observation_dim and horizon, not %d and %d", s.ObservationDim, s.Horizon)
	case len(s.ActionLow) == 0 || len(s.ActionLow) != len(s.ActionHigh):
		return fmt.Errorf("the environment needs a lower and an upper bound for each action, but has %d and %d", len(s.ActionLow), len(s.ActionHigh))
	}
	if err := s.actions().Check(); err != nil {
		return fmt.Errorf("in the environment, %w", err)
	}
	return nil
}

// specOf returns the spec of an environment, once it has checked it.
func specOf(env Environment) (Spec, error) {
	if env == nil {
		return Spec{}, errors.New("the environment is nil")
	}
	spec := env.Spec()
	return spec, spec.Check()
}

// Accepts returns an error unless a policy can act in such an environment.
func (s Spec) Accepts(policy nets.Policy) error {
	if err := s.Check(); err != nil {
		return err
	}
	mean, err := policy.Mean()
	if err != nil {
		return err
	}
	if in, out := mean.Class.Dim(), mean.Class.Function().Outputs()[0][0]; in != s.ObservationDim || out != len(s.ActionLow) {
		return fmt.Errorf("the policy maps %d observations to %d actions, but the environment has %d and %d", in, out, s.ObservationDim, len(s.ActionLow))
	}
	for i, discrete := range s.Discrete {
		if discrete && (policy.Discrete == nil || !policy.Discrete[i]) {
			return fmt.Errorf("the environment's action %d is discrete, but the policy's is not", i)
		}
	}
	return nil
}

func (s Spec) checkObservation(observation []float64) error {
	if len(observation) != s.ObservationDim {
		return fmt.Errorf("the observation has length %d, but observation_dim is %d", len(observation), s.ObservationDim)
	}
	if !finite.All(observation...) {
		return fmt.Errorf("the observation %.4g is not finite", observation)
	}
	return nil
}

// player runs episodes of one policy.
type player struct {
	env   Environment
	spec  Spec
	actor *nets.Actor
}

func newPlayer(env Environment, policy nets.Policy) (*player, error) {
	spec, err := specOf(env)
	if err == nil {
		err = spec.Accepts(policy)
	}
	if err != nil {
		return nil, err
	}
	actor, err := policy.Actor()
	return &player{env, spec, actor}, err
}

// play runs one episode. noise gives each step's draws, and may be nil.
func (p *player) play(ctx context.Context, seed uint64, noise func() []float64) (e Episode, err error) {
	if e, err = p.reset(ctx, seed); err != nil {
		return e, err
	}
	for over := false; !over && len(e.Actions) < p.spec.Horizon; {
		var draws []float64
		if noise != nil {
			draws = noise()
		}
		if over, err = p.advance(ctx, &e, draws); err != nil {
			return e, fmt.Errorf("step %d: %w", len(e.Actions)+1, err)
		}
	}
	return e, nil
}

func (p *player) reset(ctx context.Context, seed uint64) (Episode, error) {
	observation, err := p.env.Reset(ctx, seed)
	if err == nil {
		err = p.spec.checkObservation(observation)
	}
	if err != nil {
		return Episode{}, fmt.Errorf("reset: %w", err)
	}
	return Episode{Observations: [][]float64{slices.Clone(observation)}}, nil
}

func (p *player) advance(ctx context.Context, e *Episode, noise []float64) (over bool, err error) {
	action, err := p.actor.Act(e.Observations[len(e.Actions)], noise)
	if err != nil {
		return false, err
	}
	for i := range action { // the policy may have been made for wider bounds
		action[i] = min(max(action[i], p.spec.ActionLow[i]), p.spec.ActionHigh[i])
	}
	return p.step(ctx, e, action)
}

func (p *player) step(ctx context.Context, e *Episode, action []float64) (over bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	outcome, err := p.env.Step(ctx, slices.Clone(action))
	if err == nil {
		err = p.spec.checkObservation(outcome.Observation)
	}
	if err == nil && !finite.All(outcome.Reward) {
		err = fmt.Errorf("the reward is %v", outcome.Reward)
	}
	if err != nil {
		return false, err
	}
	e.Observations, e.Actions = append(e.Observations, slices.Clone(outcome.Observation)), append(e.Actions, action)
	e.Rewards, e.Terminated = append(e.Rewards, outcome.Reward), outcome.Terminated
	return outcome.Terminated || outcome.Truncated, nil
}

// Evaluate returns the returns of a policy without its noise, in episodes that reset
// with the seeds 0, 1, 2 and so on. Learning uses none of the first million seeds.
// After an error it returns those of the episodes that finished.
func Evaluate(ctx context.Context, env Environment, policy nets.Policy, episodes int) ([]float64, error) {
	p, err := newPlayer(env, policy)
	if err != nil {
		return nil, err
	}
	var returns []float64
	for i := range episodes {
		e, err := p.play(ctx, uint64(i), nil)
		if err != nil {
			return returns, fmt.Errorf("evaluation episode %d, %w", i+1, err)
		}
		returns = append(returns, e.Return())
	}
	return returns, nil
}
