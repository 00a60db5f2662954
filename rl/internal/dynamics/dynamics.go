// Package dynamics learns what an environment does from real steps: the next state and
// its standard deviation, and the reward and the end of an episode where those are not known.
package dynamics

import (
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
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

// Model is an ensemble of worlds without noise, held on the host.
type Model struct {
	// Step is a rollout.System's World. Its states are in standard units.
	Step *ir.Func
	// Members holds the parameters of each world.
	Members [][]float64
	// Units maps a state in standard units to an observation.
	Units scaling.Map
	// RewardUnit is about the size of the differences between rewards, or 0 if that is not known.
	RewardUnit float64
}

// Check returns an error unless the dynamics and the reward, where they are given,
// suit states and actions of these lengths.
func Check(dynamics *nets.Class, reward *ir.Func, states, actions int) error {
	state, action := ir.ShapeOf(states), ir.ShapeOf(actions)
	if dynamics != nil {
		f := (*ir.Func)(dynamics.Function())
		if f == nil {
			return errors.New("the class of the dynamics is empty; make one with nets.NewClass")
		}
		if dynamics.Dim() != states+actions || !f.Outputs()[0].Shape.Equal(state) {
			return fmt.Errorf("the dynamics must map a state and an action, %d numbers together, to a state of %d, not %d numbers to shape %v",
				states+actions, states, dynamics.Dim(), f.Outputs()[0].Shape)
		}
	}
	if reward == nil {
		return nil
	}
	in, want := reward.Inputs(), []ir.Shape{state, action, state}
	fits := func(n *ir.Node, shape ir.Shape) bool { return n.Shape.Equal(shape) }
	if len(in) < 2 || len(in) > 3 || !slices.EqualFunc(in, want[:len(in)], fits) || len(reward.Outputs()) != 1 || reward.Outputs()[0].Shape.Size() != 1 {
		return fmt.Errorf("the reward must take a state of %d, an action of %d and optionally the next state, and give one number", states, actions)
	}
	return nil
}

// Given returns the model of known dynamics and a known reward, in the
// environment's own units.
func Given(dynamics []nets.Model, reward *ir.Func, dtype ir.DType, states, actions int) (*Model, error) {
	if len(dynamics) == 0 || reward == nil {
		return nil, errors.New("rollouts need a reward and at least one model of the dynamics")
	}
	var values [][]float64
	for _, m := range dynamics {
		if err := m.Check(); err != nil {
			return nil, fmt.Errorf("the dynamics are not valid: %w", err)
		}
		if m.Class != dynamics[0].Class {
			return nil, errors.New("the models of the dynamics must share one class")
		}
		values = append(values, slices.Concat(m.Values...))
	}
	if err := Check(dynamics[0].Class, reward, states, actions); err != nil {
		return nil, err
	}
	b := ir.NewBuilder(dtype)
	state, action := b.Input("state", ir.ShapeOf(states)), b.Input("action", ir.ShapeOf(actions))
	net := fitting.NewNet(b, dynamics[0].Class)
	next := net.Apply(b.Concat(0, state, action))
	step, err := b.Func(append([]*ir.Node{state, action}, net.Inputs...), []*ir.Node{next, callReward(b, reward, state, action, next)})
	return &Model{Step: step, Members: values, Units: scaling.Identity(states)}, err
}

// callReward inlines a known reward of any precision.
func callReward(b *ir.Builder, reward *ir.Func, state, action, next *ir.Node) *ir.Node {
	converted, err := reward.Specialize(1, b.DType())
	if err != nil {
		return b.Fail(err)
	}
	return b.Reshape(b.Call(converted, []*ir.Node{state, action, next}[:len(reward.Inputs())]...)[0], nil)
}

func each[From, To any](items []From, f func(From) To) []To {
	mapped := make([]To, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}
