package ir

import (
	"fmt"
	"math"
)

// peaked is logits measured from their largest, along an axis.
//
// Where one class takes nearly all the probability, its derivatives are minus the small sum of
// the others'. Taken as differences near 1 they would round to 0, and leave a Hessian indefinite.
// So the shift keeps its derivative, and a sole largest logit counts as the constant 0.
type peaked struct {
	*Builder
	shift, shifted, exponentials *Node
	attains, sole                *Node // 1 for the largest logits; 1 along an axis that has only one
	rest                         *Node // the sum of the exponentials, less 1
}

func (b *Builder) peak(x, shift *Node, axis int) peaked {
	p, zero := peaked{Builder: b, shift: shift, shifted: b.Sub(x, shift)}, b.Scalar(0)
	p.exponentials, p.attains = b.Apply(Exp, p.shifted), b.Apply(Equal, p.shifted, zero)
	tied := b.ReduceAxes(Sum, b.Apply(Select, p.attains, p.exponentials, zero), axis)
	p.sole = b.Apply(Equal, tied, b.Scalar(1))
	p.rest = b.Add(b.ReduceAxes(Sum, b.Apply(Select, p.attains, zero, p.exponentials), axis), b.Apply(Select, p.sole, zero, b.Shift(-1, tied)))
	return p
}

// pinned returns x, with the constant that it equals at a sole largest logit.
func (p peaked) pinned(x, attains *Node, constant float64) *Node {
	return p.Apply(Select, p.Mul(attains, p.sole), p.Scalar(constant), x)
}

// LogSumExp returns log(sum(exp(x))) over an axis, which keeps a length of 1.
func (b *Builder) LogSumExp(x *Node, axis int) *Node {
	p := b.peak(x, b.finite(b.largest(x, axis)), axis)
	return b.Add(p.shift, b.Apply(Log1p, p.rest))
}

// Surprisal returns the LogSumExp of x less one chosen element, which has a length of 1 along the axis.
func (b *Builder) Surprisal(x, chosen *Node, axis int) *Node {
	p := b.peak(x, b.finite(b.largest(x, axis)), axis)
	chosen = b.Sub(chosen, p.shift)
	return b.Sub(b.Apply(Log1p, p.rest), p.pinned(chosen, b.Apply(Equal, chosen, b.Scalar(0)), 0))
}

// LogSoftmax returns x minus its LogSumExp.
func (b *Builder) LogSoftmax(x *Node, axis int) *Node {
	p := b.peak(x, b.largest(x, axis), axis)
	return b.Sub(p.pinned(p.shifted, p.attains, 0), b.Apply(Log1p, p.rest))
}

// Softmax returns exp(x) scaled to sum to 1 along an axis.
func (b *Builder) Softmax(x *Node, axis int) *Node {
	p := b.peak(x, b.largest(x, axis), axis)
	return b.Div(p.pinned(p.exponentials, p.attains, 1), b.Shift(1, p.rest))
}

// MaskedSoftmax returns the Softmax of the elements where seen is not 0, as weights over a total. A line
// that has none gives zeros. Attention divides after its product, which spares a pass over the weights.
func (b *Builder) MaskedSoftmax(x, seen *Node, axis int) (weights, total *Node) {
	x = b.Apply(Select, seen, x, b.Scalar(math.Inf(-1)))
	// Any shift gives the same quotient, so this one has no derivative.
	weights = b.Apply(Exp, b.Sub(x, b.finite(b.Stop(b.largest(x, axis)))))
	total = b.ReduceAxes(Sum, weights, axis)
	return weights, b.Add(total, b.Apply(Equal, total, b.Scalar(0)))
}

func (b *Builder) largest(x *Node, axis int) *Node {
	if axis < 0 || axis >= len(x.Shape) {
		return b.Fail(fmt.Errorf("shape %v has no axis %d", x.Shape, axis))
	}
	return b.ReduceAxes(ReduceMax, x, axis)
}

// finite returns 0 in place of an infinite shift, as Inf - Inf is NaN.
func (b *Builder) finite(shift *Node) *Node {
	return b.Apply(Select, b.Apply(Less, b.Apply(Abs, shift), b.Scalar(math.Inf(1))), shift, b.Scalar(0))
}
