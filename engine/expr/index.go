package expr

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

func (g *Graph) indices(x Value) *ir.Node {
	if g.own(x).kind != ir.Integer {
		g.fail("indices must be integers, not %v; use Graph.Integers or Int", x)
	}
	return x.n
}

// Take picks along an axis, which gives way to the axes of the indices. They must not be negative.
func (x Value) Take(axis int, indices Value) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Take(n, x.axis(axis), x.g.indices(indices)) })
}

// lines returns x as a matrix whose rows run along an axis, after broadcasting its other axes to those of shape.
func (x Value) lines(axis int, shape ir.Shape) *ir.Node {
	b := x.g.b
	if len(shape) != x.Rank() {
		x.g.fail("shapes %v and %v must have the same rank", x.n.Shape, shape)
	}
	moved := b.MoveAxis(b.Broadcast(x.n, shape.With(axis, x.n.Shape[axis])), axis, len(shape)-1)
	return b.Reshape(moved, ir.Shape{shape.With(axis, 1).Size(), x.n.Shape[axis]})
}

// fromLines undoes lines, for a result of the given shape.
func fromLines(b *ir.Builder, lines *ir.Node, axis int, shape ir.Shape) *ir.Node {
	moved := slices.Delete(slices.Clone(shape), axis, axis+1).Append(shape[axis])
	return b.MoveAxis(b.Reshape(lines, moved), len(shape)-1, axis)
}

func column(b *ir.Builder, n *ir.Node) *ir.Node { return b.Reshape(n, n.Shape.Append(1)) }

// TakeAlong picks from each line along an axis by that line's own indices, as NumPy's
// take_along_axis and PyTorch's gather do. The other axes broadcast.
func (x Value) TakeAlong(axis int, indices Value) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		axis = x.axis(axis)
		listed := x.g.indices(indices).Shape
		if len(listed) != len(n.Shape) {
			x.g.fail("indices of shape %v must have the rank of shape %v", listed, n.Shape)
		}
		shape, ok := ir.Union(n.Shape.With(axis, 1), listed)
		if !ok {
			x.g.fail("indices of shape %v do not fit shape %v beside axis %d", listed, n.Shape, axis)
		}
		return fromLines(b, b.Gather(column(b, x.lines(axis, shape)), indices.lines(axis, shape)), axis, shape)
	})
}

// ScatterAdd returns x with the terms added at the indexed places of an axis. Repeated places add up.
// A vector of indices places whole slices, as PyTorch's index_add does. Otherwise the indices
// have the rank of x and place single elements, as its scatter_add does.
func (x Value) ScatterAdd(axis int, indices Value, terms Operand) Value {
	return x.g.build(func() Value {
		b, added, axis := x.g.b, x.g.operand(terms), x.axis(axis)
		listed, shape := x.g.indices(indices).Shape, x.n.Shape
		if len(listed) != 1 && len(listed) != len(shape) {
			x.g.fail("indices of shape %v must be a vector, or have the rank of shape %v", listed, shape)
		}
		scatter := func(n *ir.Node) *ir.Node {
			if len(listed) == 1 {
				rows := b.Reshape(b.Broadcast(n, shape.With(axis, listed[0])), ir.Shape{shape[:axis].Size(), listed[0], shape[axis+1:].Size()})
				return b.Reshape(b.Scatter(rows, b.Reshape(indices.n, listed.Prepend(1)), shape[axis]), shape)
			}
			each := Value{g: x.g, n: b.Broadcast(n, shape.With(axis, listed[axis]))}
			return fromLines(b, b.Scatter(column(b, each.lines(axis, shape)), indices.lines(axis, shape), shape[axis]), axis, shape)
		}
		if added.kind == ir.Real {
			return x.Add(Value{x.g, scatter(added.n), ir.Real})
		}
		return x.Add(Value{x.g, b.Exact(scatter(added.n), scatter(b.Apply(ir.Abs, added.n))), ir.Integer})
	})
}

// OneHot adds a last axis of so many classes, with a real 1 at each integer's own and 0 elsewhere.
func (x Value) OneHot(classes int) Value {
	return x.g.Zeros(append(x.Shape(), classes)...).ScatterAdd(-1, x.Unsqueeze(-1), 1.0)
}
