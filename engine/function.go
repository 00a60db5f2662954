package engine

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// Function maps tensors of one element type to others.
type Function ir.Func

// Rows stands in a shape for an axis whose length may differ between runs.
const Rows = int(ir.Rows)

var errNoFunction = errors.New("the function is nil or empty; make one with Import")

// Import returns the function from the inputs to the outputs of a Gorgonia graph.
// Any other input node that the outputs need must hold a value, which is copied
// as a constant. An op that the engine does not know is refused by name.
func Import(inputs []*gorgonia.Node, outputs ...*gorgonia.Node) (*Function, error) {
	f, err := gorgon.Import(inputs, outputs)
	return (*Function)(f), err
}

// inner returns f as the internal packages see it, and an empty function for nil.
func (f *Function) inner() *ir.Func {
	if f == nil {
		return new(ir.Func)
	}
	return (*ir.Func)(f)
}

func (f *Function) check() error {
	if len(f.inner().Outputs()) == 0 {
		return errNoFunction
	}
	return nil
}

// Dtype returns the element type of every input and output.
func (f *Function) Dtype() tensor.Dtype { return tensors.Dtype(f.inner().DType()) }

// Inputs returns the shape of each input.
func (f *Function) Inputs() []tensor.Shape { return shapes(f.inner().Inputs()) }

// InputNames returns the name of each input.
func (f *Function) InputNames() (names []string) {
	for _, in := range f.inner().Inputs() {
		names = append(names, in.Label)
	}
	return names
}

// UsedInputs reports, for each input, whether any output is computed from it.
func (f *Function) UsedInputs() (used []bool) {
	for _, uses := range f.inner().Uses().Of(f.inner().Inputs()) {
		used = append(used, uses > 0)
	}
	return used
}

// Outputs returns the shape of each output.
func (f *Function) Outputs() []tensor.Shape { return shapes(f.inner().Outputs()) }

func shapes(nodes []*ir.Node) []tensor.Shape {
	all := make([]tensor.Shape, len(nodes))
	for i, n := range nodes {
		all[i] = make(tensor.Shape, len(n.Shape))
		for axis, length := range n.Shape {
			if all[i][axis] = int(length); !length.Fixed() {
				all[i][axis] = Rows
			}
		}
	}
	return all
}

// RowWise reports whether f gives the same results on a few rows at a time as on all at once. Every
// input and output whose first axis varies then has the rows there, and no other depends on them.
// It is false for a mean over the rows, or for random values.
func (f *Function) RowWise() bool { return f.inner().RowWise() }

// String lists the function's operations, one a line.
func (f *Function) String() string { return f.inner().String() }

// Apply adds f to the graph of the arguments, as ops that Import and Gorgonia's
// tape machine both understand, and returns its outputs. This is how functions
// are combined, and how a loss is built on a derivative. The arguments fix the
// length of any varying axis. A program does the outputs' shared work once.
func (f *Function) Apply(args ...*gorgonia.Node) (gorgonia.Nodes, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if slices.Contains(args, nil) {
		return nil, errors.New("a function cannot be applied to a nil node")
	}
	fixed, err := fitted(f.inner(), args)
	if i := slices.IndexFunc(args, inGraph); err == nil && i >= 0 && fixed.Draws() {
		fixed, err = fixed.WithSubkey(len(args[i].Graph().AllNodes())) // the graph's size tells this use from every other
	}
	if err != nil {
		return nil, err
	}
	outputs := make(gorgonia.Nodes, len(fixed.Outputs()))
	for i := range outputs {
		one, err := fixed.Prune(i)
		if err != nil {
			return nil, err
		}
		if outputs[i], err = gorgon.Apply("function", one, args...); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// inGraph is false for a constant that nothing has used yet.
func inGraph(n *gorgonia.Node) bool { return n.Graph() != nil }

// fitted returns f with its varying axes as long as those of the arguments.
func fitted[T interface{ Shape() tensor.Shape }](f *ir.Func, args []T) (*ir.Func, error) {
	if !f.Varies() {
		return f, nil
	}
	all, err := lengths(f, args)
	if err != nil {
		return nil, err
	}
	return f.Resize(all, f.DType())
}

// lengths returns the lengths that the arguments give to the varying axes of f.
func lengths[T interface{ Shape() tensor.Shape }](f *ir.Func, args []T) (_ ir.Lengths, err error) {
	defer gorgon.Guard(&err)
	shapes := make([]ir.Shape, len(args))
	for i, arg := range args {
		shapes[i] = ir.ShapeOf(arg.Shape()...)
	}
	return f.Lengths(shapes)
}

// Graph builds f as a new Gorgonia graph with a node for each operation, as the
// Gorgonia back end runs it. rows fixes the length of any varying axis.
func (f *Function) Graph(rows int) (inputs, outputs gorgonia.Nodes, err error) {
	if err := f.check(); err != nil {
		return nil, nil, err
	}
	if rows < 1 {
		return nil, nil, fmt.Errorf("rows must be at least 1, not %d", rows)
	}
	fixed, err := f.inner().Specialize(rows, f.inner().DType())
	if err != nil {
		return nil, nil, err
	}
	emitted, err := gorgon.Emit(fixed)
	if err != nil {
		return nil, nil, err
	}
	return emitted.Inputs, emitted.Outputs, nil
}

// derivation is a new function in the making, whose first inputs are the old one's.
type derivation struct {
	*ir.Builder
	f      *ir.Func
	inputs []*ir.Node
	marked []bool
}

// derive is restructure for a derivative, which integer inputs do not have.
func (f *Function) derive(indices []int, build func(d derivation) (extra, outputs []*ir.Node)) (*Function, error) {
	return f.restructure(indices, func(d derivation) (_, _ []*ir.Node) {
		for i, in := range d.inputs {
			if in.Integer() && d.marked[i] && len(indices) > 0 {
				d.Fail(fmt.Errorf("input %s holds integers, so there is no derivative in it", in.Label))
			}
			d.marked[i] = d.marked[i] && !in.Integer()
		}
		return build(d)
	})
}

// restructure returns the function that build makes, as extra inputs and outputs,
// with the listed inputs marked.
func (f *Function) restructure(indices []int, build func(d derivation) (extra, outputs []*ir.Node)) (*Function, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	d := derivation{Builder: ir.NewBuilder(f.inner().DType()), f: f.inner()}
	d.inputs = d.InputsLike(d.f.Inputs(), "")
	if len(indices) == 0 {
		indices = ir.Axes(len(d.inputs))
	}
	for i, index := range indices {
		if index < 0 || index >= len(d.inputs) {
			return nil, fmt.Errorf("there is no input %d: the function has %d", index, len(d.inputs))
		}
		if i > 0 && index <= indices[i-1] {
			return nil, fmt.Errorf("inputs must be listed in increasing order, not as %v", indices)
		}
	}
	d.marked = ir.Marks(len(d.inputs), indices...)
	extra, outputs := build(d)
	derived, err := d.Func(append(d.inputs, extra...), outputs)
	return (*Function)(derived), err
}
