package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Select keeps the listed outputs, and drops the work that only the others need.
func (f *Function) Select(outputs ...int) (*Function, error) {
	if len(outputs) == 0 {
		return nil, errors.New("select at least one output")
	}
	selected, err := f.inner().Prune(outputs...)
	return (*Function)(selected), err
}

// Sum gives the total of all elements of each output.
func (f *Function) Sum() (*Function, error) { return f.reduce((*ir.Builder).Total) }

// Mean gives the mean of all elements of each output, over any varying rows too.
func (f *Function) Mean() (*Function, error) { return f.reduce((*ir.Builder).Mean) }

func (f *Function) reduce(reduce func(*ir.Builder, *ir.Node) *ir.Node) (*Function, error) {
	return f.restructure(nil, func(d derivation) (_, scalars []*ir.Node) {
		for _, out := range d.Call(d.f, d.inputs...) {
			scalars = append(scalars, reduce(d.Builder, out))
		}
		return nil, scalars
	})
}

// Batch applies f to many rows at once. The listed inputs, and all the outputs,
// gain a leading axis whose length may differ between runs of one program.
//
// If f has such an axis already, the two lengths are independent, and a program is
// compiled again for each length of the older axis that it meets.
//
// Each row draws its own random values, unless all the listed inputs are ones that a
// derivative added, such as the vector of HVP: those rows are derivatives of one function.
func (f *Function) Batch(inputs ...int) (*Function, error) {
	if axes := f.inner().Axes(); slices.Contains(axes, ir.RowsName) {
		nested, err := f.inner().Resize(ir.Lengths{ir.RowsName: ir.Axis(olderRows(axes, 1))}, f.inner().DType())
		if err != nil {
			return nil, err
		}
		f = (*Function)(nested)
	}
	return f.restructure(inputs, func(d derivation) (_, _ []*ir.Node) {
		if len(d.inputs) == 0 {
			d.Fail(errors.New("a function with no inputs has no rows"))
		}
		for i, in := range d.inputs {
			if d.marked[i] {
				d.inputs[i] = d.InputLike(in, in.Shape.Prepend(ir.Rows))
			}
		}
		isData := func(in *ir.Node) bool { return !in.Source().Direction }
		if !d.f.Draws() || !slices.ContainsFunc(ir.Pick(d.inputs, d.marked), isData) {
			return nil, d.Map(d.f, d.inputs, d.marked, ir.Rows)
		}
		keyed, err := d.f.SubkeyedAt(len(d.inputs))
		if err != nil {
			return nil, []*ir.Node{d.Fail(err)}
		}
		return nil, d.Map(keyed, append(slices.Clone(d.inputs), d.Subkeys(ir.Rows)), append(d.marked, true), ir.Rows)
	})
}

// Unbatch returns the function of a single row: the inputs and the outputs lose their axis of rows.
func (f *Function) Unbatch() (*Function, error) {
	one, err := f.Fix(1)
	if err != nil {
		return nil, err
	}
	withoutRows := func(old, fixed *ir.Node) (shape ir.Shape) {
		for axis, length := range old.Shape {
			if length != ir.Rows {
				shape = append(shape, fixed.Shape[axis])
			}
		}
		return shape
	}
	return one.restructure(nil, func(d derivation) (_, outputs []*ir.Node) {
		args := make([]*ir.Node, len(d.inputs))
		for i, in := range d.inputs {
			d.inputs[i] = d.InputLike(in, withoutRows(f.inner().Inputs()[i], in))
			args[i] = d.Reshape(d.inputs[i], in.Shape)
		}
		for i, out := range d.Call(d.f, args...) {
			outputs = append(outputs, d.Reshape(out, withoutRows(f.inner().Outputs()[i], out)))
		}
		return nil, outputs
	})
}

// olderRows names the axis that was last the rows, or with next 1 the one to be so next.
func olderRows(axes []string, next int) string {
	name := func(age int) string { return fmt.Sprint("older rows ", age) }
	count := 0
	for slices.Contains(axes, name(count+1)) {
		count++
	}
	return name(count + next)
}

// Fix gives a fixed length to the varying axis that Batch added last.
func (f *Function) Fix(rows int) (*Function, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if rows < 1 {
		return nil, fmt.Errorf("rows must be at least 1, not %d", rows)
	}
	lengths := ir.Lengths{ir.RowsName: ir.Dim(rows), olderRows(f.inner().Axes(), 0): ir.Rows}
	fixed, err := f.inner().Resize(lengths, f.inner().DType())
	return (*Function)(fixed), err
}

// Loop runs f as one step of a loop, which is compiled once however long it is.
//
// The first carries inputs of f receive its first carries outputs from the step
// before. The next sequences inputs gain a leading axis of length steps, and each
// step gets its own slice. Any further inputs stay the same throughout. The loop
// gives the last carries, then the other outputs of f stacked over the steps.
//
// A gradient stores each step's carries, and those of its products that are small, or not much larger.
// It computes the rest again.
func (f *Function) Loop(steps, carries, sequences int) (*Function, error) {
	return f.restructure(nil, func(d derivation) (_, _ []*ir.Node) {
		scan := &ir.Scan{Body: d.f, Count: ir.Whole(steps), Carries: carries, Sequences: sequences}
		if err := scan.Validate(); err != nil {
			return nil, []*ir.Node{d.Fail(err)}
		}
		for i, in := range d.inputs {
			d.inputs[i] = d.InputLike(in, scan.OperandShape(i))
		}
		if !d.f.Draws() {
			return nil, d.Loop(scan, d.inputs...)
		}
		keyed, err := d.f.SubkeyedAt(carries)
		if err != nil {
			return nil, []*ir.Node{d.Fail(err)}
		}
		scan.Body, scan.Sequences = keyed, sequences+1
		return nil, d.Loop(scan, slices.Insert(slices.Clone(d.inputs), carries, d.Subkeys(ir.Dim(steps)))...)
	})
}
