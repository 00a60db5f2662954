package learn

import (
	"errors"
	"slices"

	"github.com/violin/violin/nets"
)

// Ensemble is a Learner whose distribution is an even mixture of its members'.
type Ensemble struct {
	members []Learner
	class   *nets.Class
}

// NewEnsemble returns the ensemble of the learners, which it then owns.
func NewEnsemble(members ...Learner) (*Ensemble, error) {
	if len(members) == 0 || slices.Contains(members, nil) {
		return nil, errors.New("an ensemble needs at least one member, and none may be nil")
	}
	return &Ensemble{members: slices.Clone(members)}, nil
}

func (e *Ensemble) each(do func(Learner) error) error {
	for _, member := range e.members {
		if err := do(member); err != nil {
			return err
		}
	}
	return nil
}

// Observe implements Learner.
func (e *Ensemble) Observe(s Sample) error {
	return e.each(func(l Learner) error { return l.Observe(s) })
}

// Update implements Learner.
func (e *Ensemble) Update() error { return e.each(Learner.Update) }

// Mean implements Learner.
func (e *Ensemble) Mean() (nets.Model, error) {
	var models []nets.Model
	if err := e.each(func(l Learner) error {
		model, err := l.Mean()
		models = append(models, model)
		return err
	}); err != nil {
		return nets.Model{}, err
	}
	families, err := familiesOf(models)
	if err == nil && e.class == nil {
		e.class, err = mixture(families)
	}
	mean := nets.Model{Class: e.class}
	for _, f := range families {
		mean.Values = append(slices.Concat(mean.Values, f.stack(models)), slices.Repeat([]float64{1 / float64(len(models))}, len(f.members)))
	}
	return mean, err
}

// Close implements Learner.
func (e *Ensemble) Close() {
	for _, member := range e.members {
		member.Close()
	}
}
