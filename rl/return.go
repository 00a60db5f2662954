package rl

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/rollout"
)

// Rollouts describes a fixed batch of rollouts through a model.
type Rollouts struct {
	// Dynamics holds one model, or an ensemble of one class whose returns are averaged.
	// Each maps a state and an action, joined into one vector, to the next state. The
	// arithmetic has their precision.
	Dynamics []nets.Model
	// Reward takes a state, an action and optionally the next state.
	Reward  *engine.Function
	Horizon int
	// Starts holds the first state of each rollout.
	Starts [][]float64
	// Noise holds the standard normal draws of each rollout: one for each action, step
	// after step. If it is nil, Seed draws them.
	Noise   [][]float64
	Seed    uint64
	Backend *engine.Backend
}

// Return is the mean return of some rollouts, as a function of a policy's parameters.
// Parameters, gradients and vectors all have the layout of nets.Policy.Values. Each
// derivative is compiled when it is first used. A Return serves one goroutine at a time.
type Return struct {
	objective *rollout.Objective
	layout    [][]float64
}

// NewReturn prepares rollouts of the policies that differ from the given one only in their Values.
func NewReturn(policy nets.Policy, r Rollouts) (*Return, error) {
	mean, err := policy.Mean()
	if err != nil {
		return nil, err
	}
	if r.Horizon < 1 || len(r.Starts) == 0 || r.Noise != nil && len(r.Noise) != len(r.Starts) {
		return nil, fmt.Errorf("rollouts need a positive horizon, some starts, and noise for all or none, not %d, %d and %d", r.Horizon, len(r.Starts), len(r.Noise))
	}
	states, actions := mean.Class.Dim(), mean.Class.Function().Outputs()[0][0]
	dtype := tensor.Float64
	if len(r.Dynamics) > 0 && r.Dynamics[0].Check() == nil {
		dtype = r.Dynamics[0].Class.Function().Dtype()
	}
	model, err := dynamics.Given(r.Dynamics, r.Reward, dtype, states, actions)
	if err != nil {
		return nil, err
	}
	system, err := newSystem(policy, model.Step, nil, r.Horizon)
	if err != nil {
		return nil, err
	}
	if err := reserve(float64(r.Horizon) * float64(actions) * float64(len(r.Starts))); err != nil {
		return nil, err
	}
	batch := system.NewBatch(len(r.Starts))
	if err := r.fill(batch, states, r.Horizon*actions); err != nil {
		return nil, err
	}
	objective := &rollout.Objective{System: system, Backend: r.Backend, Members: model.Members, Batch: batch}
	return &Return{objective, policy.Values}, nil
}

func (r Rollouts) fill(batch rollout.Batch, states, draws int) error {
	draw := white(Settings{Seed: r.Seed}.random(noiseStream, 0), draws)
	for i, start := range r.Starts {
		var noise []float64
		if r.Noise == nil {
			noise = draw()
		} else {
			noise = r.Noise[i]
		}
		if len(start) != states || len(noise) != draws {
			return fmt.Errorf("rollout %d needs a start of length %d and noise of length %d, not %d and %d", i, states, draws, len(start), len(noise))
		}
		rollout.SetColumn(batch.Starts, i, start)
		rollout.SetColumn(batch.Noise, i, noise)
	}
	return nil
}

// reserve returns an error unless main memory has room for so many numbers.
func reserve(numbers float64) error {
	return cpu.OrDefault(nil).Reserve(int64(min(8*numbers, math.MaxInt64/2)))
}

func (r *Return) flatten(values [][]float64) ([]float64, error) {
	if r == nil || r.objective == nil {
		return nil, errors.New("the Return is nil or empty; make one with NewReturn")
	}
	if !slices.EqualFunc(values, r.layout, func(x, y []float64) bool { return len(x) == len(y) }) {
		return nil, fmt.Errorf("the policy's parameters have the lengths %v, not %v", lengths(r.layout), lengths(values))
	}
	return slices.Concat(values...), nil
}

func lengths(values [][]float64) (all []int) {
	for _, v := range values {
		all = append(all, len(v))
	}
	return all
}

// Value returns the mean return. It is not finite if a rollout overflows.
func (r *Return) Value(params [][]float64) (float64, error) {
	flat, err := r.flatten(params)
	if err != nil {
		return 0, err
	}
	return r.objective.Value(flat)
}

// Gradient differentiates through the rollouts, with their noise held fixed.
func (r *Return) Gradient(params [][]float64) ([][]float64, error) {
	return r.gradient(rollout.Pathwise, params)
}

// HVP returns the product of a vector with the Hessian that goes with Gradient. It
// does not see the kink where a noisy action is clipped to a bound, and ScoreHVP does.
func (r *Return) HVP(params, vector [][]float64) ([][]float64, error) {
	return r.hvp(rollout.Pathwise, params, vector)
}

// ScoreGradient estimates the gradient of the expected return by the paper's form (97),
// from the density of the actions and no derivative of the dynamics. The mean of the
// other rollouts' returns is the baseline of each. The policy must have noise.
func (r *Return) ScoreGradient(params [][]float64) ([][]float64, error) {
	return r.gradient(rollout.Score, params)
}

// ScoreHVP likewise estimates the Hessian's product with a vector, by the form (103).
func (r *Return) ScoreHVP(params, vector [][]float64) ([][]float64, error) {
	return r.hvp(rollout.Score, params, vector)
}

func (r *Return) gradient(form rollout.Form, params [][]float64) ([][]float64, error) {
	flat, err := r.flatten(params)
	if err == nil {
		flat, err = r.objective.Gradient(form, flat)
	}
	if err != nil {
		return nil, err
	}
	return rollout.Split(flat, params), nil
}

func (r *Return) hvp(form rollout.Form, params, vector [][]float64) ([][]float64, error) {
	flat, err := r.flatten(params)
	if err != nil {
		return nil, err
	}
	product, err := r.flatten(vector)
	if err == nil {
		product, err = r.objective.HVP(form, flat, product)
	}
	if err != nil {
		return nil, err
	}
	return rollout.Split(product, params), nil
}

// Close releases the memory on the device.
func (r *Return) Close() {
	if r != nil && r.objective != nil {
		r.objective.Free()
	}
}
