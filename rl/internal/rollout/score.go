package rollout

import (
	"errors"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Surrogate takes trial parameters for the policy before the usual inputs. It gives
// the mean of R exp(l(trial) - l(policy)), where R is a rollout's return and l the
// log density of its actions. At trial = policy, its gradient and Hessian in the
// trial are the paper's score-function forms (97) and (103).
//
// Each R has the mean of the other returns taken from it, which lessens the
// variance and keeps the expectation.
func (s System) Surrogate() (*ir.Func, error) {
	g, err := s.graph()
	if err != nil {
		return nil, err
	}
	density, err := s.densityStep()
	if err != nil {
		return nil, err
	}
	flatTrial, trial := g.flatInput("trial", s.Mean.Inputs()[1:])
	operands := slices.Concat([]*ir.Node{g.Fill(0, ir.Shape{ir.Rows}), g.history[stateCarry], g.noise}, trial, g.policy)
	logRatio := g.Loop(&ir.Scan{Body: density, Count: ir.Dim(s.Horizon), Carries: 1, Sequences: 2}, operands...)[0]
	others := g.Apply(ir.Max, g.Shift(-1, g.Count(ir.Rows)), g.Scalar(1))
	advantage := g.Sub(g.returns, g.Div(g.Sub(g.Total(g.returns), g.returns), others))
	return g.Func(append([]*ir.Node{flatTrial}, g.inputs...), []*ir.Node{g.average(g.Mul(advantage, g.Apply(ir.Exp, logRatio)))})
}

// logRatio takes states, the noise of the actions taken there, and two sets of the
// policy's parameters. It gives the logarithm of how much likelier each action is
// under the first set than under the second, which took it. Clipping an action to
// its bounds counts as part of the world.
func (s System) logRatio(b *ir.Builder, states, noise *ir.Node, trial, policy []*ir.Node) *ir.Node {
	if s.Policy.Sigma == 0 {
		return b.Fail(errors.New("the score function needs a policy with noise, but sigma is 0"))
	}
	precision := s.deviations()
	for i, deviation := range precision {
		if deviation > 0 { // an action whose bounds meet has no density, and no effect
			precision[i] = 1 / deviation
		}
	}
	shift := b.Mul(b.Sub(s.mean(b, states, trial), s.mean(b, states, policy)), column(b, precision))
	return b.Reshape(b.ReduceAxes(ir.Sum, b.Mul(shift, b.Sub(noise, b.Scale(0.5, shift))), 0), ir.Shape{ir.Rows})
}

// densityStep adds the log ratio of one step to a running total.
func (s System) densityStep() (*ir.Func, error) {
	b := ir.NewBuilder(s.Mean.DType())
	total := b.Input("total", ir.Shape{ir.Rows})
	states, noise := b.Input("states", ir.Shape{ir.Dim(s.StateDim()), ir.Rows}), b.Input("noise", ir.Shape{ir.Dim(s.ActionDim()), ir.Rows})
	trial, policy := b.InputsLike(s.Mean.Inputs()[1:], "trial "), b.InputsLike(s.Mean.Inputs()[1:], "")
	return b.Func(slices.Concat([]*ir.Node{total, states, noise}, trial, policy), []*ir.Node{b.Add(total, s.logRatio(b, states, noise, trial, policy))})
}

// Reinforce takes the policy's parameters one by one, and then for real steps their
// states (state x steps), noise (action x steps) and weights. It gives the gradient of
// the weighted sum of the log densities. The system needs no World.
func (s System) Reinforce() (*ir.Func, error) {
	density, err := s.densityStep()
	if err != nil {
		return nil, err
	}
	b := ir.NewBuilder(density.DType())
	policy, data := b.InputsLike(s.Mean.Inputs()[1:], ""), b.InputsLike(density.Inputs()[:3], "")
	weights := data[0]
	wrt := ir.Marks(len(density.Inputs()), ir.Axes(3 + len(policy))[3:]...)
	_, pullback := b.VJP(density, slices.Concat(data, policy, policy), wrt)
	return b.Func(slices.Concat(policy, data[1:], []*ir.Node{weights}), b.Materialize(ir.Pick(pullback(weights), wrt), policy))
}
