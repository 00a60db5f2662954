package cpu

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// A kernel sweeps a plane: the last axis of a fused step, and any one other as its rows.

// shortAxis is the length below which an axis makes too few rows for a kernel's call to pay.
const shortAxis = 8

// walk is one way in which a step goes through a buffer. Walk is nil where the access says it all.
type walk struct {
	*plan.Walk
	buffer int
	row    ir.Dim // the stride of the kernel's rows
	reduce ir.Op
}

// along returns the stride along an axis before the last.
func (w walk) along(axis int) ir.Dim {
	if w.Walk == nil {
		return 0
	}
	return w.Strides[axis]
}

// rowAxisOf chooses the kernel's rows. A reduction that keeps the last axis must have
// one of its own axes there, or it would store every element. Otherwise neighbouring rows are best.
func rowAxisOf(f *plan.Fused) int {
	axes, votes := append(slices.Clone(f.Outer), f.Rows), make([]int, len(f.Outer)+1)
	for axis, length := range axes {
		if length < 0 || length >= shortAxis {
			votes[axis]++
		}
		for _, store := range f.Stores {
			if w := store.Walk; w != nil && w.Strides[len(axes)] == 1 && w.Strides[axis] == 0 {
				votes[axis] += 2
			}
		}
	}
	best := 0
	for axis := range votes {
		if votes[axis] >= votes[best] {
			best = axis
		}
	}
	return best
}

// plane returns f as a kernel sees it. Its buffers are numbers in the list of walks.
func plane(f *plan.Fused, rowAxis int) (*plan.Fused, []walk) {
	var walks []walk
	var dense *plan.Walk
	if len(f.Outer) > 0 {
		dense = &plan.Walk{Strides: slices.Concat(f.Outer, ir.Shape{f.Rows, f.Cols}).Strides()}
	}
	flatten := func(access plan.Access, w walk) (plan.Access, int) {
		if access == plan.Each {
			w.Walk = dense
		}
		if w.Walk != nil {
			w.row = w.Strides[rowAxis]
			switch still := w.row == 0; {
			case w.Strides[len(w.Strides)-1] == 1:
				if access = plan.Each; still && w.Walk != dense { // which is still along an axis of one element
					access = plan.PerCol
				}
			case still:
				access = plan.Once
			default:
				access = plan.PerRow
			}
		}
		if !slices.Contains(walks, w) {
			walks = append(walks, w)
		}
		return access, slices.Index(walks, w)
	}
	flat := &plan.Fused{Loads: slices.Clone(f.Loads), Code: f.Code, Stores: slices.Clone(f.Stores)}
	for i := range flat.Loads {
		load := &flat.Loads[i]
		load.Access, load.Buffer = flatten(load.Access, walk{Walk: load.Walk, buffer: load.Buffer})
	}
	for i := range flat.Stores {
		store := &flat.Stores[i]
		// A reduction over other axes alone is, within a plane, a plain store of a partial result.
		if store.Access, store.Buffer = flatten(store.Access, walk{Walk: store.Walk, buffer: store.Buffer, reduce: store.Reduce}); store.Access == plan.Each {
			store.Reduce = 0
		}
	}
	return flat, walks
}
