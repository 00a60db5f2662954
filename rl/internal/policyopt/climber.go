package policyopt

import (
	"cmp"
	"errors"
	"math"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/rl/internal/fitting"
)

const (
	// gradientNorm is so small that every gradient is scaled down to it. Those of rollouts differ in size by
	// orders of magnitude, and Adam would remember the largest.
	gradientNorm = 1e-6
	// squareMemory is shorter than the usual 0.999, as a climb takes only some hundred steps.
	squareMemory = 0.99
)

// Climber trains a policy, as one vector, with Adam on gradients of one length.
type Climber struct{ *trainer.Trainer }

// NewClimber starts from a policy, which is the loss's first input.
func NewClimber(loss *engine.Function, policy []float64, on *engine.Backend) (Climber, error) {
	t, err := trainer.New(loss, make([]trainer.Param, 1), trainer.Settings{
		Rule: trainer.Adam{Betas: [2]float64{0.9, squareMemory}, Epsilon: 1e-8 * gradientNorm}, ClipNorm: gradientNorm, NoOutputs: true, Backend: on,
	})
	if err != nil {
		return Climber{}, err
	}
	return Climber{t}, Climber{t}.Move(policy)
}

// Move replaces the policy.
func (c Climber) Move(policy []float64) error { return fitting.Write(c.Params(), [][]float64{policy}) }

// Policy returns a copy of the policy.
func (c Climber) Policy() ([]float64, error) { return c.Params()[0].Values() }

// Climb takes one step. It leaves the policy alone and returns false if the loss or its gradient is not finite.
func (c Climber) Climb(rate float64, batch ...tensor.Tensor) (moved bool, err error) {
	if err = cmp.Or(c.SetRate(rate), c.Feed(batch...), c.Wait()); errors.Is(err, trainer.ErrNotFinite) {
		return false, nil
	}
	return err == nil, err
}

// RateFor adapts a rate to a policy with so many inputs. Every weight of a unit moves
// by about the rate, so a unit with many needs a smaller one.
func RateFor(rate float64, inputs int) float64 { return rate * min(1, math.Sqrt(8/float64(inputs))) }
