package curvature

import (
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// The formulas here are the plain ones, on every example's own gradient. Package contract reorders
// them when they are compiled, so that those gradients are not stored.

// PerExample returns a model for the gradient of each row's loss in the trainable parameters. A row's loss
// is the mean of the named output on that row alone. The model has the inputs that the loss needs,
// and shares the parameters of m, so it follows a trainer's steps. Its outputs are
//
//   - "losses" and "norms", of shape (rows): each row's loss, and the norm of its gradient;
//   - "clipped.NAME" for each trainable parameter: its part of the sum of the
//     gradients, each of which is first scaled down to a norm of at most clip. That may be infinite.
func PerExample(m *engine.Model, loss string, clip float64) (*engine.Model, error) {
	if !(clip > 0) {
		return nil, fmt.Errorf("the clipping norm must be positive, not %v", clip)
	}
	r, err := newRowwise(m, loss)
	if err != nil {
		return nil, err
	}
	mean := r.function(r.one.Inputs(), func(b *ir.Builder, in []*ir.Node) []*ir.Node { return []*ir.Node{b.Mean(b.Call(r.one, in...)[0])} })
	each := r.each(func(b *ir.Builder, in []*ir.Node) []*ir.Node { return slices.Concat(b.Grad(mean, in, r.isParam)) })
	if r.Err() != nil {
		return nil, r.Err()
	}
	gradients, squares := each[1:], r.Scalar(0)
	for i, g := range gradients {
		gradients[i] = r.Reshape(g, ir.Shape{ir.Rows, g.Shape[1:].Size()})
		squares = r.Add(squares, r.ReduceAxes(ir.Sum, r.Square(gradients[i]), 1))
	}
	norms := r.Apply(ir.Sqrt, squares)
	scales := r.Div(r.Scalar(1), r.Apply(ir.Max, r.Div(norms, r.Scalar(clip)), r.Scalar(1)))
	names, outputs := []string{"losses", "norms"}, []*ir.Node{each[0], r.Reshape(norms, ir.Shape{ir.Rows})}
	for i, p := range ir.Pick(r.inputs, r.isParam) {
		names, outputs = append(names, "clipped."+p.Label), append(outputs, r.Reshape(r.ReduceAxes(ir.Sum, r.Mul(gradients[i], scales), 0), p.Shape))
	}
	return r.model(names, outputs)
}

// rowwise is a function of a model's inputs in the making, from one of its outputs on single rows.
type rowwise struct {
	*term
	source *engine.Model
	one    *ir.Func // the output, for a batch of one row
	shape  ir.Shape // the output's, for any batch
}

func newRowwise(m *engine.Model, output string) (*rowwise, error) {
	f, isParam, err := trainable(m, output)
	if err != nil {
		return nil, err
	}
	if f.Draws() {
		return nil, fmt.Errorf("%s draws random values; take the model in evaluation mode", output)
	}
	if err := separate(f); err != nil {
		return nil, fmt.Errorf("%s cannot be taken a row at a time: %w", output, err)
	}
	one, err := f.Resize(ir.Lengths{ir.RowsName: 1}, f.DType())
	if err != nil {
		return nil, err
	}
	b := ir.NewBuilder(f.DType())
	return &rowwise{&term{Builder: b, inputs: b.InputsLike(f.Inputs(), ""), isParam: isParam}, m, one, f.Outputs()[0].Shape}, nil
}

// separate returns an error unless the rows of f meet only in totals that no row then reads.
func separate(f *ir.Func) error {
	if !slices.ContainsFunc(f.Inputs(), (*ir.Node).HasRows) {
		return errors.New("its inputs have no axis of rows")
	}
	rows, given, totalled := ir.NewRowTracker(f), ir.NewTable[bool](f), ir.NewTable[bool](f)
	for _, in := range f.Inputs() {
		if axis := slices.IndexFunc(in.Shape, ir.Dim.HasRows); axis >= 0 && (in.Shape[axis] != ir.Rows || in.Shape[axis+1:].Size().HasRows()) {
			return fmt.Errorf("input %s has shape %v", in.Label, in.Shape)
		}
		given[in.ID] = true
	}
	for _, n := range f.Nodes() {
		given[n.ID] = slices.Contains(given.Of(n.In), true) // a mere count of the rows is not
		totalled[n.ID] = slices.Contains(totalled.Of(n.In), true) || given[n.ID] && n.TotalsRows() && !rows.Checks[n]
		switch {
		case totalled[n.ID] && n.HasRows():
			return handsTotal(n)
		case countsRows(n):
			rows.Runs[n.ID] = 1
		case picksRows(n, rows.Runs.Of(n.In)):
			rows.Runs[n.ID] = rows.Runs[n.In[1].ID]
		default:
			if err := rows.Follow(n); err != nil {
				return err
			}
		}
	}
	return nil
}

// each returns what body makes of the inputs of one row, for all the rows along a first axis.
func (r *rowwise) each(body func(b *ir.Builder, in []*ir.Node) []*ir.Node) []*ir.Node {
	f := r.function(r.one.Inputs(), body)
	if f == nil {
		return nil
	}
	args, mapped := slices.Clone(r.inputs), make([]bool, len(r.inputs))
	for i, in := range r.inputs {
		if axis := slices.Index(in.Shape, ir.Rows); axis >= 0 {
			args[i], mapped[i] = r.Reshape(r.MoveAxis(in, axis, 0), f.Inputs()[i].Shape.Prepend(ir.Rows)), true
		}
	}
	return r.Map(f, args, mapped, ir.Rows)
}

// model returns the outputs as a model on views of the source's parameters, which closing it leaves open.
func (r *rowwise) model(names []string, outputs []*ir.Node) (*engine.Model, error) {
	f, err := r.Func(r.inputs, outputs)
	if err != nil {
		return nil, err
	}
	params := r.source.Params()
	for i, p := range params {
		array := (*backend.Array)(p.Value)
		params[i].Value, params[i].Frozen, params[i].Update = (*engine.Array)(array.Part(0, array.Shape())), !p.Trainable(), ""
	}
	m, err := engine.NewModel((*engine.Function)(f), names, params...)
	if err == nil {
		err = m.To(r.source.Backend()) // it may share the memory, yet differ in its threads
	}
	return m, err
}
