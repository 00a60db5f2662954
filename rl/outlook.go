package rl

import (
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/rollout"
)

// outlook predicts the returns of whole episodes, in the environment's own units.
type outlook struct {
	dynamics.Fit
	forecaster *rollout.Forecaster
	// standardises says that a policy's first layer must take the units of the states.
	standardises bool
}

// newOutlook prepares for the run's class of policy, in worlds with this step. units is as in [newSystem].
// The caller sets the Fit.
func (u *setup) newOutlook(step *engine.Function, units *scaling.Map) (*outlook, error) {
	system, err := newSystem(scoring(u.first), step, units, u.spec.Horizon)
	if err != nil {
		return nil, err
	}
	forecaster, err := rollout.NewForecaster(system, u.Ensemble, u.Backend)
	if err != nil {
		return nil, err
	}
	return &outlook{forecaster: forecaster, standardises: units == nil}, nil
}

// returns is [rollout.Forecaster.Returns] for observations.
func (o *outlook) returns(policy nets.Policy, observations [][]float64, noise func() []float64, steps int) (returns []float64, err error) {
	if o.standardises {
		if policy, err = rescaled(policy, o.Units.Inverse()); err != nil {
			return nil, err
		}
	}
	var starts [][]float64
	for _, observation := range observations {
		starts = append(starts, o.Units.Standard(observation))
	}
	returns, err = o.forecaster.Returns(policy.Values, o.Members, starts, noise, steps)
	for i := range returns { // rewards have a shift only if no episode ends early
		returns[i] = o.Rewards.Scale[0]*returns[i] + o.Rewards.Shift[0]*float64(steps)
	}
	return returns, err
}

// predict returns the expected return of an episode, or nil if that is not finite.
func (o *outlook) predict(policy nets.Policy, observation []float64, noise func() []float64, steps int) (*float64, error) {
	returns, err := o.returns(policy, [][]float64{observation}, noise, steps)
	if mean := stat.Mean(returns, nil); err == nil && finite.All(mean) {
		return &mean, nil
	}
	return nil, err
}

func (o *outlook) close() {
	if o != nil {
		o.forecaster.Close()
	}
}
