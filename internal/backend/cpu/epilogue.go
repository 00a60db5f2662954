package cpu

import "github.com/violin/violin/internal/compiler/plan"

// epilogue runs the fused step that follows a product or a convolution and reads its result. The
// host binds it either whole, to run after the host's tasks, or in cells, which those tasks run.
// The host then calls end. A nil epilogue does nothing.
type epilogue struct{ fused *fusedStep }

// cells is a grid that a host imposes on each plane of a fused step.
type cells struct{ rows, cols, workers int }

func newEpilogue(r *runner, f *plan.Fused) *epilogue {
	if f == nil {
		return nil
	}
	return &epilogue{newFusedStep(r, f)}
}

// divisible reports whether the epilogue can be bound in cells.
func (e *epilogue) divisible() bool { return e != nil && e.fused.rowAxis == len(e.fused.Outer) }

// reducesAlong reports whether the results depend on the width of a cell.
func (e *epilogue) reducesAlong() bool { return e.reducesTo(plan.PerRow) }

// reducesDown reports whether they depend on its height.
func (e *epilogue) reducesDown() bool { return e.reducesTo(plan.PerCol) }

func (e *epilogue) reducesTo(to plan.Access) bool {
	for i := 0; e != nil && i < len(e.fused.reductions); i++ {
		if access := e.fused.access(&e.fused.reductions[i]); access == to || access == plan.Once {
			return true
		}
	}
	return false
}

// bind takes the zero grid for the whole. A cell's columns are a multiple of the lanes, or whole rows.
// Sums are taken a cell at a time, so a side that one crosses must not depend on the number of threads.
func (e *epilogue) bind(rows int, grid cells) {
	if e != nil {
		e.fused.imposed = grid
		e.fused.bind(rows)
	}
}

// inCells reports whether the host's tasks must call cell.
func (e *epilogue) inCells() bool { return e != nil && e.fused.imposed != cells{} }

// cell runs the cell of a plane that holds an element. It uses the worker's temps and cursors,
// and its produced memory if the cell has more than kernel.GroupRows rows.
func (e *epilogue) cell(worker, plane, row, col int) {
	s := e.fused
	s.task(worker, (plane*s.across+col/s.taskCols)*s.down+row/s.taskRows)
}

// end runs the whole epilogue, or adds up the sums of its cells.
func (e *epilogue) end() {
	if e.inCells() {
		e.fused.combine()
	} else if e != nil {
		e.fused.run()
	}
}
