package rollout

import (
	"errors"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/rl/internal/fitting"
)

// Surrogate gives the mean of R exp(l - l0), where R is a rollout's return and l the log density
// of its actions. R, the actions and l0, the value of l, count as constants. So its gradient and Hessian
// are the paper's score-function forms (97) and (103).
//
// Each R has the mean of the other returns taken from it, which lessens the
// variance and keeps the expectation.
func (s System) Surrogate(count int) (*engine.Function, error) {
	g := s.graph(count)
	p := g.roll(g.offsets(), g.policy)
	returns := p.returns().StopGradient()
	advantage := returns.Sub(returns.Sum().Sub(returns).Div(max(count-1, 1)))
	logRatio := s.logRatio(fitting.SideBySide(p.states.StopGradient()), fitting.SideBySide(g.noise), g.policy)
	return g.Function(g.inputs(), advantage.Mul(logRatio.Reshape(s.Horizon, count).Sum(0).Exp()).Mean())
}

// logRatio takes states, and the noise of the actions taken there. It gives l - l0 for each of
// those actions. Clipping an action to its bounds counts as part of the world.
func (a Actor) logRatio(states, noise expr.Value, params []expr.Value) expr.Value {
	if a.Policy.Sigma == 0 {
		return states.Graph().Fail(errors.New("the score function needs a policy with noise, but sigma is 0"))
	}
	mean := a.Mean(states, params)
	shift := a.inRanges(mean.Sub(mean.StopGradient())).Div(a.Policy.Sigma)
	return shift.Mul(noise.Sub(shift.Mul(0.5))).Sum(0)
}

// Reinforce takes the policy's parameters, and then for real steps their states (steps x state), noise
// (steps x action) and weights. It gives minus the weighted sum of the log densities, less a constant.
func (a Actor) Reinforce() (*engine.Function, error) {
	g := expr.New(tensor.Float64)
	flat, params := a.flatInput(g)
	steps := g.Axis("rows")
	states, noise, weights := g.Input("states", steps, a.StateDim()), g.Input("noise", steps, a.ActionDim()), g.Input("weights", steps)
	return g.Function([]expr.Value{flat, states, noise, weights}, weights.Mul(a.logRatio(states.T(), noise.T(), params)).Sum().Neg())
}
