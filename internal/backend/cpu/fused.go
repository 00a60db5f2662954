package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	fusedTask   = 128 << 10 // element operations to aim for in a task
	fusedRun    = 512       // columns to which a task's share of a row is rounded
	shortestRun = 32        // the same, when many workers want tasks
	wideRows    = 256       // the most rows of a wide domain; a taller one streams from memory faster in whole rows
	planeCost   = 1 << 10   // element operations that take as long as starting on a plane
)

// fusedStep cuts a fused step into a grid of tasks, in each plane of its domain. Tasks
// that add to the same place each keep a partial result.
type fusedStep struct {
	sweeper
	*plan.Fused
	rowAxis            int
	outer              []int // the lengths of the other axes, with 1 for that one
	planes, taskPlanes int
	taskRows, taskCols int
	down, across       int // the grid
	tasks              int
	workers            []*workspace
	reductions         []reduction
	imposed            cells // by the step whose epilogue this is
	moves              []int // for each outer axis, the bytes by which each array moves along it
}

type reduction struct {
	partials
	index   int  // among the formula's arrays
	downs   int  // the partial results that a plane has down the grid,
	spans   int  // and across it
	grouped bool // a task reduces its rows in groups, and then folds their results
	groups  partials
	offset  int // of those results in a worker's memory
}

func newFusedStep(r *runner, f *plan.Fused) *fusedStep {
	s := &fusedStep{Fused: f, rowAxis: rowAxisOf(f)}
	s.sweeper = planeSweeper(r, f, s.rowAxis)
	for i, w := range s.walks {
		if w.reduce != 0 {
			s.reductions = append(s.reductions, reduction{partials: partials{reduce: w.reduce}, groups: partials{reduce: w.reduce}, index: i})
		}
	}
	return s
}

func (s *fusedStep) access(r *reduction) plan.Access { return s.formula.Arrays[r.index].Access }

func (s *fusedStep) bind(rowCount int) {
	s.outer, s.planes = s.outer[:0], 1
	for _, length := range s.Outer {
		s.outer = append(s.outer, length.At(rowCount))
	}
	s.outer = append(s.outer, s.Rows.At(rowCount))
	rows, cols, ops := s.outer[s.rowAxis], s.Cols.At(rowCount), len(s.Code)+len(s.Stores)
	s.outer[s.rowAxis] = 1
	between := 1 // the planes whose rows lie among one another's
	for axis, length := range s.outer {
		if s.planes *= length; axis > s.rowAxis {
			between *= length
		}
	}
	elements, least := max(fusedTask/ops, fusedRun), 1
	// Tall tasks keep the partial column results few. In a wide domain they also
	// give each core the columns that it had in the product before.
	if cols >= rows && rows <= wideRows && cols <= 64*fusedRun || between > 1 || slices.ContainsFunc(s.reductions, func(r reduction) bool { return s.access(&r) == plan.PerCol }) {
		least = min(rows, 32)
	}
	if s.across = ceilDiv(cols, max(elements/least, fusedRun)); s.across > 1 {
		s.across = roundUp(s.across, 2)
	}
	s.taskCols = min(cols, roundUp(ceilDiv(cols, s.across), 16))
	s.taskRows = evenly(rows, max(least, elements/s.taskCols/between), 1)
	s.taskPlanes = evenly(s.planes, elements/(s.taskRows*s.taskCols), 1)
	if work := s.planes * (rows*roundUp(cols, s.Lanes)*ops + planeCost); s.imposed.workers == 0 {
		s.refine(rows, cols, s.workersWorth(work))
		s.workers = s.workersFor(s.tasks, work)
	} else {
		s.taskRows, s.taskCols, s.taskPlanes = min(rows, s.imposed.rows), min(cols, s.imposed.cols), 1
		s.refine(rows, cols, 1)
		s.workers = s.workspaces[:s.imposed.workers]
	}
	layout := kernel.Dense
	if s.across > 1 {
		if layout = kernel.Cached; s.taskRows > 1 {
			layout = kernel.Strided
		}
	}
	s.shape(rows, cols, layout)
	s.reserveFor(s.workers)
	s.moves = s.moves[:0]
	for axis := range s.outer {
		for _, w := range s.walks {
			s.moves = append(s.moves, w.along(axis).At(rowCount)*s.Size)
		}
	}
	for i := range s.reductions {
		s.bindParts(&s.reductions[i])
	}
	s.bindGroups()
}

// refine counts the tasks, and halves them until many workers have a few each. It leaves
// alone any cut that a reduction crosses, since that would change the order of a sum.
func (s *fusedStep) refine(rows, cols, workers int) {
	var down, along bool
	for i := range s.reductions {
		access := s.access(&s.reductions[i])
		down, along = down || access == plan.PerCol || access == plan.Once, along || access == plan.PerRow || access == plan.Once
	}
	for {
		s.down, s.across = ceilDiv(rows, s.taskRows), ceilDiv(cols, s.taskCols)
		switch s.tasks = ceilDiv(s.planes, s.taskPlanes) * s.down * s.across; {
		case s.tasks >= 4*workers-6:
			return
		case s.taskPlanes > 1:
			s.taskPlanes = ceilDiv(s.taskPlanes, 2)
		case !down && s.taskRows > 1:
			s.taskRows = ceilDiv(s.taskRows, 2)
		case !along && s.taskCols >= 2*shortestRun && s.taskRows <= kernel.GroupRows:
			s.taskCols = roundUp(ceilDiv(s.taskCols, 2), shortestRun)
		default:
			return
		}
	}
}

// bindParts gives a partial result to each task and plane that a reduction spans. They lie one after
// another, so a plane's is found by a stride like any other.
func (s *fusedStep) bindParts(r *reduction) {
	length := s.rows * s.cols
	r.downs, r.spans = 1, 1
	if access := s.access(r); access == plan.PerCol || access == plan.Once {
		r.downs, length = s.down, length/s.rows
	}
	if access := s.access(r); access == plan.PerRow || access == plan.Once {
		r.spans, length = s.across, length/s.cols
	}
	move := func(axis int) *int { return &s.moves[axis*len(s.walks)+r.index] }
	for axis, planes := range s.outer {
		if *move(axis) != 0 {
			length *= planes
		}
	}
	parts := r.downs * r.spans
	for axis, planes := range slices.Backward(s.outer) {
		if *move(axis) == 0 {
			*move(axis), parts = parts*length*s.Size, parts*planes
		}
	}
	r.bind(s.runner, parts, length)
}

// bindGroups keeps a tall task from adding all its rows in one long chain, which would lose
// digits. Only tasks of whole rows are that tall.
func (s *fusedStep) bindGroups() {
	s.sweep.Grouped = s.across == 1 && s.taskRows > kernel.GroupRows
	bytes := 0
	for i := range s.reductions {
		r := &s.reductions[i]
		if r.grouped = s.sweep.Grouped && s.formula.Arrays[r.index].ReducesDown(); r.grouped {
			if r.groups.parts, r.groups.length = kernel.Groups(s.taskRows), 1; s.access(r) == plan.PerCol {
				r.groups.length = s.cols
			}
			r.groups.prepareFold(s.runner, s.workers)
			r.offset, bytes = bytes, bytes+roundUp(r.groups.foldBytes(r.groups.parts), line)
		}
	}
	for _, w := range s.workers {
		w.produced.reserve(bytes)
	}
}

func (s *fusedStep) task(worker, index int) {
	w, down, across, first := s.workers[worker], index%s.down, index/s.down%s.across, index/s.down/s.across*s.taskPlanes
	area := region{row: down * s.taskRows, col: across * s.taskCols}
	area.rows, area.cols = min(s.taskRows, s.rows-area.row), min(s.taskCols, s.cols-area.col)
	for plane := first; plane < min(first+s.taskPlanes, s.planes); plane++ {
		cursors := s.aim(w, area, kernel.Cursor{}).Cursors[:len(s.walks)]
		for i := 0; plane > 0 && i < len(cursors); i++ {
			if s.walks[i].reduce == 0 {
				cursors[i].At = unsafe.Add(cursors[i].At, s.planeAt(plane, i))
			}
		}
		for i := range s.reductions {
			if r := &s.reductions[i]; r.grouped {
				cursors[r.index] = kernel.Cursor{At: w.produced.at(r.offset), Row: r.groups.length * s.Size}
			} else {
				cursors[r.index].At = s.partial(r, plane, down, across)
			}
		}
		s.finish(w)
		for i := range s.reductions {
			if r := &s.reductions[i]; r.grouped {
				r.groups.fold(w, w.produced.at(r.offset), kernel.Groups(area.rows), s.partial(r, plane, down, across))
			}
		}
	}
}

// planeAt returns the bytes from an array's first plane to another.
func (s *fusedStep) planeAt(plane, array int) (bytes int) {
	for axis := len(s.outer) - 1; plane > 0; axis-- {
		index := plane
		if length := s.outer[axis]; plane < length {
			plane = 0
		} else if index = 0; length > 1 {
			plane, index = plane/length, plane%length
		}
		bytes += index * s.moves[axis*len(s.walks)+array]
	}
	return bytes
}

// partial returns where a task of the grid leaves its result for a plane.
func (s *fusedStep) partial(r *reduction, plane, down, across int) unsafe.Pointer {
	a := s.strides[r.index]
	part := min(across, r.spans-1)*r.downs + min(down, r.downs-1)
	return unsafe.Add(r.at(s.buffers[a.buffer], part, 0, s.Size), s.planeAt(plane, r.index)+down*s.taskRows*a.row+across*s.taskCols*a.col)
}

func (s *fusedStep) run() {
	if s.tasks == 1 && s.planes == 1 && !s.sweep.Grouped { // all results go straight to their buffers
		s.aim(s.workers[0], region{rows: s.rows, cols: s.cols}, kernel.Cursor{})
		s.finish(s.workers[0])
		return
	}
	team.run(s, s.tasks, len(s.workers))
	s.combine()
}

// combine reduces the tasks' partial results.
func (s *fusedStep) combine() {
	for i := range s.reductions {
		r := &s.reductions[i]
		r.combine(s.buffers[s.walks[r.index].buffer])
	}
}
