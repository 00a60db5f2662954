package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Reshape returns the elements of x in another shape.
func (b *Builder) Reshape(x *Node, shape Shape) *Node {
	if x.Shape.Size() != shape.Size() {
		return b.Fail(fmt.Errorf("cannot reshape %v to %v", x.Shape, shape))
	}
	switch x = x.Storage(); {
	case x.Shape.Equal(shape):
		return x
	case x.Op == Fill:
		return b.Fill(x.Value(), shape)
	}
	return b.add(Node{Op: Reshape, In: []*Node{x}, Shape: shape})
}

// Broadcast repeats x to fill the shape, as NumPy does.
func (b *Builder) Broadcast(x *Node, shape Shape) *Node {
	if x.Shape.Equal(shape) {
		return x
	}
	if wider, ok := Union(x.Shape, shape); !ok || !wider.Equal(shape) {
		return b.Fail(fmt.Errorf("cannot broadcast %v to %v", x.Shape, shape))
	}
	switch x.Op {
	case Fill:
		return b.Fill(x.Value(), shape)
	case Broadcast:
		x = x.In[0]
	}
	x = b.Reshape(x, append(Ones(len(shape)-len(x.Shape)), x.Shape...))
	if x.Shape.Equal(shape) {
		return x
	}
	return b.add(Node{Op: Broadcast, In: []*Node{x}, Shape: shape})
}

// Transpose permutes the axes of x: axis i of the result is axis perm[i].
func (b *Builder) Transpose(x *Node, perm ...int) *Node {
	if !slices.Equal(slices.Sorted(slices.Values(perm)), Axes(len(x.Shape))) {
		return b.Fail(fmt.Errorf("%v is no permutation of the axes of %v", perm, x.Shape))
	}
	shape := make(Shape, len(perm))
	var moved []int
	for i, axis := range perm {
		if shape[i] = x.Shape[axis]; shape[i] != 1 {
			moved = append(moved, axis)
		}
	}
	switch {
	case slices.IsSorted(moved) || x.Op == Fill:
		return b.Reshape(x, shape)
	case x.Op == Broadcast:
		return b.Broadcast(b.Transpose(x.In[0], perm...), shape)
	case x.Op == Transpose:
		both := make([]int, len(perm))
		for i, axis := range perm {
			both[i] = x.Perm()[axis]
		}
		return b.Transpose(x.In[0], both...)
	case x.Op == MatMul && len(x.In) == 2 && swapsLastAxes(perm):
		return b.MatMul(x.In[1], x.In[0], !x.Transposes().B, !x.Transposes().A)
	}
	return b.add(Node{Op: Transpose, In: []*Node{x}, Attributes: permutationOf(perm), Shape: shape})
}

// MoveAxis moves one axis of x to another place, and keeps the order of the rest.
func (b *Builder) MoveAxis(x *Node, from, to int) *Node {
	if min(from, to) < 0 || max(from, to) >= len(x.Shape) {
		return b.Fail(fmt.Errorf("shape %v has no axis %d or none %d", x.Shape, from, to))
	}
	return b.Transpose(x, slices.Insert(slices.Delete(Axes(len(x.Shape)), from, from+1), to, from)...)
}

// Axes returns 0, 1, ..., rank-1.
func Axes(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// swapped returns the identity permutation with axis and axis+1 exchanged.
func swapped(rank, axis int) []int {
	perm := Axes(rank)
	perm[axis], perm[axis+1] = axis+1, axis
	return perm
}

func swapsLastAxes(perm []int) bool {
	return len(perm) >= 2 && slices.Equal(perm, swapped(len(perm), len(perm)-2))
}

// Inverse returns the permutation that undoes perm.
func Inverse(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, axis := range perm {
		inverse[axis] = i
	}
	return inverse
}

// Slice takes count elements along an axis, from start on and step apart.
func (b *Builder) Slice(x *Node, axis, start, step, count int) *Node {
	return b.Cut(x, Range{axis, Whole(start), step}, Whole(count))
}

// holds reports whether a shape may have count elements in the range. Where that
// depends on varying lengths, it is asked again once they are fixed.
func (r Range) holds(shape Shape, count Dim) bool {
	if r.Axis < 0 || r.Axis >= len(shape) || r.Step < 1 || r.Start.Negative() || count == 0 || count.Negative() {
		return false
	}
	return !shape[r.Axis].Minus(r.Start.Plus(count.Minus(1).Times(Dim(r.Step))).Plus(1)).Negative()
}

// Cut is Slice for a start and a count that may vary.
func (b *Builder) Cut(x *Node, r Range, count Dim) *Node {
	if !r.holds(x.Shape, count) {
		return b.Fail(fmt.Errorf("shape %v has no %v elements from %v in steps of %d along axis %d", x.Shape, count, r.Start, r.Step, r.Axis))
	}
	shape := x.Shape.With(r.Axis, count)
	switch {
	case shape.Equal(x.Shape) && r.Start == 0 && (r.Step == 1 || count == 1):
		return x
	case x.Op == Fill && r.Start.Fixed() && count.Fixed() && x.Shape[r.Axis].Fixed():
		return b.Fill(x.Value(), shape)
	case x.Op == Concat && x.Range().Axis == r.Axis && r.Step == 1: // what was joined is often cut apart again
		at := Dim(0)
		for _, part := range x.In {
			if at == r.Start && part.Shape.Equal(shape) {
				return part
			}
			at = at.Plus(part.Shape[r.Axis])
		}
	}
	return b.add(Node{Op: Slice, In: []*Node{x}, Attributes: r, Shape: shape})
}

// Pad undoes Slice: it spreads x among zeros, along an axis of the given length.
func (b *Builder) Pad(x *Node, axis, start, step int, length Dim) *Node {
	return b.Place(x, Range{axis, Whole(start), step}, length)
}

// Place is Pad for a start that may vary.
func (b *Builder) Place(x *Node, r Range, length Dim) *Node {
	if r.Axis < 0 || r.Axis >= len(x.Shape) || !r.holds(x.Shape.With(r.Axis, length), x.Shape[r.Axis]) {
		return b.Fail(fmt.Errorf("shape %v does not fit a length of %v from %v in steps of %d along axis %d", x.Shape, length, r.Start, r.Step, r.Axis))
	}
	return b.add(Node{Op: Pad, In: []*Node{x}, Attributes: r, Shape: x.Shape.With(r.Axis, length)})
}

// Concat joins the parts along an axis.
func (b *Builder) Concat(axis int, parts ...*Node) *Node {
	if len(parts) == 0 {
		return b.Fail(errors.New("nothing to concatenate"))
	}
	first, length := parts[0].Shape, Dim(0)
	for _, part := range parts {
		s := part.Shape
		if axis < 0 || axis >= len(s) || len(s) != len(first) || !s.With(axis, first[axis]).Equal(first) {
			return b.Fail(fmt.Errorf("cannot concatenate %v and %v along axis %d", first, s, axis))
		}
		length = length.Plus(s[axis])
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return b.add(Node{Op: Concat, In: slices.Clone(parts), Attributes: Range{Axis: axis}, Shape: first.With(axis, length)})
}
