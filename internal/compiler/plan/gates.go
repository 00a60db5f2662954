package plan

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// sliceSums rewrites a sum that is only read in slices which tile it, as a recurrent cell's gates do,
// as sums of slices. Those fuse with their readers, which spares each step of a loop a pass and a wait
// for all workers. Outside a loop the sum is as cheap in its product's epilogue.
func (t Target) sliceSums(f *ir.Func) (*ir.Func, error) {
	if !t.looped || !t.Strided {
		return f, nil
	}
	uses, readers := f.Uses(), ir.NewTable[[]*ir.Node](f)
	for _, n := range f.Nodes() {
		for _, in := range n.In {
			readers[in.ID] = append(readers[in.ID], n)
		}
	}
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	values := ir.Bind(f, inputs)
	isSum := func(n *ir.Node) bool { return n.Op == ir.Add || n.Op == ir.Sub }
	var part func(sum, slice *ir.Node) *ir.Node
	part = func(sum, slice *ir.Node) *ir.Node {
		var terms []*ir.Node
		for _, term := range sum.In {
			if isSum(term) && uses[term.ID] == 1 {
				terms = append(terms, part(term, slice))
			} else {
				terms = append(terms, b.Like(slice, values[term.ID]))
			}
		}
		return b.Like(sum, terms...)
	}
	b.Walk(f.Nodes(), func(n *ir.Node) {
		if !isSum(n) || !tiledBy(n, readers[n.ID]) {
			values[n.ID] = b.Like(n, values.Of(n.In)...)
			return
		}
		var parts []*ir.Node
		for _, slice := range readers[n.ID] {
			parts = append(parts, part(n, slice))
		}
		values[n.ID] = b.Concat(len(n.Shape)-1, parts...) // whose slices are those parts
	})
	return b.Func(inputs, values.Of(f.Outputs()))
}

// tiledBy reports whether the nodes are slices that tile the last axis of n, and long enough to be read in place. It sorts them.
func tiledBy(n *ir.Node, nodes []*ir.Node) bool {
	slices.SortFunc(nodes, func(x, y *ir.Node) int { return cmp.Compare(x.Range().Start, y.Range().Start) })
	last, end := len(n.Shape)-1, ir.Dim(0)
	for _, slice := range nodes {
		if slice.Op != ir.Slice || slice.Range() != (ir.Range{Axis: last, Start: end, Step: 1}) || slice.Shape[last] < leastRun {
			return false
		}
		end += slice.Shape[last]
	}
	return len(nodes) > 1 && end == n.Shape[last]
}

// lastUpdates returns the number of outputs that the schedule should run last, so that they can be in place.
// A cell that stacks its gates has none: it updates its carries in the pass that makes the gates. If
// that overwrites one too early it costs a copy, so a carry that is only added to, and may be large, rules it out.
func (t Target) lastUpdates(f *ir.Func, state int) int {
	gates := func(n *ir.Node) bool { return n.Op == ir.Concat && n.In[0].Shape[len(n.Shape)-1] >= leastRun }
	if !t.looped || !t.Strided || !slices.ContainsFunc(f.Outputs()[state:], gates) {
		return state
	}
	for i, next := range f.Outputs()[:state] {
		if (next.Op == ir.Add || next.Op == ir.Sub) && slices.Contains(next.In, f.Inputs()[i]) {
			return state
		}
	}
	return 0
}
