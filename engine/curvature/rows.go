package curvature

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// This file proves that each row of a value follows from the same row of the data alone.
//
// A reshape may merge the rows with other axes, into one of (outer, rows, inner) elements. That
// inner length is the value's run: how many neighbours along the axis belong to one row. A run of 0
// says that the value is the same all along the axis, or has no such axis.

// joined is the error of a loss that is no sum over batches.
type joined struct {
	n    *ir.Node
	what string
}

func (j joined) Error() string {
	if j.n.Label == "" {
		return fmt.Sprintf("%v %s", j.n.Op, j.what)
	}
	return fmt.Sprintf("%v at %s %s", j.n.Op, j.n.Label, j.what)
}

func mixes(n *ir.Node) error { return joined{n, "lets the rows see each other, or their places"} }

func varies(d ir.Dim) bool { return slices.Contains(d.Axes(), ir.RowsName) }

// rowAxis returns the first axis that varies with the rows, or -1.
func rowAxis(n *ir.Node) int { return slices.IndexFunc(n.Shape, varies) }

func hasRows(n *ir.Node) bool { return rowAxis(n) >= 0 }

// totals reports whether n sums the rows away, or takes their maximum.
func totals(n *ir.Node) bool {
	return !hasRows(n) && slices.ContainsFunc(n.In, hasRows) && slices.Contains([]ir.Op{ir.Sum, ir.ReduceMax, ir.MatMul, ir.ConvFilter, ir.Scatter}, n.Op)
}

// tracker follows the rows through one function.
type tracker struct {
	runs   ir.Table[ir.Dim]
	loops  map[*ir.Node][]ir.Dim
	checks map[*ir.Node]bool // maxima that can only raise an error, as the bound on an integer does
}

func newTracker(f *ir.Func, runs []ir.Dim) *tracker {
	t, uses := &tracker{runs: ir.Bind(f, runs), loops: map[*ir.Node][]ir.Dim{}, checks: map[*ir.Node]bool{}}, f.Uses()
	for _, n := range f.Nodes() {
		if n.Op == ir.Gather && n.In[0].Op == ir.Fill {
			index := n.In[1].Storage()
			t.checks[index] = index.Op == ir.ReduceMax && uses[index.ID] == 1 && uses[n.In[1].ID] == 1
		}
	}
	return t
}

// rowwise returns the runs of the outputs of f, which must take no total over the rows.
func rowwise(f *ir.Func, runs []ir.Dim) ([]ir.Dim, error) {
	t := newTracker(f, runs)
	for _, n := range f.Nodes() {
		if totals(n) && !t.checks[n] {
			return nil, joined{n, "totals the rows inside a loop, a checkpoint or a custom derivative"}
		}
		if err := t.follow(n); err != nil {
			return nil, err
		}
	}
	return t.runs.Of(f.Outputs()), nil
}

// follow finds the run of n, unless n mixes the rows in some other way than by a total.
func (t *tracker) follow(n *ir.Node) (err error) {
	in, axis := t.runs.Of(n.In), rowAxis(n)
	if n.Op == ir.Loop {
		t.loops[n], err = loopRuns(n, in)
		return err
	}
	if axis < 0 && !totals(n) {
		if slices.ContainsFunc(n.In, hasRows) || varies(n.Range().Start) {
			return mixes(n)
		}
		return nil
	}
	if each, whole := n.Shape.Size().Over(ir.Rows); axis >= 0 && (!whole || varies(each)) {
		return mixes(n)
	}
	run, ok := commonRun(in...)
	switch n.Op {
	case ir.Result:
		run = t.loops[n.In[0]][n.Index()]
	case ir.Random:
		return joined{n, "draws values that would change with the batch"}
	case ir.Iota:
		ok = false
	case ir.Reshape:
		run, ok = reshapedRun(n, run)
	case ir.Slice, ir.Pad, ir.Concat:
		r := n.Range()
		ok = ok && r.Axis != axis && !varies(n.In[0].Shape[r.Axis]) && !varies(r.Start)
	case ir.Gather:
		ok = ok && !varies(n.In[0].Shape[1])
	case ir.Scatter:
		ok = ok && axis != 1
	case ir.Custom:
		if rule, _ := n.Attributes.(ir.Rule); ok && rule.Slope != nil {
			if in, err = rowwise(rule.Slope, slices.Concat(in, in[1:][:rule.Tangents])); err != nil {
				return err
			}
			run, ok = commonRun(run, in[0])
		}
	}
	if !ok {
		return mixes(n)
	}
	if axis >= 0 {
		t.runs[n.ID] = run
	}
	return nil
}

func commonRun(runs ...ir.Dim) (run ir.Dim, ok bool) {
	run = cmp.Or(runs...)
	return run, !slices.ContainsFunc(runs, func(other ir.Dim) bool { return other != 0 && other != run })
}

// reshapedRun returns the run that keeps each element in its row, if there is one.
func reshapedRun(n *ir.Node, run ir.Dim) (ir.Dim, bool) {
	from, to := n.In[0].Shape[rowAxis(n.In[0]):], n.Shape[rowAxis(n):]
	if from[0] == to[0] && from.Size() == to.Size() {
		return run, true
	}
	each, _ := from[0].Over(ir.Rows)
	run, whole := cmp.Or(run, each).Times(from[1:].Size()).Over(to[1:].Size())
	if !whole {
		return 0, false
	}
	_, fits := to[0].Over(run.Times(ir.Rows))
	return run, fits
}

// loopRuns returns those of a loop's results.
func loopRuns(n *ir.Node, in []ir.Dim) ([]ir.Dim, error) {
	scan := n.Scan()
	if varies(scan.Count) {
		return nil, mixes(n)
	}
	for {
		out, err := rowwise(scan.Body, in)
		if err != nil {
			return nil, err
		}
		settled := true
		for i := range scan.Carries {
			run, ok := commonRun(in[i], out[i])
			if !ok {
				return nil, mixes(n)
			}
			settled, in[i], out[i] = settled && run == in[i], run, run
		}
		if settled {
			return out, nil
		}
	}
}
