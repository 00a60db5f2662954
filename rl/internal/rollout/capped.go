package rollout

import (
	"math"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/rl/internal/fitting"
)

// The gradient of a return in the policy is a sum over steps: its slope in each action, times that
// action's gradient. The slopes of a few rollouts that pass near an unstable point grow
// exponentially, and would drown all the others. So each step's slope is capped.

// capped returns total as a function of the actions, in which it has these slopes. Each
// column's are first held to a norm, or dropped if they overflow.
func capped(total, actions, slopes expr.Value, most float64) expr.Value {
	slopes = expr.Select(slopes.Square().Sum(0).Less(math.Inf(1)), slopes, 0)
	norms := slopes.Square().Sum(0).Sqrt()
	slopes = slopes.Mul(expr.Select(norms.Greater(most), norms.Reciprocal().Mul(most), 1)).StopGradient()
	return total.StopGradient().WithDerivative(func(_ expr.Value, moves []expr.Value) expr.Value {
		return slopes.Mul(moves[0]).Sum()
	}, actions)
}

// withSlopes returns the outputs of f for the arguments, and then the first one's gradient
// in the argument at one place. They are all constants.
func withSlopes(f *engine.Function, place int, args []expr.Value) ([]expr.Value, error) {
	both, err := f.ValueAndGrad(place)
	if err != nil {
		return nil, err
	}
	g, fixed := args[0].Graph(), make([]expr.Value, len(args))
	for i, arg := range args {
		fixed[i] = arg.StopGradient()
	}
	return g.Call(both, fixed...), g.Err()
}

// Loss gives minus the mean return of so many rollouts. In its gradient, moving one action by
// half its range changes a rollout's return by at most limit.
func (s System) Loss(count int, limit float64) (*engine.Function, error) {
	g := s.graph(count)
	if math.IsInf(limit, 1) {
		return g.Function(g.inputs(), g.roll(g.offsets(), g.policy).returns().Mean().Neg())
	}
	ranges := fitting.Column(g.Graph, s.Deviations(1))
	p := g.roll(g.noise.Mul(ranges), g.policy)
	rollouts, err := g.Function(g.inputs(), p.returns().Mean(), fitting.SideBySide(p.states))
	if err != nil {
		return nil, err
	}
	out, err := withSlopes(rollouts, 2, append([]expr.Value{g.flat, g.starts, g.noise.Mul(s.Policy.Sigma)}, g.world...))
	if err != nil {
		return nil, err
	}
	return g.Function(g.inputs(), capped(out[0], g.inRanges(g.Mean(out[1], g.policy)), fitting.SideBySide(out[2]), limit/float64(count)).Neg())
}

// inRanges returns actions in halves of their ranges, or 0 for one whose bounds meet.
func (a Actor) inRanges(actions expr.Value) expr.Value {
	factors := a.Deviations(1)
	for i, half := range factors {
		if half > 0 {
			factors[i] = 1 / half
		}
	}
	return actions.Mul(fitting.Column(actions.Graph(), factors))
}
