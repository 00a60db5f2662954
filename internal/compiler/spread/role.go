package spread

import "github.com/violin/violin/internal/compiler/ir"

// Role is what a function does with one axis of an input.
type Role struct {
	// Summed is set if its first use sums along it, as a layer does along its inputs.
	Summed bool
	// Listed is set if some use picks rows of the input by index, as an embedding does.
	Listed bool

	used bool
}

// RoleOf follows an axis of an input through the ops that only rearrange it.
func RoleOf(f *ir.Func, input, axis int) (role Role) {
	role.follow(f, f.Inputs()[input], Layout{Units: int(f.Inputs()[input].Shape[axis]), Axis: axis, Repeats: 1, Run: 1})
	return role
}

func (r *Role) follow(f *ir.Func, start *ir.Node, first Layout) {
	views := map[*ir.Node]Layout{start: first}
	for _, n := range f.Nodes() {
		for i, in := range n.In {
			view := views[in]
			if !view.Split() {
				continue
			}
			switch l := linkAt(n, i, view.Axis); {
			case n.Op == ir.Reshape:
				views[n] = view.reshaped(in.Shape, n.Shape)
			case n.Op == ir.Loop && !n.Scan().IsSequence(i):
				r.follow(n.Scan().Body, n.Scan().Body.Inputs()[i], view)
			case l != nil && (rearranges(n) || n.Op == ir.Slice || n.Op == ir.Concat):
				views[n] = view.on(l.result())
			default:
				summed := l != nil && (l.result() == none || n.Op == ir.Mul && onlySummed(f, n, l.result()))
				r.Summed, r.Listed, r.used = r.Summed || summed && (!r.used || r.Listed), r.Listed || n.Op == ir.Gather, true
			}
		}
	}
}

// onlySummed reports whether the first reader of n sums it along an axis.
func onlySummed(f *ir.Func, n *ir.Node, axis int) bool {
	for _, reader := range f.Nodes() {
		for _, in := range reader.In {
			if in == n {
				return reader.Op == ir.Sum && reader.Shape[axis] == 1 && f.Uses()[n.ID] == 1
			}
		}
	}
	return false
}
