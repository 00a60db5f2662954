// Package spread turns a function into the part of it that one rank of a job computes.
//
// Each value is whole on every rank, or split along one axis, or a term of a sum over the ranks. Those layouts
// spread from the inputs through the ops, and where an op needs another, a sum over ranks or a slice makes it. So
// any function gives the same results as on one rank, but for rounding, and only the traffic depends on the choices.
package spread

import (
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// Layout says how the ranks hold a value. With the zero value each has all of it.
type Layout struct {
	// Units, unless it is 0, is a number of things that the ranks share out, such as rows or hidden units.
	// Axis then has the length Repeats x Units x Run.
	Units, Axis  int
	Repeats, Run ir.Dim

	term bool // the value is the sum of the ranks' own
}

var whole, term = Layout{}, Layout{term: true}

// Along returns the layout that shares out the places of an axis, or leaves the value whole if there are too few.
func Along(shape ir.Shape, axis int, g *comm.Group) Layout {
	if axis < 0 || !shape[axis].Fixed() || int(shape[axis]) < g.Size() || g.Size() == 1 {
		return whole
	}
	return Layout{Units: int(shape[axis]), Axis: axis, Repeats: 1, Run: 1}
}

// Split reports whether each rank has only a part.
func (l Layout) Split() bool { return l.Units > 0 }

// on returns the same split of another axis, or whole for a negative one.
func (l Layout) on(axis int) Layout {
	if l.Axis = axis; axis < 0 {
		return whole
	}
	return l
}

// Local returns the shape of this rank's part.
func (l Layout) Local(shape ir.Shape, g *comm.Group) ir.Shape {
	if !l.Split() {
		return shape
	}
	from, to := g.Span(l.Units)
	return shape.With(l.Axis, l.Repeats.Times(ir.Dim(to-from)).Times(l.Run))
}

// Around returns the elements of a split value as a shape of three axes, whose middle one has the units.
func (l Layout) Around(shape ir.Shape) ir.Shape {
	return ir.Shape{shape[:l.Axis].Size().Times(l.Repeats), ir.Dim(l.Units), l.Run.Times(shape[l.Axis+1:].Size())}
}

// reshaped returns the layout that gives each rank the same elements in another shape, or whole if the units would lie on two axes.
func (l Layout) reshaped(from, to ir.Shape) Layout {
	around := l.Around(from)
	for axis := range to {
		repeats, before := around[0].Over(to[:axis].Size())
		if run, after := around[2].Over(to[axis+1:].Size()); before && after {
			return Layout{Units: l.Units, Axis: axis, Repeats: repeats, Run: run}
		}
	}
	return whole
}
