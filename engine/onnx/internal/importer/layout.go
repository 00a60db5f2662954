package importer

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
)

// These move elements about, on the host if they can and else in the graph.

// remap returns a tensor on the host whose element at each place comes from the place in v that from makes of it.
func (c *converter) remap(v *value, shape []int, from func(at []int) []int) *value {
	result, at := host(v.typ, shape), make([]int, len(shape))
	for i := range int(size(shape)) {
		for axis, length := range slices.Backward(shape) {
			at[axis], i = i%length, i/length
		}
		offset := 0
		for axis, position := range from(at) {
			offset = offset*v.shape[axis] + position%v.shape[axis]
		}
		result.elements = append(result.elements, c.elements(v)[offset])
	}
	return result
}

// union returns the shape that two broadcast to.
func (c *converter) union(s, t []int) []int {
	if len(s) < len(t) {
		s, t = t, s
	}
	union := slices.Clone(s)
	for i, length := range t {
		switch at := i + len(s) - len(t); {
		case s[at] == 1:
			union[at] = length
		case length != 1 && length != s[at] && size(s) > 0 && size(t) > 0:
			c.Zeros(s...).Add(c.Zeros(t...)) // for an error that names the varying axes
			fallthrough
		case length != 1 && length != s[at]:
			c.fail("its inputs' shapes do not broadcast")
		}
	}
	return union
}

func (c *converter) broadcast(v *value, shape []int) *value {
	if foldable(shape, v) {
		return c.remap(v, shape, func(at []int) []int { return at[len(at)-v.rank():] })
	}
	return c.wrap(c.build(v).Broadcast(shape...), v.typ)
}

func (c *converter) reshape(v *value, shape []int) *value {
	switch {
	case !foldable(c.checkShape(shape), v):
		return c.wrap(c.build(v).Reshape(shape...), v.typ)
	case size(shape) != size(v.shape):
		c.fail("cannot reshape %g elements to %g", size(v.shape), size(shape))
	}
	return host(v.typ, shape, c.elements(v)...)
}

func (c *converter) permute(v *value, order []int) *value {
	if len(order) != v.rank() {
		c.fail("%v is no permutation of %d axes", order, v.rank())
	}
	order = c.axes(order, v.rank())
	shape := make([]int, len(order))
	for i, axis := range order {
		shape[i] = v.shape[axis]
	}
	if !foldable(shape, v) {
		return c.wrap(c.build(v).Permute(order...), v.typ)
	}
	return c.remap(v, shape, func(at []int) []int {
		from := make([]int, len(at))
		for i, axis := range order {
			from[axis] = at[i]
		}
		return from
	})
}

// stride takes count elements along an axis. The step may be negative.
func (c *converter) stride(v *value, axis, start, step, count int) *value {
	shape := with(v.shape, axis, count)
	if foldable(shape, v) && (size(shape) == 0 || !expr.Varies(start)) {
		return c.remap(v, shape, func(at []int) []int { return with(at, axis, start+step*at[axis]) })
	}
	x := c.build(v)
	if step > 0 && (step == 1 || !expr.Varies(count)) {
		return c.wrap(x.Stride(axis, start, c.Plus(start, c.Times(c.Plus(count, -1), step))+1, step), v.typ)
	}
	return c.wrap(x.Take(axis, c.Arange(count).Mul(step).Add(start)), v.typ)
}

func (c *converter) concat(axis int, parts []*value) *value {
	first, length := parts[0], 0
	for _, part := range parts {
		if part.rank() != first.rank() || part.typ != first.typ {
			c.fail("its inputs differ in rank or in type")
		}
		length = c.Plus(length, part.shape[axis])
	}
	shape := with(first.shape, axis, length)
	if !foldable(shape, parts...) {
		var built []expr.Value
		for _, part := range parts {
			if part.shape[axis] != 0 {
				built = append(built, c.build(part))
			}
		}
		return c.wrap(expr.Concat(axis, built[0], built[1:]...), first.typ)
	}
	result := host(first.typ, shape)
	for _, part := range parts {
		if !slices.Equal(with(part.shape, axis, length), shape) {
			c.fail("its inputs differ beside axis %d", axis)
		}
	}
	for block := range int(math.Min(size(shape[:axis]), size(shape))) {
		for _, part := range parts {
			each := int(size(part.shape[axis:]))
			result.elements = append(result.elements, c.elements(part)[block*each:(block+1)*each]...)
		}
	}
	return result
}

// unsqueeze adds one axis.
func (c *converter) unsqueeze(v *value, axis int) *value {
	return c.reshape(v, slices.Insert(slices.Clone(v.shape), axis, 1))
}

// pick takes one position along an axis, which it drops.
func (c *converter) pick(v *value, axis, position int) *value {
	return c.reshape(c.stride(v, axis, position, 1, 1), with(v.shape, axis))
}

// stack joins values along a new axis.
func (c *converter) stack(axis int, parts []*value) *value {
	parts = slices.Clone(parts)
	for i, part := range parts {
		parts[i] = c.unsqueeze(part, axis)
	}
	return c.concat(axis, parts)
}
