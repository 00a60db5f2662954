package rl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/policyopt"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// startingPolicies is the number of policies from which the planner climbs. The return
	// has local maxima, and a model that has changed may favour another than the last.
	startingPolicies = 4
	// leastStarts and startsPerDim size the sample of a known start. It costs no real step,
	// so it is large enough to span the observations and to be seldom drawn twice.
	leastStarts, startsPerDim = 1024, 16
)

// Plan returns the best policy that the planner finds in given dynamics, without a real
// step. With several models, which must share a class, it maximises their mean
// return. The settings must hold the Reward and the Start.
func Plan(ctx context.Context, spec Spec, models []nets.Model, s Settings) (nets.Policy, error) {
	u, err := s.setup(spec)
	if err != nil {
		return nets.Policy{}, err
	}
	if s.Start == nil {
		return nets.Policy{}, errors.New("planning without episodes needs a Start in the settings")
	}
	if u.Policy == nil {
		if u.first, err = u.shallowPolicy(); err != nil {
			return nets.Policy{}, err
		}
		u.Lookahead = min(cmp.Or(s.Lookahead, wholeLookahead), spec.Horizon)
	}
	model, err := dynamics.Given(models, s.Reward, tensor.Float32, spec.ObservationDim, len(spec.ActionLow))
	if err != nil {
		return nets.Policy{}, err
	}
	random := u.random(planStream, 0)
	starts, err := u.knownStarts(random)
	if err != nil {
		return nets.Policy{}, err
	}
	return u.improve(ctx, u.first, model, [][][]float64{starts}, random)
}

// knownStarts returns a sample of the first observations, or nil if only episodes show them.
func (u *setup) knownStarts(random *rand.Rand) (starts [][]float64, err error) {
	for u.Start != nil && len(starts) < max(leastStarts, startsPerDim*u.spec.ObservationDim) {
		start := slices.Clone(u.Start(random))
		if err := u.spec.checkObservation(start); err != nil {
			return nil, fmt.Errorf("the settings' Start is not valid: %w", err)
		}
		starts = append(starts, start)
	}
	return starts, nil
}

// improve climbs from the policy and from random ones. Each rollout begins at a state
// from one of the pools.
func (u *setup) improve(ctx context.Context, policy nets.Policy, model *dynamics.Model, pools [][][]float64, random *rand.Rand) (nets.Policy, error) {
	// The default policy is planned on standardised observations. Any other keeps the units that its author chose.
	standardised, current, units := u.Policy == nil, policy, &model.Units
	var err error
	if standardised {
		if current, err = rescaled(policy, units.Inverse()); err != nil {
			return policy, err
		}
		units = nil
	}
	system, err := newSystem(current, model.Step, units, u.Lookahead)
	if err != nil {
		return policy, err
	}
	starts, err := scatter(current, random)
	if err != nil {
		return policy, err
	}
	standard := make([][][]float64, len(pools))
	for i, pool := range pools {
		for _, state := range pool {
			standard[i] = append(standard[i], model.Units.Standard(state))
		}
	}
	best, err := policyopt.Maximize(ctx, policyopt.Problem{
		System: system, Members: model.Members, RewardUnit: model.RewardUnit, Backend: u.Backend,
		Start: func(random *rand.Rand) []float64 {
			pool := standard[random.IntN(len(standard))]
			return pool[random.IntN(len(pool))]
		},
	}, starts, random)
	if err != nil {
		return policy, err
	}
	if current.Values = rollout.Split(best, policy.Values); standardised {
		return rescaled(current, model.Units)
	}
	return current, nil
}

// rescaled returns the policy that does for an observation what p does for its standard form.
func rescaled(p nets.Policy, units scaling.Map) (nets.Policy, error) {
	fitted, err := nets.Fitted{Net: p.Net, Values: p.Values}.Unscaled(nets.Scaling(units), nets.Scaling{})
	p.Values = fitted.Values
	return p, err
}

// scatter returns the parameters of the policy, and then those of random ones of its class.
func scatter(policy nets.Policy, random *rand.Rand) ([][]float64, error) {
	mean, err := policy.Mean()
	if err != nil {
		return nil, err
	}
	starts := [][]float64{slices.Concat(policy.Values...)}
	for len(starts) < startingPolicies {
		var start []float64
		for i, p := range mean.Class.Params() {
			for range policy.Values[i] {
				start = append(start, p.Spread*random.NormFloat64())
			}
		}
		starts = append(starts, start)
	}
	return starts, nil
}

func checkContinuous(policy nets.Policy) error {
	if slices.Contains(policy.Discrete, true) {
		return errors.New("whole rollouts need continuous actions; discrete ones are learned by Learn with its default policy")
	}
	return nil
}

// newSystem puts a policy in a world. units, unless it is nil, turns the world's
// states into the policy's observations.
func newSystem(policy nets.Policy, step *engine.Function, units *scaling.Map, horizon int) (rollout.System, error) {
	if err := checkContinuous(policy); err != nil {
		return rollout.System{}, err
	}
	actor, err := rollout.NewActor(policy)
	actor.Units = units
	return rollout.System{Actor: actor, World: step, Horizon: horizon}, err
}
