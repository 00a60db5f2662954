package contract

import (
	"math/bits"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// emitter builds the nodes of an order.
type emitter struct {
	*ir.Builder
	*order
	values ir.Table[*ir.Node] // of the factors' nodes
}

// emit returns the term's value in a shape.
func (e emitter) emit(shape ir.Shape) *ir.Node {
	all := len(e.subsets) - 1
	x := e.spread(e.subset(all), e.result)
	for _, l := range e.summed {
		if !e.subsets[all].labels.has(l) {
			x = e.Mul(x, e.Count(e.lengths[l]))
		}
	}
	if e.negative {
		x = e.Neg(x)
	}
	return e.Reshape(e.Broadcast(x, e.shape(e.result)), shape)
}

func (e emitter) shape(labels []label) ir.Shape {
	shape := make(ir.Shape, len(labels))
	for i, l := range labels {
		shape[i] = e.lengths[l]
	}
	return shape
}

// only returns the labels that are in a set.
func only(labels []label, set labelSet) []label {
	return slices.DeleteFunc(slices.Clone(labels), func(l label) bool { return !set.has(l) })
}

// spread returns f with an axis for each label, of length 1 for those that it lacks.
func (e emitter) spread(f factor, labels []label) *ir.Node {
	var perm []int
	shape := ir.Ones(len(labels))
	for i, l := range labels {
		if axis := slices.Index(f.labels, l); axis >= 0 {
			perm, shape[i] = append(perm, axis), e.lengths[l]
		}
	}
	return e.Reshape(e.Transpose(e.Reshape(f.node, e.shape(f.labels)), perm...), shape)
}

// sum keeps some of the labels of f.
func (e emitter) sum(f factor, kept labelSet) factor {
	shape := e.shape(f.labels)
	x := e.Reshape(f.node, slices.Clone(shape))
	for i, l := range f.labels {
		if !kept.has(l) {
			shape[i] = 1
		}
	}
	return factor{node: e.Reduce(ir.Sum, x, shape), labels: only(f.labels, kept)}
}

// value returns a factor of the term with its array in the new graph.
func (e emitter) value(f factor) factor {
	x := e.values[f.node.ID]
	switch {
	case f.made != nil:
		x = f.made(e)
	case f.node.Op == ir.Fill:
		x = e.Scalar(f.node.Value())
	}
	if f.divides {
		x = e.Div(e.Scalar(1), x)
	}
	return factor{node: x, labels: f.labels}
}

func (e emitter) subset(set int) factor {
	s := e.subsets[set]
	if set&(set-1) == 0 {
		return e.sum(e.value(e.factors[bits.TrailingZeros(uint(set))]), s.kept)
	}
	large, small := s.first, set&^s.first
	if e.subsets[large].size[usual] < e.subsets[small].size[usual] {
		large, small = small, large
	}
	x, y := e.subset(large), e.subset(small)
	inX, inY := setOf(x.labels), setOf(y.labels)
	if isMatrixProduct(inX, inY, s.kept) {
		return e.matrixProduct(x, y, s.kept)
	}
	labels := x.labels // so that the larger operand is read in order
	if inY&^inX != 0 {
		labels = only(slices.Concat(e.result, e.summed), inX|inY)
	}
	return e.sum(factor{node: e.Mul(e.spread(x, labels), e.spread(y, labels)), labels: labels}, s.kept)
}

// matrixProduct multiplies x by the smaller y.
func (e emitter) matrixProduct(x, y factor, kept labelSet) factor {
	shared := setOf(x.labels) & setOf(y.labels)
	stack, inner := only(x.labels, shared&kept), only(x.labels, shared&^kept)
	rows, cols := only(x.labels, ^shared), only(y.labels, ^shared)
	if final := slices.Concat(e.result, e.summed); slices.Index(final, cols[0]) < slices.Index(final, rows[0]) {
		x, y, rows, cols = y, x, cols, rows
	}
	// matrices returns f as a stack of first x second matrices, or of their transposes if that keeps its last axis in place.
	matrices := func(f factor, first, second []label) (_ *ir.Node, transposed bool) {
		if transposed = slices.Contains(first, f.labels[len(f.labels)-1]); transposed {
			first, second = second, first
		}
		shape := ir.Shape{e.shape(first).Size(), e.shape(second).Size()}
		if len(stack) > 0 {
			shape = shape.Prepend(e.shape(stack).Size())
		}
		return e.Reshape(e.spread(f, slices.Concat(stack, first, second)), shape), transposed
	}
	left, transX := matrices(x, rows, inner)
	right, transY := matrices(y, inner, cols)
	return factor{node: e.MatMul(left, right, transX, transY), labels: slices.Concat(stack, rows, cols)}
}
