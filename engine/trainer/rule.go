package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/optim"
)

// Rule turns a gradient into new weights. It is one of [SGD], [Adam], [AdamW],
// [ExponentiatedGradient] and [Custom].
type Rule interface {
	check() error
	// name identifies the rule in a file.
	name() string
	// squares reports whether the rule squares the gradient, which overflows sooner.
	squares() bool
	// undecayed returns the rule without its weight decay.
	undecayed() Rule
	// apply returns the new weights, and where in the state their logits are, if they have any.
	apply(u *optim.Update, m optim.Move) (weights *ir.Node, logits int)
}

// checkRule also refuses a nil pointer to a rule, whose methods would panic.
func checkRule(r Rule) error {
	if v := reflect.ValueOf(r); v.Kind() == reflect.Pointer && v.IsNil() {
		return fmt.Errorf("the rule is a nil %T; leave Rule unset for the default", r)
	}
	return r.check()
}

// SGD is stochastic gradient descent, as torch.optim.SGD defines it.
type SGD struct {
	Momentum float64
	Nesterov bool
	// WeightDecay times the weights is added to the gradient.
	WeightDecay float64
}

func (SGD) squares() bool { return false }

func (r SGD) name() string {
	if r.Nesterov && r.Momentum != 0 {
		return "Nesterov"
	}
	return "SGD"
}

func (r SGD) undecayed() Rule {
	r.WeightDecay = 0
	return r
}

func (r SGD) check() error {
	if !fraction(r.Momentum) || !nonNegative(r.WeightDecay) {
		return fmt.Errorf("SGD needs a momentum from 0 to below 1 and a weight decay of 0 or more, not %+v", r)
	}
	return nil
}

func (r SGD) apply(u *optim.Update, m optim.Move) (*ir.Node, int) {
	return u.SGD(u.Penalize(m, r.WeightDecay), r.Momentum, r.Nesterov), 0
}

// Adam is torch.optim.Adam. The zero value has its defaults.
type Adam struct {
	// Betas are the memories of the mean and of the mean square; both 0 means 0.9 and 0.999.
	Betas [2]float64
	// Epsilon is added to the root of the mean square; 0 means 1e-8.
	Epsilon float64
	// WeightDecay times the weights is added to the gradient.
	WeightDecay float64
}

func (Adam) name() string  { return "Adam" }
func (Adam) squares() bool { return true }

func (r Adam) undecayed() Rule {
	r.WeightDecay = 0
	return r
}

func (r Adam) check() error {
	if !fraction(r.Betas[0]) || !fraction(r.Betas[1]) || !nonNegative(r.Epsilon, r.WeightDecay) {
		return fmt.Errorf("this rule needs betas from 0 to below 1, and an epsilon and a weight decay of 0 or more, not %+v", r)
	}
	return nil
}

func (r Adam) step(u *optim.Update, m optim.Move, shrink float64) *ir.Node {
	return u.Adam(m, cmp.Or(r.Betas, [2]float64{0.9, 0.999}), cmp.Or(r.Epsilon, 1e-8), shrink)
}

func (r Adam) apply(u *optim.Update, m optim.Move) (*ir.Node, int) {
	return r.step(u, u.Penalize(m, r.WeightDecay), 0), 0
}

// AdamW is torch.optim.AdamW: each step shrinks the weights by the rate times WeightDecay,
// apart from the gradient. A WeightDecay of 0 means none; PyTorch's default is 0.01.
type AdamW Adam

func (AdamW) name() string   { return "AdamW" }
func (AdamW) squares() bool  { return true }
func (r AdamW) check() error { return Adam(r).check() }

func (r AdamW) undecayed() Rule {
	r.WeightDecay = 0
	return r
}

func (r AdamW) apply(u *optim.Update, m optim.Move) (*ir.Node, int) {
	return Adam(r).step(u, m, r.WeightDecay), 0
}

// ExponentiatedGradient is EG± (Kivinen and Warmuth, 1997), for a parameter with a
// Radius. Each row is Radius (e^L - e^-L) / (1 + sum(e^L + e^-L)) for logits L, and a step
// subtracts the rate times the gradient from L, which it keeps within ±30. The samples
// that it needs grow only with the logarithm of a row's length.
type ExponentiatedGradient struct {
	// Momentum is the memory of a moving average that stands in for the gradient.
	Momentum float64
	// Normalize divides each row's step by the running size of its gradient's largest entry.
	Normalize bool
	// Decay is the share of each logit that a step removes.
	Decay float64
	// Noise is the most that a step moves a logit at random, which keeps the rows of a
	// matrix from collapsing onto one another under Decay.
	Noise float64
	// Cycle, unless it is 0, is a number of steps over which the rate, Decay and Noise
	// fall in a line towards 0, again and again.
	Cycle int
}

func (ExponentiatedGradient) name() string    { return "ExponentiatedGradient" }
func (r ExponentiatedGradient) squares() bool { return r.Normalize }

func (r ExponentiatedGradient) undecayed() Rule {
	r.Decay = 0
	return r
}

func (r ExponentiatedGradient) check() error {
	if !fraction(r.Momentum) || !fraction(r.Decay) || !nonNegative(r.Noise) || r.Cycle < 0 || r.Cycle > optim.ExactSteps {
		return fmt.Errorf("exponentiated gradient needs a momentum and a decay from 0 to below 1, noise of 0 or more, and a cycle from 0 to %d, not %+v", optim.ExactSteps, r)
	}
	return nil
}

func (r ExponentiatedGradient) apply(u *optim.Update, m optim.Move) (*ir.Node, int) {
	if m.Radius == 0 || m.NonPositive {
		return u.Fail(errors.New("exponentiated gradient needs a Radius, and weights of either sign")), 0
	}
	return u.Exponentiated(m, optim.EG(r))
}

// Custom is a rule of your own, which is compiled into the step as the others are.
type Custom struct {
	// Update maps (rate, step, weight, gradient, state...) to (weight, state...). The rate
	// and the step, which counts from 0, are scalars. If the weight is a scalar too, Update is
	// applied to each element of any parameter; otherwise it has the parameter's own shape.
	// State starts at zero.
	Update *engine.Function
}

func (Custom) name() string      { return "Custom" }
func (Custom) squares() bool     { return false }
func (r Custom) undecayed() Rule { return r }

func (r Custom) check() error {
	if len(r.Update.Outputs()) == 0 {
		return errors.New("the update rule's function is nil or empty")
	}
	return nil
}

func (r Custom) apply(u *optim.Update, m optim.Move) (*ir.Node, int) {
	return u.Custom(m, (*ir.Func)(r.Update)), 0
}
