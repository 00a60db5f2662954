package ir

import (
	"cmp"
	"fmt"
	"slices"
)

// This file proves that each row of a value follows from the same row of the data alone.
//
// A reshape may merge the rows with other axes, into one of (outer, rows, inner) elements. That
// inner length is the value's run: how many neighbours along the axis belong to one row. A run of 0
// says that the value is the same all along the axis, or has no such axis.

// RowWise reports whether f may run on a few rows at a time. The rows then lead every input
// and output that has them, no other varying axis leads one, and each row of an output follows
// from that row of the inputs and the inputs without rows. False may mean that it cannot tell.
func (f *Func) RowWise() bool {
	for _, n := range slices.Concat(f.inputs, f.outputs) {
		if s := n.Shape; len(s) > 0 && (s[0] != Rows && !s[0].Fixed() || slices.ContainsFunc(s[1:], Dim.HasRows)) {
			return false
		}
	}
	_, err := NewRowTracker(f).all(f)
	return err == nil
}

// RowError says how a node lets the rows see each other.
type RowError struct {
	Node *Node
	What string
}

func (e RowError) Error() string {
	if e.Node.Label == "" {
		return fmt.Sprintf("%v %s", e.Node.Op, e.What)
	}
	return fmt.Sprintf("%v at %s %s", e.Node.Op, e.Node.Label, e.What)
}

// MixesRows returns the most general RowError.
func MixesRows(n *Node) error { return RowError{n, "lets the rows see each other, or their places"} }

// HasRows reports whether d varies with the rows.
func (d Dim) HasRows() bool { return slices.Contains(d.Axes(), RowsName) }

// rowAxis returns the first axis that varies with the rows, or -1.
func (n *Node) rowAxis() int { return slices.IndexFunc(n.Shape, Dim.HasRows) }

// HasRows reports whether an axis of n varies with the rows.
func (n *Node) HasRows() bool { return n.rowAxis() >= 0 }

// TotalsRows reports whether n sums the rows away, or takes their maximum.
func (n *Node) TotalsRows() bool {
	return !n.HasRows() && slices.ContainsFunc(n.In, (*Node).HasRows) && slices.Contains([]Op{Sum, ReduceMax, MatMul, ConvFilter, Scatter}, n.Op)
}

// RowTracker follows the rows through one function.
type RowTracker struct {
	Runs Table[Dim]
	// Checks marks the maxima that can only raise an error, as the bound on an integer does.
	Checks map[*Node]bool
	loops  map[*Node][]Dim
}

// NewRowTracker starts from inputs that have a place for each row, if they have rows.
func NewRowTracker(f *Func) *RowTracker {
	runs := make([]Dim, len(f.inputs))
	for i, in := range f.inputs {
		if in.HasRows() {
			runs[i] = 1
		}
	}
	return trackRuns(f, runs)
}

func trackRuns(f *Func, runs []Dim) *RowTracker {
	t, uses := &RowTracker{Runs: Bind(f, runs), Checks: map[*Node]bool{}, loops: map[*Node][]Dim{}}, f.Uses()
	for _, n := range f.nodes {
		if n.Op == Gather && n.In[0].Op == Fill {
			index := n.In[1].Storage()
			t.Checks[index] = index.Op == ReduceMax && uses[index.ID] == 1 && uses[n.In[1].ID] == 1
		}
	}
	return t
}

// all returns the runs of the outputs of f, which must take no total over the rows.
func (t *RowTracker) all(f *Func) ([]Dim, error) {
	for _, n := range f.nodes {
		if n.TotalsRows() && !t.Checks[n] {
			return nil, RowError{n, "totals the rows inside a loop, a checkpoint or a custom derivative"}
		}
		if err := t.Follow(n); err != nil {
			return nil, err
		}
	}
	return t.Runs.Of(f.outputs), nil
}

// Follow finds the run of n, unless n mixes the rows in some other way than by a total.
func (t *RowTracker) Follow(n *Node) (err error) {
	in, axis := t.Runs.Of(n.In), n.rowAxis()
	if n.Op == Loop {
		t.loops[n], err = loopRuns(n, in)
		return err
	}
	if axis < 0 && !n.TotalsRows() {
		if slices.ContainsFunc(n.In, (*Node).HasRows) || n.Range().Start.HasRows() {
			return MixesRows(n)
		}
		return nil
	}
	if each, whole := n.Shape.Size().Over(Rows); axis >= 0 && (!whole || each.HasRows()) {
		return MixesRows(n)
	}
	run, ok := commonRun(in...)
	switch n.Op {
	case Result:
		run = t.loops[n.In[0]][n.Index()]
	case Random:
		return RowError{n, "draws values that would change with the batch"}
	case Iota:
		ok = false
	case Reshape:
		run, ok = reshapedRun(n, run)
	case Slice, Pad, Concat:
		r := n.Range()
		ok = ok && r.Axis != axis && !n.In[0].Shape[r.Axis].HasRows() && !r.Start.HasRows()
	case Gather:
		ok = ok && !n.In[0].Shape[1].HasRows()
	case Scatter:
		ok = ok && axis != 1
	case Custom:
		if rule, _ := n.Attributes.(Rule); ok && rule.Slope != nil {
			if in, err = trackRuns(rule.Slope, slices.Concat(in, in[1:][:rule.Tangents])).all(rule.Slope); err != nil {
				return err
			}
			run, ok = commonRun(run, in[0])
		}
	}
	if !ok {
		return MixesRows(n)
	}
	if axis >= 0 {
		t.Runs[n.ID] = run
	}
	return nil
}

func commonRun(runs ...Dim) (run Dim, ok bool) {
	run = cmp.Or(runs...)
	return run, !slices.ContainsFunc(runs, func(other Dim) bool { return other != 0 && other != run })
}

// reshapedRun returns the run that keeps each element in its row, if there is one.
func reshapedRun(n *Node, run Dim) (Dim, bool) {
	divides := func(part, whole Dim) bool { _, ok := whole.Over(part); return ok }
	from, to := n.In[0].Shape[n.In[0].rowAxis():], n.Shape[n.rowAxis():]
	if run == 0 && divides(from[1:].Size(), to[1:].Size()) && divides(to.Size(), from.Size()) { // the new axis lies within the old
		return 0, true
	}
	each, _ := from[0].Over(Rows)
	run, whole := cmp.Or(run, each).Times(from[1:].Size()).Over(to[1:].Size())
	return run, whole && divides(run.Times(Rows), to[0])
}

// loopRuns returns those of a loop's results.
func loopRuns(n *Node, in []Dim) ([]Dim, error) {
	scan := n.Scan()
	if scan.Count.HasRows() {
		return nil, MixesRows(n)
	}
	for {
		out, err := trackRuns(scan.Body, in).all(scan.Body)
		if err != nil {
			return nil, err
		}
		settled := true
		for i := range scan.Carries {
			run, ok := commonRun(in[i], out[i])
			if !ok {
				return nil, MixesRows(n)
			}
			settled, in[i], out[i] = settled && run == in[i], run, run
		}
		if settled {
			return out, nil
		}
	}
}
