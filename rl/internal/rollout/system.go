// Package rollout runs a policy through a model of the world as one compiled loop,
// and differentiates the return.
//
// Its functions take the policy's parameters as one vector, the starts (state x rollouts),
// standard normal noise (horizon x action x rollouts), and then the world's parameters.
package rollout

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/fitting"
)

// Actor holds the formulas of a policy with continuous actions, for a state in each column.
type Actor struct {
	// Policy supplies the noise and the bounds.
	Policy nets.Policy
	// Units, unless it is nil, turns a state into the policy's observation.
	Units *scaling.Map
	mean  *engine.Function
}

// NewActor checks the policy.
func NewActor(policy nets.Policy) (Actor, error) {
	mean, err := policy.Mean()
	if err != nil {
		return Actor{}, err
	}
	return Actor{Policy: policy, mean: mean.Class.Function()}, nil
}

// StateDim returns the length of a state.
func (a Actor) StateDim() int { return a.mean.Inputs()[0][0] }

// ActionDim returns the length of an action.
func (a Actor) ActionDim() int { return a.mean.Outputs()[0][0] }

// Mean returns the actions without noise.
func (a Actor) Mean(states expr.Value, params []expr.Value) expr.Value {
	if g := states.Graph(); a.Units != nil {
		states = states.Mul(fitting.Column(g, a.Units.Scale)).Add(fitting.Column(g, a.Units.Shift))
	}
	return fitting.Columns(a.mean, []expr.Value{states}, params...)
}

// Act returns the mean actions plus some offsets, within the bounds.
func (a Actor) Act(states, offsets expr.Value, params []expr.Value) expr.Value {
	g, actions := states.Graph(), a.Mean(states, params).Add(offsets)
	if a.Policy.Low == nil {
		return actions
	}
	return actions.Clamp(fitting.Column(g, a.Policy.Low), fitting.Column(g, a.Policy.High))
}

// Deviations returns those of the actions' noise, if the policy's Sigma were this one.
func (a Actor) Deviations(sigma float64) []float64 {
	deviations := make([]float64, a.ActionDim())
	a.Policy.Sigma = sigma
	for i := range deviations {
		deviations[i] = a.Policy.Deviation(i)
	}
	return deviations
}

// flatInput adds one input that holds all the policy's parameters, and cuts it into them.
func (a Actor) flatInput(g *expr.Graph) (flat expr.Value, params []expr.Value) {
	flat, first := g.Input("policy", len(slices.Concat(a.Policy.Values...))), 0
	for i, shape := range a.mean.Inputs()[1:] {
		params = append(params, flat.Slice(0, first, first+len(a.Policy.Values[i])).Reshape(shape...))
		first += len(a.Policy.Values[i])
	}
	return flat, params
}

// System is a policy in a world.
type System struct {
	Actor
	// World takes states and actions in any number of columns, and its parameters. It gives the next
	// states, the rewards and, if episodes can end early, the chances that they go on.
	World   *engine.Function
	Horizon int
}

// graph is a function of a batch of rollouts, in the making.
type graph struct {
	*expr.Graph
	System
	flat, starts, noise expr.Value
	policy, world       []expr.Value
}

func (s System) graph(count int) *graph {
	g := &graph{Graph: expr.New(s.World.Dtype()), System: s}
	g.flat, g.policy = s.flatInput(g.Graph)
	g.starts, g.noise = g.Input("starts", s.StateDim(), count), g.Input("noise", s.Horizon, s.ActionDim(), count)
	g.world = g.Arguments(s.World)[2:]
	return g
}

func (g *graph) inputs() []expr.Value {
	return append([]expr.Value{g.flat, g.starts, g.noise}, g.world...)
}

// offsets returns what the noise adds to each action.
func (g *graph) offsets() expr.Value {
	return g.noise.Mul(fitting.Column(g.Graph, g.Deviations(g.Policy.Sigma)))
}

// path is the course of some rollouts.
type path struct {
	// states holds those that enter each step, and rewards are weighted by the chance of getting that far.
	states, rewards expr.Value
	// last and survival are the state after the last step, and the chance of reaching it.
	last, survival expr.Value
}

func (p path) returns() expr.Value { return p.rewards.Sum(0) }

// roll runs the policy from the starts.
func (g *graph) roll(offsets expr.Value, policy []expr.Value) path {
	last, stacked := expr.Scan(func(carries, offset []expr.Value) (next, outputs []expr.Value) {
		state, alive := carries[0], carries[1]
		out := g.Call(g.World, append([]expr.Value{state, g.Act(state, offset[0], policy)}, g.world...)...)
		if len(out) == 2 {
			return []expr.Value{out[0], alive}, []expr.Value{state, out[1]}
		}
		return []expr.Value{out[0], alive.Mul(out[2])}, []expr.Value{state, alive.Mul(out[1])}
	}, []expr.Value{g.starts, g.Full(1.0, g.starts.Len(1))}, offsets)
	return path{stacked[0], stacked[1], last[0], last[1]}
}

// Return gives the mean return of so many rollouts.
func (s System) Return(count int) (*engine.Function, error) {
	g := s.graph(count)
	return g.Function(g.inputs(), g.roll(g.offsets(), g.policy).returns().Mean())
}

// Shapes returns those of the inputs that follow the policy.
func (s System) Shapes(count int) []tensor.Shape {
	return append([]tensor.Shape{{s.StateDim(), count}, {s.Horizon, s.ActionDim(), count}}, s.World.Inputs()[2:]...)
}
