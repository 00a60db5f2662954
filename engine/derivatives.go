package engine

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// JVP is forward mode. The result takes a direction for each listed input, and
// gives the outputs of f and then their slopes along those directions.
func (f *Function) JVP(inputs ...int) (*Function, error) {
	return f.derive(inputs, func(d derivation) (_, _ []*ir.Node) {
		directions := d.InputsLike(ir.Pick(d.inputs, d.marked), "d")
		outputs, slopes := d.JVP(d.f, d.inputs, ir.Spread(directions, d.marked))
		return directions, slices.Concat(outputs, d.Materialize(slopes, outputs))
	})
}

// VJP is reverse mode. The result takes a weight for each output of f, and gives
// the gradient of their weighted sum in each listed input.
func (f *Function) VJP(inputs ...int) (*Function, error) {
	return f.derive(inputs, func(d derivation) (_, _ []*ir.Node) {
		weights := d.InputsLike(d.f.Outputs(), "weight of ")
		_, pullback := d.VJP(d.f, d.inputs, d.marked)
		return weights, ir.Pick(d.Materialize(pullback(weights...), d.inputs), d.marked)
	})
}

// Grad gives the gradient of the first output, which must have one element, in
// each listed input.
func (f *Function) Grad(inputs ...int) (*Function, error) {
	return f.derive(inputs, func(d derivation) (_, _ []*ir.Node) {
		_, gradients := d.Grad(d.f, d.inputs, d.marked)
		return nil, gradients
	})
}

// ValueAndGrad gives the outputs of f, and then what Grad gives.
func (f *Function) ValueAndGrad(inputs ...int) (*Function, error) {
	return f.derive(inputs, func(d derivation) (_, _ []*ir.Node) {
		outputs, gradients := d.Grad(d.f, d.inputs, d.marked)
		return nil, slices.Concat(outputs, gradients)
	})
}

// HVP takes a vector for each listed input, and gives its product with the
// Hessian of the first output, one part for each of those inputs.
func (f *Function) HVP(inputs ...int) (*Function, error) {
	gradient, err := f.Grad(inputs...)
	if err != nil {
		return nil, err
	}
	return gradient.slopes(inputs)
}

// Curvature takes a direction u for each listed input and then a direction v for
// each, and gives u'Hv for every element of every output.
func (f *Function) Curvature(inputs ...int) (*Function, error) {
	slopes, err := f.slopes(inputs)
	if err != nil {
		return nil, err
	}
	if len(inputs) == 0 {
		for i, in := range f.inner().Inputs() {
			if !in.Integer() {
				inputs = append(inputs, i)
			}
		}
	}
	return slopes.slopes(inputs)
}

// slopes is JVP without the outputs of f.
func (f *Function) slopes(inputs []int) (*Function, error) {
	both, err := f.JVP(inputs...)
	if err != nil {
		return nil, err
	}
	count := len(f.inner().Outputs())
	return both.Select(ir.Axes(2 * count)[count:]...)
}

// Hessian gives the dense Hessian of the first output in one input. Its shape is
// that input's, twice over.
func (f *Function) Hessian(input int) (*Function, error) {
	gradient, err := f.Grad(input)
	if err != nil {
		return nil, err
	}
	return gradient.Jacobian(input)
}

// Jacobian gives the derivative of each output in one input, with the output's
// axes before the input's. It uses whichever mode needs fewer passes.
func (f *Function) Jacobian(input int) (*Function, error) {
	return f.derive([]int{input}, func(d derivation) (_, jacobians []*ir.Node) {
		for i, out := range d.f.Outputs() {
			one, err := f.Select(i)
			if err != nil {
				return nil, []*ir.Node{d.Fail(err)}
			}
			in := d.inputs[input].Shape
			var matrix *ir.Node
			if forward := out.Shape.Varies() || !in.Varies() && in.Size() <= out.Shape.Size(); forward {
				matrix = d.Transpose(d.overBasis(one.slopes([]int{input})), 1, 0)
			} else {
				matrix = d.overBasis(one.VJP(input))
			}
			jacobians = append(jacobians, d.Reshape(matrix, slices.Concat(out.Shape, in)))
		}
		return nil, jacobians
	})
}

// overBasis returns the matrix whose row i is the output of g when its last input
// is the unit vector i.
func (d derivation) overBasis(g *Function, err error) *ir.Node {
	if err != nil {
		return d.Fail(err)
	}
	last := len(d.inputs)
	shape := g.inner().Inputs()[last].Shape
	size := shape.Size()
	if shape.Varies() || size > 1<<24 {
		return d.Fail(fmt.Errorf("a dense Jacobian over shape %v is too large or has no fixed size; take it before Batch, or use JVP or VJP", shape))
	}
	args := append(slices.Clone(d.inputs), d.Reshape(d.Identity(size), shape.Prepend(size)))
	rows := d.Map(g.inner(), args, ir.Marks(last+1, last), size)[0]
	return d.Reshape(rows, ir.Shape{size, g.inner().Outputs()[0].Shape.Size()})
}
