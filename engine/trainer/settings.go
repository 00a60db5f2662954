package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/optim"
)

// Param says how one parameter starts and is updated. The zero value starts at the value
// that its Gorgonia node held when it was imported, as from WithInit, or else at zero.
type Param struct {
	// Start holds the first values. Without it, a Spread above 0 makes them normal, with that standard deviation.
	Start  tensor.Tensor
	Spread float64
	// Rule, if it is set, replaces that of the settings.
	Rule Rule
	// NoDecay turns off the rule's weight decay, as is usual for biases and norms.
	NoDecay bool
	// RateScale multiplies the rate; 0 means 1.
	RateScale float64
	// Radius, unless it is 0, keeps each row (the last axis) within that L1 norm, and
	// NonPositive keeps each element at or below 0. Both project after every step.
	Radius      float64
	NonPositive bool
	// Frozen keeps the parameter as it is, and saves the work of its gradient.
	Frozen bool
	// Output, unless it is 0, is the output of the loss that replaces the parameter after
	// each step, in place of an update. Running statistics are kept so.
	Output int
}

func (p Param) trained() bool { return !p.Frozen && p.Output == 0 }

func (p Param) rule(s Settings) Rule {
	rule := cmp.Or(p.Rule, s.Rule)
	if p.NoDecay {
		return rule.undecayed()
	}
	return rule
}

func (p Param) bounds() optim.Bounds {
	return optim.Bounds{Radius: p.Radius, NonPositive: p.NonPositive}
}

func (p Param) check() error {
	switch {
	case !nonNegative(p.Spread, p.RateScale, p.Radius):
		return fmt.Errorf("its spread, rate scale and radius must be finite and not negative, not %v, %v and %v", p.Spread, p.RateScale, p.Radius)
	case p.Frozen && p.Output != 0:
		return errors.New("it cannot both be frozen and follow an output")
	case p.Rule != nil:
		return checkRule(p.Rule)
	}
	return nil
}

const defaultRate = 1e-3

// Settings configures a trainer. The zero value is Adam with PyTorch's defaults, on the CPU.
type Settings struct {
	// Rule defaults to Adam.
	Rule Rule
	// Rate is the learning rate; 0 means 0.001.
	Rate     float64
	Schedule Schedule
	// ClipValue, unless it is 0, limits each element of the gradient.
	ClipValue float64
	// ClipNorm, unless it is 0, then limits the norm of the whole gradient. That must be
	// known before any update, so the gradients are stored.
	ClipNorm float64
	// Seed and the number of the step are the key of the loss's random nodes, such as Dropout.
	Seed uint64
	// NoOutputs does not report the loss and the other outputs, and leaves out the work
	// that only those others need.
	NoOutputs bool
	// Rows is the size of batch to check the memory for at the start; 0 means 1.
	Rows int
	// Random draws the parameters that have no Start; nil is a generator with a fixed seed.
	Random *rand.Rand
	// Backend is where the steps run. [For] moves the model there, and with nil leaves it where it is.
	Backend *engine.Backend
	// Params, in [For], sets some parameters apart. A key is a parameter's name or its layer's, in which *
	// stands for any text: "head", "*.bias". Each field comes from the longest key that sets it.
	Params map[string]Param
	// Report, in [For], lists further outputs of the model for [Trainer.Output].
	Report []string
}

func (s Settings) check() error {
	if !nonNegative(s.Rate, s.ClipValue, s.ClipNorm, float64(s.Rows)) {
		return fmt.Errorf("the rate, the clips and the rows must be finite and not negative, not %v, %v, %v and %d", s.Rate, s.ClipValue, s.ClipNorm, s.Rows)
	}
	return errors.Join(checkRule(s.Rule), s.Schedule.check())
}

func nonNegative(values ...float64) bool { return finite.All(values...) && slices.Min(values) >= 0 }

func fraction(x float64) bool { return x >= 0 && x < 1 }
