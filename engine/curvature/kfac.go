package curvature

import (
	"errors"
	"fmt"
	"math"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/linear"
)

// KFAC is a Kronecker-factored approximation of a curvature matrix (Martens and Grosse, 2015). It has a block for
// each dense layer and convolution, in which each position of a row counts as an example of its own.
type KFAC struct {
	// Layers holds the blocks, by the name of each layer's weight.
	Layers map[string]KroneckerFactors
	// Others names the trainable parameters in no block, for which the matrix is 0. They are those of norms,
	// embeddings and transposed convolutions, and any that is shared, transformed, or inside a loop or a checkpoint.
	Others []string

	layers  []layer
	inputs  []*ir.Node // of the model
	isParam []bool
	dtype   ir.DType
	backend *engine.Backend
}

// KroneckerFactors is one block. Write the layer's part of a vector as a matrix V, with a row for each output and a
// column for each input, and the bias last. The block maps V to Outputs V Inputs. A convolution's inputs are a
// patch, in the order of a filter's elements. If it has groups, each factor has a leading axis for them.
//
// The factors may be changed, as for a moving average, before an operator is made of them.
type KroneckerFactors struct {
	// Bias is its name, or empty.
	Bias string
	// Inputs is the mean of aa' over the rows and their positions, where a is the layer's input, and then 1 for a bias.
	Inputs *tensor.Dense
	// Outputs is the curvature in the layer's outputs, summed over the rows and their positions.
	Outputs *tensor.Dense
}

// Operator returns the approximation as an operator. Its vectors are those of the model's other operators.
func (k *KFAC) Operator() (*Operator, error) {
	return k.open(0, func(b *ir.Builder, inputs, outputs, v *ir.Node) *ir.Node {
		return b.MatMul(b.MatMul(outputs, v, false, false), inputs, false, false)
	})
}

// Inverse returns the inverse of the approximation plus damping times the identity, so it divides the parts of the
// Others by the damping. It is exact: the first product finds the factors' eigenpairs, and later ones reuse them.
// A negative eigenvalue, which only rounding or a loss that is not convex can give, counts as 0.
func (k *KFAC) Inverse(damping float64) (*Operator, error) {
	if !(damping > 0) || math.IsInf(damping, 0) {
		return nil, fmt.Errorf("the damping must be positive and finite, not %v", damping)
	}
	return k.open(1/damping, func(b *ir.Builder, inputs, outputs, v *ir.Node) *ir.Node {
		across, right := b.Eigen(inputs, v.Shape[2])
		down, left := b.Eigen(outputs, v.Shape[1])
		values := b.Mul(b.Apply(ir.Max, b.Transpose(down, 0, 2, 1), b.Scalar(0)), b.Apply(ir.Max, across, b.Scalar(0)))
		turned := b.Div(b.MatMul(b.MatMul(left, v, true, false), right, false, false), b.Shift(damping, values))
		return b.MatMul(b.MatMul(left, turned, false, false), right, false, true)
	})
}

// open returns the operator that applies block to each layer's part, and scales the other parts.
func (k *KFAC) open(others float64, block func(b *ir.Builder, inputs, outputs, v *ir.Node) *ir.Node) (*Operator, error) {
	if k == nil || k.layers == nil {
		return nil, errors.New("the KFAC is nil or empty; make one with Loss.FisherKFAC or Loss.GaussNewtonKFAC")
	}
	b, sum := ir.NewBuilder(k.dtype), linear.Sum{Batches: 1}
	params := b.InputsLike(ir.Pick(k.inputs, k.isParam), "")
	parts, products := ir.Spread(params, k.isParam), make([]*ir.Node, len(k.isParam))
	for i, part := range parts {
		if part != nil {
			if products[i] = b.Fill(0, part.Shape); others != 0 {
				products[i] = b.Scale(others, part)
			}
		}
	}
	var factors []*ir.Node
	for _, l := range k.layers {
		name, v := k.inputs[l.weight].Label, l.matrix(b, parts)
		b.Label = name
		for i, given := range []*tensor.Dense{k.Layers[name].Inputs, k.Layers[name].Outputs} {
			factor := b.Input(name, ir.Shape{v.Shape[0], v.Shape[2-i], v.Shape[2-i]})
			data, err := new(converter).elements(given, k.dtype, factor.Shape.At(1))
			if err != nil {
				return nil, fmt.Errorf("a factor of %s %w", name, err)
			}
			factors, sum.Fixed = append(factors, factor), append(sum.Fixed, data)
		}
		l.scatter(b, block(b, factors[len(factors)-2], factors[len(factors)-1], v), products)
	}
	var err error
	if sum.Term, err = b.Func(append(factors, params...), ir.Pick(products, k.isParam)); err != nil {
		return nil, err
	}
	return newOperator(sum, params, Settings{Backend: k.backend, Cache: math.MaxInt64})
}
