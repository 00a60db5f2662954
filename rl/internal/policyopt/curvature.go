package policyopt

import (
	"cmp"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	mostEscapes = 3
	products    = 8 // Hessian-vector products in a search for positive curvature
	// A step along that direction doubles while it gains.
	firstStep, longestStep = 0.1, 4
	// worthwhile is the share of the return's scale that an escape must gain to earn another climb.
	worthwhile = 0.002
)

// escape looks for a direction in which the return curves upwards, and returns the
// best policy along it if that is clearly better. Gradient steps cannot leave a
// saddle, such as a policy of zeros in a symmetric task.
func (p *planner) escape(from candidate) (best candidate, found bool, err error) {
	if !finite.All(from.value) {
		return from, false, nil
	}
	direction := make([]float64, len(from.policy))
	for i := range direction {
		direction[i] = p.random.NormFloat64()
	}
	probe := p.objective(from.slope.System, climbRollouts)
	defer probe.Free()
	var failure error
	_, greatest, err := lanczos.Extremes(func(v []float64) (product []float64, err error) {
		product, err = probe.HVP(rollout.Pathwise, from.policy, v)
		failure = errors.Join(err, p.ctx.Err())
		return product, failure
	}, direction, products, 1e-3)
	if err != nil || greatest.Value <= 0 { // any error but a failure says that the Hessian overflowed
		return from, false, failure
	}
	best = from
	for _, length := range []float64{firstStep, -firstStep} {
		for last := from.value; math.Abs(length) < longestStep; length *= 2 {
			c, err := p.moved(from, floats.AddScaledTo(make([]float64, len(direction)), from.policy, length, greatest.Vector))
			if err != nil {
				return from, false, err
			}
			if !(c.value > last) {
				break
			}
			if last = c.value; c.value > best.value {
				best = c
			}
		}
	}
	scale := cmp.Or(float64(p.Horizon)*p.RewardUnit, math.Abs(from.value))
	return best, best.value-from.value > worthwhile*scale, nil
}
