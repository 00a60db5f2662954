package expr

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// End, as the end of a slice, is the length of the axis.
const End = math.MaxInt

// Reshape returns the same elements in another shape. One length may be -1, for all that remains.
func (x Value) Reshape(shape ...int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		at := slices.Index(shape, -1)
		if at < 0 {
			return b.Reshape(n, x.g.shape(shape))
		}
		known := x.g.shape(slices.Concat(shape[:at], []int{1}, shape[at+1:]))
		rest, ok := n.Shape.Size().Over(known.Size())
		if !ok {
			x.g.fail("cannot reshape %v to %v", n.Shape, known.With(at, ir.Whole(-1)))
		}
		return b.Reshape(n, known.With(at, rest))
	})
}

// Flatten joins the axes from the given one on.
func (x Value) Flatten(from int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		from = x.axis(from)
		return b.Reshape(n, n.Shape[:from].Append(n.Shape[from:].Size()))
	})
}

// Unflatten parts one axis into several. One of their lengths may be -1.
func (x Value) Unflatten(axis int, lengths ...int) Value {
	return x.g.build(func() Value {
		axis = x.axis(axis)
		return x.Reshape(slices.Replace(x.Shape(), axis, axis+1, lengths...)...)
	})
}

// Unsqueeze adds an axis of length 1, which has the given place in the result.
func (x Value) Unsqueeze(axis int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		return b.Reshape(n, slices.Insert(slices.Clone(n.Shape), x.axisOf(axis, len(n.Shape)+1), 1))
	})
}

// Squeeze drops an axis of length 1.
func (x Value) Squeeze(axis int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		if axis = x.axis(axis); n.Shape[axis] != 1 {
			x.g.fail("axis %d of shape %v cannot be dropped, since its length is not 1", axis, n.Shape)
		}
		return b.Reshape(n, slices.Delete(slices.Clone(n.Shape), axis, axis+1))
	})
}

// Broadcast repeats x to fill a shape.
func (x Value) Broadcast(shape ...int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Broadcast(n, x.g.shape(shape)) })
}

// Permute reorders the axes: axis i of the result is axes[i].
func (x Value) Permute(axes ...int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Transpose(n, x.axes(axes)...) })
}

// Transpose exchanges two axes.
func (x Value) Transpose(first, second int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		order := ir.Axes(len(n.Shape))
		order[x.axis(first)], order[x.axis(second)] = x.axis(second), x.axis(first)
		return b.Transpose(n, order...)
	})
}

// T exchanges the last two axes.
func (x Value) T() Value { return x.Transpose(-2, -1) }

// MoveAxis moves one axis, and keeps the order of the rest.
func (x Value) MoveAxis(from, to int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.MoveAxis(n, x.axis(from), x.axis(to)) })
}

// position counts a negative one from the end of an axis.
func (x Value) position(axis, at int) ir.Dim {
	length := x.node().Shape[x.axis(axis)]
	switch {
	case at == End:
		return length
	case x.g.dim(at).Negative():
		return length.Plus(x.g.dim(at))
	}
	return x.g.dim(at)
}

// Slice takes the elements from one position up to another, which may be [End]. Negative
// positions count from the end. Unlike NumPy's, they must lie within the axis.
func (x Value) Slice(axis, from, to int) Value { return x.Stride(axis, from, to, 1) }

// Stride is Slice, and takes the elements step apart.
func (x Value) Stride(axis, from, to, step int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		start, stop := x.position(axis, from), x.position(axis, to)
		count := stop.Minus(start)
		switch {
		case step < 1 || step > 1 && !count.Fixed() && !count.Negative():
			x.g.fail("a slice of %v elements cannot have steps of %d", count, step)
		case n.Shape[x.axis(axis)].Minus(stop).Negative():
			x.g.fail("axis %d of shape %v ends before %v", axis, n.Shape, stop)
		case count.Fixed() && count > 0:
			count = (count-1)/ir.Dim(step) + 1
		}
		return b.Cut(n, ir.Range{Axis: x.axis(axis), Start: start, Step: step}, count)
	})
}

// At takes the elements at one position of an axis, which it drops.
func (x Value) At(axis, position int) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		return b.Cut(n, ir.Range{Axis: x.axis(axis), Start: x.position(axis, position), Step: 1}, 1)
	}).Squeeze(axis)
}

// Split cuts an axis into so many equal parts.
func (x Value) Split(axis, count int) []Value {
	const most = 1 << 20
	return x.g.buildAll(min(count, most), func() (parts []Value) {
		if count < 1 || count > most {
			x.g.fail("an axis can be split into 1 to %d parts, not %d", most, count)
		}
		length := x.g.Over(x.Len(axis), count)
		for i := range count {
			parts = append(parts, x.Slice(axis, x.g.Times(i, length), x.g.Times(i+1, length)))
		}
		return parts
	})
}

// Concat joins values along an axis.
func Concat(axis int, first Value, rest ...Value) Value {
	parts := append([]Value{first}, rest...)
	g := graphOf(parts...)
	return g.build(func() Value {
		nodes, kind := g.nodes(parts), first.kind
		for _, part := range rest {
			kind = widest(kind, part.kind)
		}
		return Value{g, g.b.Concat(first.axis(axis), nodes...), kind}
	})
}

// Stack joins values of one shape along a new axis.
func Stack(axis int, first Value, rest ...Value) Value {
	rest = slices.Clone(rest)
	for i, part := range rest {
		rest[i] = part.Unsqueeze(axis)
	}
	return Concat(axis, first.Unsqueeze(axis), rest...)
}

// Flip reverses the order along an axis.
func (x Value) Flip(axis int) Value {
	return x.Take(axis, x.g.Full(x.Len(axis)-1).Sub(x.g.Arange(x.Len(axis))))
}

// Pad adds so many copies of a scalar before and after the elements of an axis.
func (x Value) Pad(axis, before, after int, scalar Operand) Value {
	return x.g.build(func() Value {
		g, filler := x.g, x.g.operand(scalar)
		first, last, axis := x.g.dim(before), x.g.dim(after), x.axis(axis)
		switch {
		case first.Negative() || last.Negative():
			g.fail("padding cannot be negative, as %v and %v are; use Slice", first, last)
		case first == 0 && last == 0:
			return x
		case filler.n.IsFill(0):
			padded := g.b.Place(x.n, ir.Range{Axis: axis, Start: first, Step: 1}, first.Plus(x.n.Shape[axis]).Plus(last))
			return Value{g, padded, widest(x.kind, filler.kind)}
		}
		border := func(length int) Value { return g.Full(filler, slices.Replace(x.Shape(), axis, axis+1, length)...) }
		parts := []Value{x}
		if first != 0 {
			parts = []Value{border(before), x}
		}
		if last != 0 {
			parts = append(parts, border(after))
		}
		return Concat(axis, parts[0], parts[1:]...)
	})
}

// Border says what lies beyond the ends of an axis.
type Border uint8

// The borders, shown for 1 2 3 with two more on each side.
const (
	Edge    Border = iota // 1 1 | 1 2 3 | 3 3
	Reflect               // 3 2 | 1 2 3 | 2 1
	Wrap                  // 2 3 | 1 2 3 | 1 2
)

// Extend is Pad with elements of x itself.
func (x Value) Extend(axis, before, after int, border Border) Value {
	return x.g.build(func() Value {
		g, length := x.g, x.Len(axis)
		if g.dim(before).Negative() || g.dim(after).Negative() || border > Wrap {
			g.fail("cannot extend by %v and %v with border %d", g.dim(before), g.dim(after), border)
		}
		at := g.Arange(g.Plus(length, g.Plus(before, after))).Sub(before)
		switch border {
		case Edge:
			at = at.Clamp(0, length-1)
		case Wrap:
			at = at.Mod(length)
		case Reflect:
			period := g.Full(length - 1).Mul(2).Maximum(1)
			at = at.Mod(period).Minimum(at.Neg().Mod(period))
		}
		return x.Take(axis, at)
	})
}
