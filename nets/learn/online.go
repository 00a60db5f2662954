package learn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/sys/tensors"
	"github.com/violin/violin/nets"
)

// Learner turns a growing history into a distribution over reward models.
type Learner interface {
	// Observe adds a sample to the history.
	Observe(Sample) error
	// Update learns from the history so far.
	Update() error
	// Mean returns the mean reward under the distribution. Its class is the same
	// at every call, and values that it has returned never change.
	Mean() (nets.Model, error)
	// Close releases the learner's memory on its device.
	Close()
}

// Resident is a Learner whose mean is one model with its parameters on a back end. A search then
// plans there too, and the parameters do not cross the bus.
type Resident interface {
	// Live returns the arrays that Update changes, or none if there is no such model.
	Live() (class *nets.Class, params []*engine.Array, on *engine.Backend)
}

// Rule names an update rule.
type Rule string

// The rules.
const (
	// ExponentiatedGradient updates the L1-bounded parameters that multiply the
	// input in their own geometry, so that the samples needed grow only with the
	// logarithm of the dimension. The other parameters use projected Adam.
	ExponentiatedGradient Rule = "eg"
	// Adam is PyTorch's Adam, followed by projection onto any bounds.
	Adam Rule = "adam"
)

// Settings configures an online learner. The zero value works.
type Settings struct {
	// Rule defaults to ExponentiatedGradient.
	Rule Rule
	// Loss defaults to the paper's four terms with no clips, which assumes nothing
	// of the reward's size.
	Loss Loss
	// Rate is Adam's learning rate; 0 means 0.02.
	Rate float64
	// Steps is the number of steps in an update; 0 means 30.
	Steps int
	// Window is the number of latest samples that are replayed; 0 means 256.
	Window int
	// Start, if set, holds the first parameters. Otherwise they start as the class says,
	// and Seed draws those that are random.
	Start   [][]float64
	Seed    uint64
	Backend *engine.Backend
}

// Online is a Learner that holds one model, and replays its history at every update.
type Online struct {
	class   *nets.Class
	backend *engine.Backend
	trainer *trainer.Trainer
	history []*engine.Array // the vectors and then the labels, each a ring of samples
	filled  []*engine.Array // the part of each ring that holds samples
	steps   int
	window  int
	count   int
}

// The settings of exponentiated gradient, which were chosen on sparse nets of 100 to 10,000 inputs.
const (
	logitRate     = 0.45
	logitMomentum = 0.8
	logitNoise    = 0.1
	logitDecay    = 0.008
	// logitRateLength is the length of row beyond which the rate grows: a weight's logit
	// must come to stand above the logarithm of that length.
	logitRateLength = 1e4
)

// NewOnline returns a learner for a class with a scalar output. It refuses at once
// a size that cannot fit in the device's memory.
func NewOnline(class *nets.Class, s Settings) (*Online, error) {
	if s.Steps < 0 || s.Window < 0 || !(s.Rate >= 0) || math.IsInf(s.Rate, 0) {
		return nil, fmt.Errorf("steps, window and rate must be finite and not negative, not %d, %d and %v", s.Steps, s.Window, s.Rate)
	}
	if s.Rule != "" && s.Rule != ExponentiatedGradient && s.Rule != Adam {
		return nil, fmt.Errorf("unknown rule %q; choose %s or %s", s.Rule, ExponentiatedGradient, Adam)
	}
	loss, err := cmp.Or(s.Loss, unclipped).Function(class)
	if err != nil {
		return nil, err
	}
	o := &Online{class: class, backend: s.Backend, steps: cmp.Or(s.Steps, 30), window: cmp.Or(s.Window, 256)}
	params, err := o.params(s)
	if err != nil {
		return nil, err
	}
	// The two rules have unrelated rates, so each parameter carries its own.
	o.trainer, err = trainer.New(loss, params, trainer.Settings{
		Rate: 1, NoOutputs: true, Rows: o.window, Random: rand.New(rand.NewPCG(s.Seed, 0x6c6561726e)), Backend: s.Backend,
	})
	if err != nil {
		return nil, err
	}
	for _, shape := range loss.Inputs()[len(params):] {
		shape[0] = o.window
		ring, err := engine.NewArray(s.Backend, loss.Dtype(), shape...)
		if err != nil {
			o.Close()
			return nil, err
		}
		o.history = append(o.history, ring)
	}
	return o, nil
}

func (o *Online) params(s Settings) (params []trainer.Param, err error) {
	all, shapes, dim := o.class.Params(), o.class.Function().Inputs()[1:], o.class.Dim()
	if s.Start != nil && len(s.Start) != len(all) {
		return nil, fmt.Errorf("the model has %d parameters, not %d", len(all), len(s.Start))
	}
	for i, p := range all {
		shape, size := shapes[i], max(shapes[i].TotalSize(), 1)
		param := trainer.Param{Spread: p.Spread, Radius: p.Radius, NonPositive: p.NonPositive, RateScale: cmp.Or(s.Rate, 0.02)}
		onInput := len(shape) > 0 && shape[len(shape)-1] == dim && (len(shape) > 1 || i == 0)
		if s.Rule != Adam && p.Radius > 0 && !p.NonPositive && onInput {
			rule := trainer.ExponentiatedGradient{Momentum: logitMomentum, Normalize: true, Decay: logitDecay, Noise: logitNoise, Cycle: o.steps}
			if size == dim { // a single row has no noise, so only decay undoes an early wrong choice
				rule.Decay *= 2
			}
			param.Rule, param.RateScale = rule, logitRate*max(1, math.Log(float64(dim))/math.Log(logitRateLength))
		}
		if s.Start != nil {
			if len(s.Start[i]) != size {
				return nil, fmt.Errorf("parameter %s has shape %v, but was given %d values", p.Node.Name(), shape, len(s.Start[i]))
			}
			param.Start = tensors.FromValues(o.class.Function().Dtype(), shape, s.Start[i])
		}
		params = append(params, param)
	}
	return params, nil
}

// Observe implements Learner. Only the new sample is sent to the device.
func (o *Online) Observe(s Sample) error {
	dim, slot := o.class.Dim(), o.count%o.window
	if err := s.check(dim); err != nil {
		return err
	}
	for i, values := range s.fields(dim) {
		row, err := o.history[i].Slice(slot, slot+1)
		if err == nil {
			err = row.Fill(func(j int) float64 { return values[j] })
		}
		if err != nil {
			return err
		}
	}
	return o.setCount(o.count + 1)
}

// setCount notes how many samples have been observed, which must be at least 1.
func (o *Online) setCount(count int) error {
	o.count, o.filled = count, o.filled[:0]
	for _, ring := range o.history {
		filled, err := ring.Slice(0, min(count, o.window))
		if err != nil {
			return err
		}
		o.filled = append(o.filled, filled)
	}
	return nil
}

func (s *Sample) check(dim int) error {
	for _, vector := range s.vectors() {
		if vector != nil && len(vector) != dim {
			return fmt.Errorf("a sample has a vector of length %d, but the model's input has %d", len(vector), dim)
		}
		if !finite.All(vector...) {
			return fmt.Errorf("a sample has a vector that is not finite")
		}
	}
	for i, label := range s.labels() {
		if math.IsInf(label, 0) {
			return fmt.Errorf("a sample's %s is infinite", labelNames[i])
		}
	}
	return nil
}

// Update implements Learner. It allocates nothing unless the history has grown,
// and does not wait for the device.
func (o *Online) Update() error {
	for step := 0; step < o.steps && o.count > 0; step++ {
		if err := o.trainer.Step(o.filled...); err != nil {
			return err
		}
	}
	return nil
}

// Mean implements Learner.
func (o *Online) Mean() (nets.Model, error) {
	model := nets.Model{Class: o.class}
	for _, param := range o.trainer.Params() {
		values, err := param.Values()
		if err != nil {
			return model, err
		}
		model.Values = append(model.Values, values)
	}
	if model.Values == nil {
		return model, errors.New("the learner is closed")
	}
	return model, nil
}

// Live implements Resident.
func (o *Online) Live() (class *nets.Class, params []*engine.Array, on *engine.Backend) {
	return o.class, o.trainer.Params(), o.backend
}

// Bytes returns the memory that the learner needs on its device with a full window.
func (o *Online) Bytes() int64 { return o.trainer.Bytes() }

// String lists what one step runs, after fusion.
func (o *Online) String() string { return o.trainer.String() }

// Close implements Learner.
func (o *Online) Close() {
	o.trainer.Close()
	for _, array := range o.history {
		array.Close()
	}
}
