package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/raw"
)

// For returns a trainer that minimises one output of a model, in training mode. It changes the
// model's own arrays, statistics included, so the model always has the latest weights, and keeps
// them when the trainer is closed. It leaves alone the parameters that are frozen now, and those
// that the loss has no gradient in.
func For(m *engine.Model, loss string, s Settings) (*Trainer, error) {
	names := append([]string{loss}, s.Report...)
	params, err := s.byName(m.Params())
	if err != nil {
		return nil, err
	}
	f, err := trainingLoss(m.Training(), names, params)
	if err != nil {
		return nil, err
	}
	move := s.Backend != nil && s.Backend != m.Backend()
	if move && (ranks.IsByWidth(s.Backend) || ranks.IsByWidth(m.Backend())) { // the step depends on the parts
		if move, err = false, m.To(s.Backend); err != nil {
			return nil, err
		}
	}
	s.Backend = cmp.Or(s.Backend, m.Backend())
	t, err := compile(f, params, s, m)
	if err == nil && move {
		err = m.To(s.Backend)
	}
	if err != nil {
		return nil, err
	}
	t.names = names
	for _, p := range m.Params() {
		array := (*backend.Array)(p.Value)
		t.state = append(t.state, array.Part(0, array.Shape())) // a view, which Close leaves open
	}
	if err = t.allocate(); err == nil {
		err = t.adopt()
	}
	return t.unless(err)
}

// trainingLoss returns the function of the named outputs, and then of the statistics that their
// inputs suffice for. It tells the parameters which of those they follow, or that they stay as they are.
func trainingLoss(m *engine.Model, names []string, params []Param) (*ir.Func, error) {
	f, err := m.Function(names...)
	if err != nil {
		return nil, err
	}
	given, moved, all := f.InputNames(), differentiated((*ir.Func)(f)), slices.Clone(names)
	for _, p := range m.Params() {
		if p.Update != "" {
			all = append(all, p.Update)
		}
	}
	if f, err = m.Function(all...); err != nil {
		return nil, err
	}
	var absent []bool
	for _, name := range f.InputNames() {
		absent = append(absent, !slices.Contains(given, name))
	}
	lacking, wanted := (*ir.Func)(f).Reaches(absent), slices.Clone(names)
	for i, p := range m.Params() {
		if p.Update != "" && !params[i].Frozen && !lacking[slices.Index(all, p.Update)] {
			params[i].Output, wanted = len(wanted), append(wanted, p.Update)
		} else if !p.Trainable() || !moved[i] {
			params[i].Frozen = true
		}
	}
	f, err = m.Function(wanted...)
	return (*ir.Func)(f), err
}

// differentiated marks the inputs that the first output may have a gradient in.
func differentiated(f *ir.Func) []bool {
	reached := ir.NewTable[bool](f)
	reached[f.Outputs()[0].ID] = true
	for _, n := range slices.Backward(f.Nodes()) {
		for _, in := range n.In {
			reached[in.ID] = reached[in.ID] || reached[n.ID] && !n.Op.Flat()
		}
	}
	return reached.Of(f.Inputs())
}

// byName returns the settings of each of a model's parameters.
func (s Settings) byName(named []engine.Param) ([]Param, error) {
	params, keys := make([]Param, len(named)), slices.Sorted(maps.Keys(s.Params))
	slices.SortStableFunc(keys, func(a, b string) int { return len(a) - len(b) })
	for _, key := range keys {
		given, matched := s.Params[key], false
		if given.Start != nil || given.Spread != 0 || given.Output != 0 {
			return nil, fmt.Errorf("the settings of %q have a Start, a Spread or an Output, but a model holds its own values and statistics", key)
		}
		pattern, err := regexp.Compile(`^` + strings.ReplaceAll(regexp.QuoteMeta(key), `\*`, `.*`) + `(\.|$)`)
		if err != nil {
			return nil, err
		}
		for i, p := range named {
			if key == "" || pattern.MatchString(p.Name) || slices.ContainsFunc(p.Aliases, pattern.MatchString) {
				params[i], matched = given.over(params[i], p.Trainable()), true
			}
		}
		if !matched {
			return nil, fmt.Errorf("the model has no parameter or layer %q", key)
		}
	}
	return params, nil
}

// over returns p, with the fields of under where it sets none. A parameter that is not trainable has no bounds.
func (p Param) over(under Param, trainable bool) Param {
	if !trainable {
		return Param{Frozen: p.Frozen || under.Frozen}
	}
	return Param{
		Rule: cmp.Or(p.Rule, under.Rule), NoDecay: p.NoDecay || under.NoDecay, RateScale: cmp.Or(p.RateScale, under.RateScale),
		Radius: cmp.Or(p.Radius, under.Radius), NonPositive: p.NonPositive || under.NonPositive, Frozen: p.Frozen || under.Frozen,
	}
}

// Output returns a copy of the loss, or of an output that Settings.Report lists, in the last step of a
// trainer from [For]. It is from before that step's update.
func (t *Trainer) Output(name string) (*tensor.Dense, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	at := slices.Index(t.names, name)
	if at < 0 {
		return nil, fmt.Errorf("the trainer reports %q, and not %q; list it in Settings.Report", t.names, name)
	}
	if !t.stepped || len(t.outputs) == 0 {
		return nil, errors.New("there is no output before a step has succeeded, or with NoOutputs")
	}
	array := t.outputs[at].used
	data, err := array.Contents()
	if err != nil {
		return nil, err
	}
	return gorgon.Output(array.DType(), t.loss.Outputs()[at].Kind(), array.Shape().At(1), append(raw.NewBytes(len(data))[:0], data...)), nil
}
