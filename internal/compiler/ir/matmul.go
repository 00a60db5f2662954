package ir

import (
	"fmt"
	"slices"
)

// MatMul multiplies two matrices, or two equal stacks of them along a leading
// axis. Each flag transposes its operand first.
func (b *Builder) MatMul(x, y *Node, transX, transY bool) *Node {
	if x.Op == Transpose && swapsLastAxes(x.Perm()) {
		x, transX = x.In[0], !transX
	}
	if y.Op == Transpose && swapsLastAxes(y.Perm()) {
		y, transY = y.In[0], !transY
	}
	return b.MatMulSum(transX, transY, x, y)
}

// MatMulSum returns the sum of the products of consecutive pairs. Only the
// compiler makes more than one pair, and transforms do not take such a node.
func (b *Builder) MatMulSum(transX, transY bool, pairs ...*Node) *Node {
	var shape Shape
	for pair := range slices.Chunk(pairs, 2) {
		x, y := pair[0].Shape, pair[1].Shape
		rank := len(x)
		if rank != len(y) || rank < 2 || rank > 3 || !x[:rank-2].Equal(y[:rank-2]) {
			return b.Fail(fmt.Errorf("cannot multiply shapes %v and %v", x, y))
		}
		m, k := x.Matrix(transX)
		inner, n := y.Matrix(transY)
		if k != inner {
			return b.Fail(fmt.Errorf("cannot multiply shapes %v and %v: the inner lengths are %v and %v", x, y, k, inner))
		}
		shape = x.With(rank-2, m).With(rank-1, n)
	}
	return b.add(Node{Op: MatMul, In: slices.Clone(pairs), Attributes: Transposes{transX, transY}, Shape: shape})
}

// Matrix returns the lengths of the last two axes, exchanged if transposed.
func (s Shape) Matrix(transposed bool) (rows, cols Dim) {
	rows, cols = s[len(s)-2], s[len(s)-1]
	if transposed {
		return cols, rows
	}
	return rows, cols
}

// StackedMatMul is MatMul for operands with any number of equal leading axes.
func (b *Builder) StackedMatMul(x, y *Node, transX, transY bool) *Node {
	lead := len(x.Shape) - 2
	if lead <= 1 || len(y.Shape) != len(x.Shape) || !x.Shape[:lead].Equal(y.Shape[:lead]) {
		return b.MatMul(x, y, transX, transY)
	}
	stack := func(n *Node) *Node { return b.Reshape(n, n.Shape[lead:].Prepend(n.Shape[:lead].Size())) }
	product := b.MatMul(stack(x), stack(y), transX, transY)
	if b.err != nil {
		return product
	}
	return b.Reshape(product, slices.Concat(x.Shape[:lead], product.Shape[1:]))
}
