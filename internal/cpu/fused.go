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
	index    int // among the stores
	length   int
	parts    int
	partials scratch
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
	// Tall tasks keep the partial column results few. In a wide domain they also
	// give each core the columns that it had in the product before.
	if cols >= s.rows && cols <= 64*s.tile || slices.ContainsFunc(s.reductions, func(r reduction) bool { return r.Access == plan.PerCol }) {
		least = min(s.rows, 32)
	}
	s.taskCols = cols
	if s.tileRows == 1 {
		s.taskCols = evenly(cols, elements/least, min(s.tile, 512))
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
			s.combine(s.lanes[0].workspace, reductionOp(r.Reduce, plan.PerCol), s.buffers[r.Buffer], r.partials.at(0), r.parts, r.length)
		}
	}
}

// combine reduces partial results in order, by kernel.SumCols or kernel.MaxCols.
func (m *machine) combine(w *workspace, op ir.Op, result, partials unsafe.Pointer, parts, length int) {
	copy(unsafe.Slice((*byte)(result), length*m.Size), unsafe.Slice((*byte)(partials), length*m.Size))
	w.code[0] = kernel.Instr{Op: op, From: [5]uint16{1}}
	w.slots[0].At, w.slots[1].At = result, unsafe.Add(partials, length*m.Size)
	w.chain = kernel.Chain{Code: w.code[:], Slots: w.slots[:], Rows: parts - 1, Cols: length}
	m.Run(&w.chain)
}
