package trainer

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/optim"
)

// logitDeviation is the deviation of drawn logits. It keeps a row well inside its ball,
// and the rows of a matrix apart.
const logitDeviation = 0.5

// Params returns the parameters themselves, on the back end, for other programs to read.
// They belong to the trainer, or to its model. After writing to one that has bounds, call [Trainer.Reset].
func (t *Trainer) Params() []*engine.Array {
	if t.check() != nil {
		return nil
	}
	return t.State()[:len(t.params):len(t.params)]
}

// State returns the parameters and then all that the optimiser remembers, for a
// checkpoint of your own. The order depends only on the loss, parameters and settings.
func (t *Trainer) State() (state []*engine.Array) {
	for i := 0; t.check() == nil && i < len(t.state); i++ {
		array := t.state[i]
		state = append(state, (*engine.Array)(array.Part(0, array.Shape()))) // a view, so that Close does no harm
	}
	return state
}

// start gives the parameters their first values.
func (t *Trainer) start(random *rand.Rand) (err error) {
	if random == nil {
		random = rand.New(rand.NewPCG(0, 0))
	}
	for i, p := range t.params {
		switch logits, initial := t.step.logits[i], t.step.Inputs()[i].Source().Initial; {
		case p.Start != nil:
			if err = (*engine.Array)(t.state[i]).Write(p.Start); err == nil {
				err = t.findLogits(i)
			}
		case initial != nil && p.Spread == 0:
			if err = t.startFrom(i, initial); err == nil {
				err = t.findLogits(i)
			}
		case logits > 0:
			err = t.state[logits].Randomize(random, logitDeviation)
		case p.Spread > 0:
			err = t.state[i].Randomize(random, p.Spread)
		}
		if t.params[i].Start = nil; err != nil {
			return fmt.Errorf("parameter %s: %w", t.step.Inputs()[i].Label, err)
		}
	}
	return t.settle()
}

// startFrom repeats the values along any leading axes that Batch or Loop has added.
func (t *Trainer) startFrom(param int, initial ir.Initializer) error {
	values, err := initial.Values()
	if err != nil {
		return err
	}
	return t.state[param].Fill(func(i int) float64 { return values[i%len(values)] })
}

// Reset starts afresh from the parameters as they stand, moved within their bounds: the
// optimiser forgets all that it knew, and the count of steps and the schedule return to 0.
func (t *Trainer) Reset() error {
	if err := t.check(); err != nil {
		return err
	}
	t.steps, t.stepped = 0, false
	for _, array := range append(slices.Clip(t.state[len(t.params):]), t.skipped) {
		if err := array.Fill(func(int) float64 { return 0 }); err != nil {
			return err
		}
	}
	return t.adopt()
}

// adopt takes the parameters as they stand for the first values.
func (t *Trainer) adopt() error {
	for i := range t.params {
		if err := t.findLogits(i); err != nil {
			return err
		}
	}
	return t.settle()
}

// findLogits sets the logits of parameter i, if it has any, from its values.
func (t *Trainer) findLogits(i int) error {
	if t.step.logits[i] == 0 {
		return nil
	}
	logits := t.state[t.step.logits[i]]
	values, err := t.state[i].Values()
	if err != nil {
		return err
	}
	return logits.Write(0, optim.ToLogits(values, int(logits.Shape()[1]), t.params[i].Radius))
}

// settle makes the parameters agree with their bounds and their logits.
func (t *Trainer) settle() error {
	f, err := t.step.settled(t.params)
	if err != nil || len(f.Nodes()) == 0 {
		return err
	}
	call := (&backend.Program{Device: t.device, Func: f}).NewCall()
	defer call.Free()
	for i, array := range t.state {
		call.SetInput(i, array)
	}
	for i := range t.params {
		call.SetOutput(i, t.state[i])
	}
	if err := call.Run(); err != nil {
		return err
	}
	return t.device.Sync()
}
