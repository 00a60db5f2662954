package rl

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/policyopt"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// reinforceBatch is the episodes for each update. The others of a batch are the baseline of each.
	reinforceBatch = 8
	// reinforceRate is Adam's first rate. It falls as the inverse root of the number of updates,
	// once there have been about reinforceSettling, so that the noise of the gradient averages out.
	reinforceRate     = 0.02
	reinforceSettling = 100
	// discount trades a little bias for less variance: a step answers for about the next 100 rewards.
	discount = 0.99
	// reinforceSigma is the noise of the default policy, which is all that REINFORCE learns from.
	reinforceSigma = 0.3
)

// Reinforce learns the same class of policy as Learn without a model, for comparison.
// It is REINFORCE (Williams, 1992) with Adam. The weight of a step is the discounted sum of the
// rewards from there on, less the mean of that sum in the other episodes of its batch. Of the
// settings it uses Episodes, Steps, Seed, Policy, Width and Progress.
func Reinforce(ctx context.Context, env Environment, s Settings) (Result, error) {
	spec, err := specOf(env)
	if err != nil {
		return Result{}, err
	}
	u, err := s.setup(spec)
	if err != nil {
		return Result{}, err
	}
	r, err := newReinforcer(u)
	if err != nil {
		return Result{}, err
	}
	defer r.climber.Close()
	for err == nil && !r.spent() {
		err = r.round(ctx, env)
	}
	return r.result, err
}

type reinforcer struct {
	*setup
	result Result
	// trained is the policy in the units that it learns in. Those of the default
	// policy come from the first batch.
	trained nets.Policy
	flat    []float64 // shares its memory with trained.Values
	outputs int       // of its net
	units   *scaling.Map
	climber policyopt.Climber
}

func newReinforcer(u *setup) (*reinforcer, error) {
	r := &reinforcer{setup: u, trained: u.first, flat: slices.Concat(u.first.Values...)}
	if u.Policy == nil { // a hidden layer of zeros has no gradient
		starts, err := scatter(u.first, u.random(reinforceStream, -1))
		if err != nil {
			return nil, err
		}
		r.trained.Sigma = reinforceSigma
		copy(r.flat[:len(slices.Concat(u.first.Values[:len(u.first.Values)-2]...))], starts[1])
	}
	r.trained.Values = rollout.Split(r.flat, u.first.Values)
	r.result.Policy = r.trained
	actor, err := rollout.NewActor(scoring(r.trained))
	if err != nil {
		return nil, err
	}
	r.outputs = actor.ActionDim()
	loss, err := actor.Reinforce()
	if err != nil {
		return nil, err
	}
	r.climber, err = policyopt.NewClimber(loss, r.flat, nil)
	return r, err
}

func (r *reinforcer) spent() bool {
	return len(r.result.Returns) >= r.Episodes || r.result.Steps >= r.Steps
}

// round plays a batch of episodes and learns from it.
func (r *reinforcer) round(ctx context.Context, env Environment) error {
	p, err := newPlayer(env, r.result.Policy)
	if err != nil {
		return err
	}
	var episodes []Episode
	var states, noise [][]float64
	for len(episodes) < reinforceBatch && !r.spent() {
		index := len(r.result.Returns)
		draw := white(r.random(reinforceStream, index), r.outputs)
		p.spec.Horizon = min(r.spec.Horizon, r.Steps-r.result.Steps)
		e, err := p.play(ctx, r.resetSeed(index), func() []float64 {
			noise = append(noise, draw())
			return noise[len(noise)-1]
		})
		if err != nil {
			return fmt.Errorf("episode %d of REINFORCE, %w", index+1, err)
		}
		episodes, states = append(episodes, e), append(states, e.Observations[:len(e.Actions)]...)
		if r.result.Returns, r.result.Steps = append(r.result.Returns, e.Return()), r.result.Steps+len(e.Actions); r.Progress != nil {
			r.Progress(index+1, e.Return())
		}
	}
	return r.update(states, noise, advantages(episodes))
}

func (r *reinforcer) update(states, noise [][]float64, weights []float64) error {
	if r.units == nil && r.Policy == nil {
		r.units = new(scaling.Measure(states).Invertible())
	}
	for i := 0; r.units != nil && i < len(states); i++ {
		states[i] = r.units.Standard(states[i])
	}
	matrix := func(rows [][]float64) tensor.Tensor {
		return tensor.New(tensor.WithBacking(slices.Concat(rows...)), tensor.WithShape(len(rows), len(rows[0])))
	}
	updates := float64(len(r.result.Returns)) / reinforceBatch
	inputs := len(states[0])
	if r.Policy == nil {
		inputs = max(inputs, r.Width)
	}
	rate := policyopt.RateFor(reinforceRate, inputs) / math.Sqrt(1+updates/reinforceSettling)
	if _, err := r.climber.Climb(rate, matrix(states), matrix(noise), tensor.New(tensor.WithBacking(weights), tensor.WithShape(len(weights)))); err != nil {
		return err
	}
	flat, err := r.climber.Policy()
	if copy(r.flat, flat); err == nil && r.units != nil {
		r.result.Policy, err = rescaled(r.trained, *r.units)
	}
	return err
}

// advantages returns the weight of every step, episode after episode.
func advantages(episodes []Episode) (weights []float64) {
	var sums []float64 // over the episodes, for each step
	toGo := make([][]float64, len(episodes))
	for i, e := range episodes {
		toGo[i], sums = slices.Clone(e.Rewards), append(sums, make([]float64, max(len(e.Rewards)-len(sums), 0))...)
		for t := len(e.Rewards) - 2; t >= 0; t-- {
			toGo[i][t] += discount * toGo[i][t+1]
		}
		for t, x := range toGo[i] {
			sums[t] += x
		}
	}
	for _, own := range toGo {
		for t, x := range own {
			weights = append(weights, x-(sums[t]-x)/float64(max(len(episodes)-1, 1)))
		}
	}
	return weights
}
