package cpu

import (
	"math"
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/ir"
	"github.com/violin/violin/internal/kernel"
	"github.com/violin/violin/internal/plan"
)

// fusedTask is the number of element operations to aim for in a task.
const fusedTask = 128 << 10

// fusedStep cuts a fused step into a grid of tasks. Tasks that add to the same
// place each keep a partial result.
type fusedStep struct {
	*sweeper
	taskRows, taskCols int
	down, across       int // the grid
	workers            int
	reductions         []reduction
}

type reduction struct {
	plan.Store
	index        int // among the stores
	length       int
	parts        int
	partials     scratch
	combineCode  [1]kernel.Instr
	combineSlots [2]kernel.Slot
}

func newFusedStep(r *runner, f *plan.Fused) *fusedStep {
	s := &fusedStep{sweeper: newSweeper(r, f)}
	for i, store := range f.Stores {
		if store.Access != plan.Each {
			s.reductions = append(s.reductions, reduction{Store: store, index: i})
		}
	}
	return s
}

func (s *fusedStep) bind(rows int) {
	cols := s.Cols.At(rows)
	s.shape(s.Rows.At(rows), cols, cols)
	elements, least := max(fusedTask/len(s.chain.code), s.tile), 1
	// Tall tasks keep the partial column results few.
	if slices.ContainsFunc(s.reductions, func(r reduction) bool { return r.Access == plan.PerCol }) {
		least = min(s.rows, 32)
	}
	s.taskCols = cols
	if s.tileRows == 1 {
		s.taskCols = evenly(cols, elements/least, s.tile)
	}
	s.taskRows = evenly(s.rows, max(least, elements/s.taskCols), s.tileRows)
	s.down, s.across = ceilDiv(s.rows, s.taskRows), ceilDiv(cols, s.taskCols)
	crew := s.crew(s.down*s.across, 2*s.rows*cols*len(s.chain.code))
	s.workers = len(crew)
	s.staff(crew)
	for i := range s.reductions {
		r := &s.reductions[i]
		switch r.Access {
		case plan.PerRow:
			r.length, r.parts = s.rows, s.across
		case plan.PerCol:
			r.length, r.parts = cols, s.down
		default:
			r.length, r.parts = 1, s.down*s.across
		}
		if r.parts > 1 {
			r.partials.reserve(r.parts * r.length * s.Size)
		}
	}
}

func (r *reduction) identity() float64 {
	if r.Reduce == ir.ReduceMax {
		return math.Inf(-1)
	}
	return 0
}

func (s *fusedStep) task(worker, index int) {
	down, across := index%s.down, index/s.down
	area := region{row: down * s.taskRows, col: across * s.taskCols}
	area.rows, area.cols = min(s.taskRows, s.rows-area.row), min(s.taskCols, s.cols-area.col)
	l := s.aim(worker, area, nil)
	for i := range s.reductions {
		r := &s.reductions[i]
		part, first, count := index, 0, 1
		switch r.Access {
		case plan.PerRow:
			part, first, count = across, area.row, area.rows
		case plan.PerCol:
			part, first, count = down, area.col, area.cols
		}
		c := &l.cursors[len(l.cursors)-len(s.Stores)+r.index]
		if r.parts > 1 {
			c.origin = r.partials.at((part*r.length + first) * s.Size)
		}
		s.Fill(c.origin, r.identity(), count)
	}
	s.sweep(l, area)
}

func (s *fusedStep) run() {
	team.run(s, s.down*s.across, s.workers)
	for i := range s.reductions {
		if r := &s.reductions[i]; r.parts > 1 {
			s.combine(r, s.buffers[r.Buffer])
		}
	}
}

func (s *fusedStep) combine(r *reduction, result unsafe.Pointer) {
	s.Fill(result, r.identity(), r.length)
	access := plan.PerCol
	if r.length == 1 {
		access = plan.Once
	}
	r.combineCode[0] = kernel.Instr{Op: reductionOp(r.Reduce, access), From: [4]uint16{1}}
	r.combineSlots[0].At, r.combineSlots[1].At = result, r.partials.at(0)
	chain := &s.lanes[0].chain
	*chain = kernel.Chain{Code: r.combineCode[:], Slots: r.combineSlots[:], Rows: r.parts, Cols: r.length}
	s.Set.Run(chain)
}
