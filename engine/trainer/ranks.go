package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/spread"
)

func (t *Trainer) byRows() bool { return t.team.Group != nil && !t.team.ByWidth }

// paramSplits returns how the ranks hold the parameters: as the model does, or will once it has moved.
func (t *Trainer) paramSplits(m *engine.Model) ([]backend.Split, error) {
	if m == nil {
		return t.team.Splits(t.loss, len(t.params))
	}
	splits := make([]backend.Split, len(t.params))
	for i, p := range m.Params() {
		array := (*backend.Array)(p.Value)
		if err := array.Check(); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		splits[i] = array.Split()
	}
	return splits, nil
}

// divide decides how the ranks hold the state, once they have agreed on the step.
func (t *Trainer) divide(params []backend.Split) error {
	g := t.team.Group
	if t.splits = make([]backend.Split, t.step.state); g == nil {
		return nil
	}
	var shapes []ir.Shape
	for _, in := range t.loss.Inputs() {
		shapes = append(shapes, in.Shape)
	}
	for _, same := range [][2]string{
		{"the shapes of the model's parameters and inputs", fmt.Sprint(shapes)},
		{"the rate", fmt.Sprint(cmp.Or(t.settings.Rate, defaultRate))},
		{"the model's formula or the trainer's settings", fmt.Sprint(t.team.ByWidth, t.step.Digest())},
	} {
		if err := g.Same(same[0], same[1]); err != nil {
			return err
		}
	}
	layouts, holders := backend.Layouts(params)
	switch {
	case t.loss.Ranks() != nil:
		return errors.New("the loss sums over ranks by itself, so it needs a back end that the ranks do not share")
	case !t.team.ByWidth:
		return nil
	case holders == nil:
		return fmt.Errorf("the model has no dense layer, outside loops and checkpoints, that is wide enough for %d ranks; split it by rows", g.Size())
	}
	layouts, err := spread.Following(t.step.Func, layouts, t.step.state, g)
	t.splits = backend.SplitsOf(layouts, g)
	return err
}

// rowLayout returns how the ranks share an input of the batch, when that has a shape.
func (t *Trainer) rowLayout(input int, shape ir.Shape) spread.Layout {
	if !t.byRows() {
		return spread.Layout{}
	}
	return spread.Along(shape, slices.Index(t.step.batch()[input].Shape, ir.Rows), t.team.Group)
}

// ownRows returns the part of a step, whose lengths are all fixed, that takes this rank's rows.
func (t *Trainer) ownRows(f *ir.Func) (*ir.Func, error) {
	job := spread.Job{Func: f, Group: t.team.Group, Inputs: make([]spread.Layout, t.step.state+2), Outputs: make([]spread.Layout, len(f.Outputs()))}
	for i, in := range f.Inputs()[len(job.Inputs):] {
		job.Inputs = append(job.Inputs, t.rowLayout(i, in.Shape))
	}
	if err := job.Group.Same("the shapes of a batch", fmt.Sprint(t.shapes)); err != nil {
		return nil, err
	}
	job.Cut = slices.Repeat([]bool{true}, len(job.Inputs))
	return job.Part()
}

// ownSpan returns the places, among so many rows of a batch, that this rank must upload.
func (t *Trainer) ownSpan(rows int) (from, to int) {
	later := func(in *ir.Node) bool { return slices.Index(in.Shape, ir.Rows) > 0 }
	if !t.byRows() || rows < t.team.Group.Size() || slices.ContainsFunc(t.step.batch(), later) {
		return 0, rows
	}
	return t.team.Group.Span(rows)
}

// sameWeights returns an error unless the ranks have the same values of what each holds whole.
func (t *Trainer) sameWeights() error {
	if t.team.Group == nil {
		return nil
	}
	sum := crc32.NewIEEE()
	for i, array := range t.state {
		if !t.splits[i].Split() {
			if _, err := array.WriteTo(sum); err != nil {
				return err
			}
		}
	}
	return t.team.Group.Same("the weights", fmt.Sprintf("the checksum %08x after %d steps", sum.Sum32(), t.steps))
}
