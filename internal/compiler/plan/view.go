package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

const (
	// maxRuns bounds the axes of a view.
	maxRuns = 5
	// leastRun is the shortest last axis that a fused step will walk for the sake of a strided
	// operand. Below it most of a vector would idle through the whole formula, and a copy is cheaper.
	leastRun = 16
)

// run is an axis of a view.
type run struct{ length, stride ir.Dim }

// view maps the elements of a domain, in order, to those of an array. Its runs go from
// the last axis to the first; no two could be one, and the unused ones are zero.
type view struct {
	offset ir.Dim
	runs   [maxRuns]run
}

// newView joins the axes that follow on from one another. It fails if too many remain.
func newView(offset ir.Dim, shape, strides ir.Shape) (v view, ok bool) {
	v.offset = offset
	count := 0
	for axis, length := range slices.Backward(shape) {
		switch {
		case length == 1:
		case count > 0 && v.runs[count-1].stride*v.runs[count-1].length == strides[axis]:
			v.runs[count-1].length *= length
		case count == maxRuns:
			return v, false
		default:
			v.runs[count], count = run{length, strides[axis]}, count+1
		}
	}
	return v, true
}

// access returns the simplest way to describe v.
func (v view) access() Access {
	last, first := v.runs[0], v.runs[1]
	switch {
	case v.offset != 0 || v.runs[2].length != 0:
		return Strided
	case last.stride == 0 && first.length == 0:
		return Once
	case last.stride == 0 && first.stride == 1:
		return PerRow
	case last.stride == 1 && first.length != 0 && first.stride == 0:
		return PerCol
	}
	return Strided
}

// walkable reports whether a fused step can follow v at the speed of its vectors.
func (v view) walkable() bool {
	last := v.runs[0]
	return (last.stride == 0 || last.stride == 1) && (v.runs[1].length == 0 || last.length < 0 || last.length >= leastRun)
}

// cuts returns where v needs a domain to have axes.
func (v view) cuts() (c cuts) {
	size := ir.Dim(1)
	for i := 1; i < maxRuns && v.runs[i].length != 0; i++ {
		size *= v.runs[i-1].length
		c = append(c, size)
	}
	return c
}

// strides returns those of v along the axes of a shape of its domain, or nil if some axis spans two runs.
func (v view) strides(shape ir.Shape) ir.Shape {
	strides, i, left := make(ir.Shape, len(shape)), 0, v.runs[0]
	for axis, length := range slices.Backward(shape) {
		if length == 1 {
			continue
		}
		if left.length == 1 {
			i++
			left = v.runs[i]
		}
		if !divides(length, left.length) {
			return nil
		}
		strides[axis], left = left.stride, run{left.length / length, left.stride * length}
	}
	return strides
}

// along describes v for a domain with those axes, where its kind of access does not say it all.
func (v view) along(axes ir.Shape, access Access) (Access, *Walk) {
	if access == Strided || len(axes) > 2 && (access == PerRow || access == PerCol) {
		return Strided, &Walk{v.offset, v.strides(axes)}
	}
	return access, nil
}

// repeats reports whether v reads some elements more than once, and so an array smaller than its domain.
func (v view) repeats() bool {
	return slices.ContainsFunc(v.runs[:], func(r run) bool { return r.length != 0 && r.stride == 0 })
}

// divides reports whether a length divides another whatever the number of rows.
func divides(part, whole ir.Dim) bool { return whole%part == 0 && (part > 0 || whole < 0) }

// cuts lists the sizes of a domain's trailing parts at which it must have an axis, the least
// first. A matrix has one: its columns. Each divides the next.
type cuts []ir.Dim

// union returns the cuts of both, if one domain can have them all.
func (c cuts) union(other cuts) (cuts, bool) {
	all := slices.Clone(c)
	for _, cut := range other {
		at := slices.IndexFunc(all, func(have ir.Dim) bool { return divides(cut, have) })
		if at < 0 {
			at = len(all)
		} else if all[at] == cut {
			continue
		}
		if at > 0 && !divides(all[at-1], cut) {
			return nil, false
		}
		all = slices.Insert(all, at, cut)
	}
	return all, true
}

// within reports whether c needs no cut that other lacks.
func (c cuts) within(other cuts) bool {
	return !slices.ContainsFunc(c, func(cut ir.Dim) bool { return !slices.Contains(other, cut) })
}

// axes returns the shape of a domain of that size, which has two axes at least.
func (c cuts) axes(size ir.Dim) ir.Shape {
	if len(c) == 0 {
		return ir.Shape{1, size}
	}
	var shape ir.Shape
	for _, cut := range slices.Backward(c) {
		shape, size = append(shape, size/cut), cut
	}
	return append(shape, size)
}

// join returns the cuts of a step that serves two parts, if the target can run it and
// neither part is slowed to a short last axis.
func (t Target) join(a, b cuts) (cuts, bool) {
	all, ok := a.union(b)
	if !ok || len(all) <= 1 {
		return all, ok
	}
	short := all[0] > 0 && all[0] < leastRun
	return all, t.Strided && !short && len(all) < maxRuns
}

// mixes reports whether one offset is fixed and the other a multiple of the rows, so that no Dim holds their sum.
func mixes(a, b ir.Dim) bool { return a < 0 && b > 0 || a > 0 && b < 0 }

// seenThrough returns the array that n only rearranges, with the offset and the strides
// of n's axes in it. A node that computes something is its own array.
func seenThrough(n *ir.Node) (source *ir.Node, offset ir.Dim, strides ir.Shape) {
	if n.Op != ir.Reshape && n.Op != ir.Broadcast && n.Op != ir.Slice && n.Op != ir.Transpose {
		return n, 0, n.Shape.Strides()
	}
	source, offset, strides = seenThrough(n.In[0])
	switch n.Op {
	case ir.Reshape:
		if v, ok := newView(offset, n.In[0].Shape, strides); ok && v.strides(n.Shape) != nil {
			return source, offset, v.strides(n.Shape)
		}
		return n.In[0], 0, n.Shape.Strides()
	case ir.Slice:
		if mixes(offset, n.Range().Start*strides[n.Range().Axis]) {
			source, offset, strides = n.In[0], 0, n.In[0].Shape.Strides()
		}
		offset += n.Range().Start * strides[n.Range().Axis]
		if strides[n.Range().Axis] *= ir.Dim(n.Range().Step); n.Shape[n.Range().Axis] == 1 {
			strides[n.Range().Axis] = 0
		}
	case ir.Transpose:
		old := slices.Clone(strides)
		for i, axis := range n.Perm() {
			strides[i] = old[axis]
		}
	}
	return source, offset, strides
}

// repeated returns the view by which a tensor of shape small lines up with one of shape full.
func repeated(small, full ir.Shape) (view, bool) { return newView(0, full, small.Strides()) }

// reads returns the ways, best first, for a fused step to read n without its being stored.
func (t Target) reads(n *ir.Node) (ways []operand) {
	add := func(source *ir.Node, v view, ok bool) {
		if ok && (v.access() != Strided || t.Strided && v.walkable()) {
			ways = append(ways, operand{source.Storage(), v.access(), v})
		}
	}
	if source, offset, strides := seenThrough(n); t.Strided && source != n {
		v, ok := newView(offset, n.Shape, strides)
		add(source, v, ok)
	}
	if n.Op == ir.Broadcast {
		v, ok := repeated(n.In[0].Shape, n.Shape)
		add(n.In[0], v, ok)
	}
	return ways
}

// reduces reports whether a fused step can reduce a domain of shape full to small.
func (t Target) reduces(small, full ir.Shape) bool {
	v, ok := repeated(small, full)
	return ok && (v.access() != Strided || t.Strided && v.walkable() || t.Channelwise && v.acrossSamples())
}
