// Package rollout runs a policy through a model of the world as one compiled loop,
// and differentiates the return.
//
// Its functions take the policy's parameters as one vector, the world's as another,
// the starts (state x rollouts) and standard normal noise (horizon x action x rollouts).
package rollout

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
)

// System is a policy in a world.
type System struct {
	// Mean takes a state and the policy's parameters, and gives the mean action.
	Mean *ir.Func
	// Policy supplies the noise and the bounds.
	Policy nets.Policy
	// World takes a state, an action and its parameters. It gives the next state,
	// the reward and, if episodes can end early, the chance that this one goes on.
	World   *ir.Func
	Horizon int
}

// NewSystem puts a policy in a world.
func NewSystem(policy nets.Policy, world *ir.Func, horizon int) (System, error) {
	mean, err := policy.Mean()
	if err != nil {
		return System{}, err
	}
	f, err := (*ir.Func)(mean.Class.Function()).Specialize(1, world.DType())
	return System{f, policy, world, horizon}, err
}

// StateDim returns the length of a state.
func (s System) StateDim() int { return int(s.Mean.Inputs()[0].Shape.Size()) }

// ActionDim returns the length of an action.
func (s System) ActionDim() int { return int(s.Mean.Outputs()[0].Shape.Size()) }

func (s System) check() error {
	if state, action := s.World.Inputs()[0].Shape.Size(), s.World.Inputs()[1].Shape.Size(); int(state) != s.StateDim() || int(action) != s.ActionDim() {
		return fmt.Errorf("the policy maps %d observations to %d actions, but there are %d and %d", s.StateDim(), s.ActionDim(), state, action)
	}
	return nil
}

// The carries of a step, in order. The last is there only if episodes can end early.
const (
	stateCarry = iota
	totalCarry
	aliveCarry
)

func (s System) carries() int { return len(s.World.Outputs()) }

func (s System) deviations() []float64 {
	deviations := make([]float64, s.ActionDim())
	for i := range deviations {
		deviations[i] = s.Policy.Deviation(i)
	}
	return deviations
}

// column returns a constant that is the same in every rollout.
func column(b *ir.Builder, values []float64) *ir.Node {
	if !slices.ContainsFunc(values, func(x float64) bool { return x != values[0] }) {
		return b.Scalar(values[0])
	}
	return b.Const(values, ir.ShapeOf(len(values), 1))
}

// mean applies the policy to a batch of states.
func (s System) mean(b *ir.Builder, states *ir.Node, policy []*ir.Node) *ir.Node {
	return b.MapColumns(s.Mean, append([]*ir.Node{states}, policy...), ir.Marks(1+len(policy), 0), states.Shape[1])[0]
}

// Act returns the policy's noisy action for each column of states.
func (s System) Act(b *ir.Builder, states, noise *ir.Node, policy []*ir.Node) *ir.Node {
	action := s.mean(b, states, policy)
	if s.Policy.Sigma > 0 {
		if action = b.Add(action, b.Mul(column(b, s.deviations()), noise)); s.Policy.Low != nil {
			action = Clamp(b, action, column(b, s.Policy.Low), column(b, s.Policy.High))
		}
	}
	return action
}

// step takes the carries, one step's noise, and the policy's and the world's
// parameters. It gives the next carries, then the carries that it was given, and then
// its costly values. A loop stores only those that something reads.
func (s System) step() (*ir.Func, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	b := ir.NewBuilder(s.World.DType())
	carries := []*ir.Node{
		b.Input("state", ir.Shape{ir.Dim(s.StateDim()), ir.Rows}), b.Input("total", ir.Shape{ir.Rows}), b.Input("alive", ir.Shape{ir.Rows}),
	}[:s.carries()]
	noise := b.Input("noise", ir.Shape{ir.Dim(s.ActionDim()), ir.Rows})
	policy, world := b.InputsLike(s.Mean.Inputs()[1:], ""), b.InputsLike(s.World.Inputs()[2:], "")

	action := s.Act(b, carries[stateCarry], noise, policy)
	next := b.MapColumns(s.World, append([]*ir.Node{carries[stateCarry], action}, world...), ir.Marks(2+len(world), 0, 1), ir.Rows)
	if len(carries) > aliveCarry {
		next[totalCarry], next[aliveCarry] = b.Mul(carries[aliveCarry], next[totalCarry]), b.Mul(carries[aliveCarry], next[aliveCarry])
	}
	next[totalCarry] = b.Add(carries[totalCarry], next[totalCarry])
	inputs := slices.Concat(carries, []*ir.Node{noise}, policy, world)
	bare, err := b.Func(inputs, next)
	if err != nil {
		return nil, err
	}
	return b.Func(inputs, slices.Concat(next, carries, slices.DeleteFunc(slices.Clone(bare.Nodes()), isCheap)))
}

// Clamp returns x, kept between two bounds.
func Clamp(b *ir.Builder, x, low, high *ir.Node) *ir.Node {
	return b.Apply(ir.Select, b.Apply(ir.Less, x, low), low, b.Apply(ir.Select, b.Apply(ir.Less, high, x), high, x))
}

// graph is a function of a batch of rollouts, in the making.
type graph struct {
	*ir.Builder
	System
	step          *ir.Func
	inputs        []*ir.Node
	noise         *ir.Node
	policy, world []*ir.Node
	returns       *ir.Node   // of each rollout
	history       []*ir.Node // the carries that enter each step
	costly        []*ir.Node // the costly values of each step
}

func (s System) graph() (*graph, error) {
	step, err := s.step()
	if err != nil {
		return nil, err
	}
	g := &graph{Builder: ir.NewBuilder(step.DType()), System: s, step: step}
	flatPolicy, policy := g.flatInput("policy", s.Mean.Inputs()[1:])
	flatWorld, world := g.flatInput("world", s.World.Inputs()[2:])
	starts := g.Input("starts", step.Inputs()[stateCarry].Shape)
	g.noise = g.Input("noise", step.Inputs()[s.carries()].Shape.Prepend(ir.Dim(s.Horizon)))
	g.inputs, g.policy, g.world = []*ir.Node{flatPolicy, flatWorld, starts, g.noise}, policy, world

	first := []*ir.Node{starts, g.Fill(0, ir.Shape{ir.Rows}), g.Fill(1, ir.Shape{ir.Rows})}[:s.carries()]
	results := g.Loop(&ir.Scan{Body: step, Count: ir.Dim(s.Horizon), Carries: len(first), Sequences: 1}, slices.Concat(first, []*ir.Node{g.noise}, policy, world)...)
	g.returns, g.history, g.costly = results[totalCarry], results[len(first):2*len(first)], results[2*len(first):]
	return g, g.Err()
}

// flatInput adds one input that holds all the parameters, and cuts it into them.
// If there are none, it takes one number and ignores it.
func (g *graph) flatInput(name string, like []*ir.Node) (flat *ir.Node, parts []*ir.Node) {
	var size ir.Dim
	for _, p := range like {
		size += p.Shape.Size()
	}
	flat, size = g.Input(name, ir.Shape{max(size, 1)}), 0
	for _, p := range like {
		parts = append(parts, g.Reshape(g.Slice(flat, 0, int(size), 1, int(p.Shape.Size())), p.Shape))
		size += p.Shape.Size()
	}
	return flat, parts
}

func (g *graph) average(x *ir.Node) *ir.Node { return g.Div(g.Total(x), g.Count(ir.Rows)) }

// Return gives the mean return of the rollouts.
func (s System) Return() (*ir.Func, error) {
	g, err := s.graph()
	if err != nil {
		return nil, err
	}
	return g.Func(g.inputs, []*ir.Node{g.average(g.returns)})
}
