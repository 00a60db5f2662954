package curvature

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/linear"
)

// mostOutputs bounds the elements of a row's output, each of which takes a reverse pass.
const mostOutputs = 1 << 14

// NTK returns the empirical neural tangent kernel JJ' as an operator, where J is the Jacobian of an output on the
// data in the trainable parameters. A vector has the elements of that output. A product is one reverse and one
// forward pass over all the rows at once, so Settings.Batch does not apply, and the rows may see each other.
func NTK(m *engine.Model, output string, data engine.Tensors, s Settings) (*Operator, error) {
	f, isParam, err := trainable(m, output)
	if err = cmp.Or(s.check(), err); err != nil {
		return nil, err
	}
	if f.Draws() {
		return nil, fmt.Errorf("%s draws random values, which would change from pass to pass", output)
	}
	c, err := newCutter(InMemory(data), dataset.NewReader(f, len(m.Params()), m), f.DType())
	if err != nil {
		return nil, err
	}
	c.cut(c.rows)
	if f, err = f.Resize(c.lengths(0), f.DType()); err != nil {
		return nil, err
	}
	b := ir.NewBuilder(f.DType())
	inputs, vector := b.InputsLike(f.Inputs(), ""), b.Input(output, f.Outputs()[0].Shape)
	_, pullback := b.VJP(f, inputs, isParam)
	outputs, slopes := b.JVP(f, inputs, pullback(vector))
	sum := linear.Sum{Batches: 1, Read: c.read}
	if sum.Term, err = b.Func(append(inputs, vector), b.Materialize(slopes, outputs)); err != nil {
		return nil, err
	}
	if err := s.weights(m, &sum); err != nil {
		return nil, err
	}
	s.Backend = cmp.Or(s.Backend, m.Backend())
	return newOperator(sum, []*ir.Node{vector}, s)
}

// NTKMatrix returns a model whose output "ntk" is that kernel as a matrix. If a row of the output has k
// elements, its shape is (rows*k, rows*k), and element j of row i has the place i*k+j. The model has the inputs
// that the output needs, and shares the parameters of m, so it follows a trainer's steps.
func NTKMatrix(m *engine.Model, output string) (*engine.Model, error) {
	r, err := newRowwise(m, output)
	if err != nil {
		return nil, err
	}
	shape := r.one.Outputs()[0].Shape
	size := shape.Size()
	if !slices.Contains(r.shape, ir.Rows) || !size.Fixed() || size > mostOutputs {
		return nil, fmt.Errorf("the matrix needs an output with rows of a fixed size, at most %d, but %s has shape %v; NTK takes any", mostOutputs, output, r.shape)
	}
	gradients := r.function(append(slices.Clone(r.one.Inputs()), r.Input("weights", shape)), func(b *ir.Builder, in []*ir.Node) []*ir.Node {
		_, pullback := b.VJP(r.one, in[:len(r.inputs)], r.isParam)
		return ir.Pick(b.Materialize(pullback(in[len(r.inputs)]), in), r.isParam)
	})
	jacobians := r.each(func(b *ir.Builder, in []*ir.Node) []*ir.Node {
		return b.Map(gradients, append(slices.Clone(in), b.Reshape(b.Identity(size), shape.Prepend(size))), ir.Marks(len(in)+1, len(in)), size)
	})
	kernel := r.Scalar(0)
	for _, j := range jacobians {
		j = r.Reshape(j, ir.Shape{size.Times(ir.Rows), j.Shape[min(2, len(j.Shape)):].Size()})
		kernel = r.Add(kernel, r.MatMul(j, j, false, true))
	}
	return r.model([]string{"ntk"}, []*ir.Node{kernel})
}
