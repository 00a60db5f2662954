// Package dynamics learns what an environment does from real steps: the next state and
// its standard deviation, and the reward and the end of an episode where those are not known.
package dynamics

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/fitting"
)

// Step is one real transition. Its action is encoded by choice.Space.
type Step struct {
	State, Action, Next []float64
	Reward              float64
	Terminated          bool
}

// Model is an ensemble of worlds, held on the host.
type Model struct {
	// Step is a rollout.System's World. Its states and rewards are in standard units.
	Step *engine.Function
	Fit
}

// Fit is all that differs between the models of one Step.
type Fit struct {
	// Members holds the parameters of each world.
	Members [][][]float64
	// Units maps a state in standard units to an observation, and Rewards a reward to the environment's.
	Units, Rewards scaling.Map
	// RewardUnit is about the size of the differences between rewards, or 0 if that is not known.
	RewardUnit float64
}

// Check returns an error unless the dynamics and the reward, where they are given,
// suit states and actions of these lengths.
func Check(dynamics *nets.Class, reward *engine.Function, states, actions int) error {
	state, action := tensor.Shape{states}, tensor.Shape{actions}
	if dynamics != nil {
		f := dynamics.Function()
		if f == nil {
			return errors.New("the class of the dynamics is empty; make one with nets.NewClass")
		}
		if dynamics.Dim() != states+actions || !slices.Equal(f.Outputs()[0], state) {
			return fmt.Errorf("the dynamics must map a state and an action, %d numbers together, to a state of %d, not %d numbers to shape %v",
				states+actions, states, dynamics.Dim(), f.Outputs()[0])
		}
	}
	if reward == nil {
		return nil
	}
	in, out, want := reward.Inputs(), reward.Outputs(), []tensor.Shape{state, action, state}
	if len(in) < 2 || len(in) > 3 || !slices.EqualFunc(in, want[:len(in)], slices.Equal) || len(out) != 1 || slices.ContainsFunc(out[0], func(length int) bool { return length != 1 }) {
		return fmt.Errorf("the reward must take a state of %d, an action of %d and optionally the next state, and give one number", states, actions)
	}
	return nil
}

// Given returns the model of known dynamics and a known reward, in the
// environment's own units.
func Given(dynamics []nets.Model, reward *engine.Function, dtype tensor.Dtype, states, actions int) (*Model, error) {
	if len(dynamics) == 0 || reward == nil {
		return nil, errors.New("rollouts need a reward and at least one model of the dynamics")
	}
	for _, m := range dynamics {
		if err := m.Check(); err != nil {
			return nil, fmt.Errorf("the dynamics are not valid: %w", err)
		}
		if m.Class != dynamics[0].Class {
			return nil, errors.New("the models of the dynamics must share one class")
		}
	}
	if err := Check(dynamics[0].Class, reward, states, actions); err != nil {
		return nil, err
	}
	g := expr.New(dtype)
	state, action := columnInputs(g, states, actions)
	net := fitting.NewNet(g, dynamics[0].Class)
	next := net.Apply(expr.Concat(0, state, action))
	step, err := g.Function(append([]expr.Value{state, action}, net.Inputs...), next, callReward(reward, state, action, next))
	members := each(dynamics, func(m nets.Model) [][]float64 { return each(m.Values, slices.Clone) })
	return &Model{Step: step, Fit: Fit{Members: members, Units: scaling.Identity(states), Rewards: scaling.Identity(1)}}, err
}

func columnInputs(g *expr.Graph, states, actions int) (state, action expr.Value) {
	rollouts := g.Axis("rows")
	return g.Input("states", states, rollouts), g.Input("actions", actions, rollouts)
}

func callReward(reward *engine.Function, state, action, next expr.Value) expr.Value {
	return fitting.Columns(reward, []expr.Value{state, action, next}[:len(reward.Inputs())]).Float().Reshape(state.Len(1))
}

func each[From, To any](items []From, f func(From) To) []To {
	mapped := make([]To, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}
