package ir

import "slices"

// RowWise reports whether f may run on a few rows at a time. The rows then lead every input
// and output that has them, no other varying axis leads one, and each row of an output follows
// from that row of the inputs and the inputs without rows. False may mean that it cannot tell.
func (f *Func) RowWise() bool {
	plain := func(n *Node) bool {
		axis, ok := rowsAxis(n.Shape)
		return ok && (axis == 0 && n.Shape[0] == Rows || axis < 0 && (len(n.Shape) == 0 || n.Shape[0].Fixed()))
	}
	in := make([]rowing, len(f.inputs))
	for i, n := range f.inputs {
		if !plain(n) {
			return false
		}
		if len(n.Shape) > 0 && n.Shape[0] == Rows {
			in[i].run = 1
		}
	}
	return !slices.ContainsFunc(f.outputs, func(n *Node) bool { return !plain(n) }) &&
		!slices.ContainsFunc(f.rowings(in), func(r rowing) bool { return r.mixed })
}

// rowing says how a value depends on the rows. One of its axes at most has a multiple of their length.
type rowing struct {
	// run is how many consecutive places of that axis belong to one row. It is 0 if the value is the same all along it.
	run Dim
	// mixed is set if an element may depend on several rows, on their order or on their number.
	mixed bool
}

func (r rowing) with(s rowing) rowing {
	if r.run == 0 {
		r.run = s.run
	}
	return rowing{r.run, r.mixed || s.mixed || s.run != 0 && s.run != r.run}
}

func hasRows(d Dim) bool { return slices.Contains(d.Axes(), RowsName) }

// rowsAxis returns the axis that has the rows, or -1. It fails unless that is one axis, and a plain multiple.
func rowsAxis(s Shape) (axis int, ok bool) {
	if axis = slices.IndexFunc(s, hasRows); axis < 0 {
		return axis, true
	}
	rest, ok := s.Size().Over(Rows)
	return axis, ok && !hasRows(rest)
}

func (f *Func) rowings(inputs []rowing) []rowing {
	all, loops := Bind(f, inputs), map[*Node][]rowing{}
	for _, n := range f.nodes {
		switch n.Op {
		case Loop:
			loops[n] = n.Scan().rowings(all.Of(n.In))
		case Result:
			all[n.ID] = loops[n.In[0]][n.Index()]
		default:
			all[n.ID] = rowingOf(n, all.Of(n.In))
		}
	}
	return all.Of(f.outputs)
}

func (s *Scan) rowings(in []rowing) []rowing {
	if hasRows(s.Count) {
		return slices.Repeat([]rowing{{mixed: true}}, len(s.Body.outputs))
	}
	for {
		out, grown := s.Body.rowings(in), false
		for i := range s.Carries {
			grown = grown || in[i].with(out[i]) != in[i]
			in[i] = in[i].with(out[i])
		}
		if !grown {
			return out
		}
	}
}

func rowingOf(n *Node, in []rowing) (r rowing) {
	if n.Op == Gather && n.In[0].Op == Fill { // as in Exact, which only checks its indices
		return r
	}
	axis, ok := rowsAxis(n.Shape)
	r.mixed = !ok || hasRows(n.Range().Start)
	for i, operand := range n.In {
		r = r.with(in[i])
		r.mixed = r.mixed || axis < 0 && slices.ContainsFunc(operand.Shape, hasRows)
	}
	if r.mixed || axis < 0 {
		return r
	}
	switch n.Op {
	case Reshape:
		return r.reshaped(n.In[0].Shape, n.Shape)
	case Slice, Pad, Concat:
		r.mixed = axis == n.Range().Axis
	case Gather:
		r.mixed = hasRows(n.In[0].Shape[1])
	case Scatter:
		r.mixed = axis == 1 || hasRows(n.In[0].Shape[1])
	case Sum, ReduceMax, Broadcast, Transpose, Stop, Custom, Fill, Threshold, ArgMax, MatMul, Conv, ConvImage, ConvFilter, Factor, Solve, Invert, Factored:
		// An operand with rows on two axes is mixed already, so these keep the one that they have.
	default:
		r.mixed = !n.Op.Pointwise()
	}
	return r
}

// reshaped follows the rows to another shape, by the number of elements between one row and the next.
func (r rowing) reshaped(from, to Shape) rowing {
	span := func(s Shape) (multiple, inner Dim) {
		axis, _ := rowsAxis(s)
		multiple, _ = s[axis].Over(Rows)
		return multiple, s[axis+1:].Size()
	}
	divides := func(d, e Dim) bool { _, ok := e.Over(d); return ok }
	oldMultiple, oldInner := span(from)
	multiple, inner := span(to)
	if r.run == 0 {
		if divides(oldInner, inner) && divides(multiple.Times(inner), oldMultiple.Times(oldInner)) {
			return r
		}
		r.run = oldMultiple
	}
	run, ok := r.run.Times(oldInner).Over(inner)
	return rowing{run, !ok || !divides(run, multiple)}
}
