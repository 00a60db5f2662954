package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

// sweeper runs a formula over regions of a plane of its domain.
type sweeper struct {
	*runner
	formula    *kernel.Formula
	walks      []walk // of each of the formula's arrays
	sweep      kernel.Sweep
	rows, cols int
	strides    []stride // likewise
	produced   int      // the array that is an enclosing product, or -1
}

// stride is where an array starts, and the bytes that it moves with each row and each column of the domain.
type stride struct{ buffer, offset, row, col int }

// region is a rectangle of the domain.
type region struct{ row, col, rows, cols int }

// newSweeper takes the step's last two axes as the rows and the columns.
func newSweeper(r *runner, f *plan.Fused) sweeper { return planeSweeper(r, f, len(f.Outer)) }

// planeSweeper takes the given axis as the rows.
func planeSweeper(r *runner, f *plan.Fused, rowAxis int) sweeper {
	flat, walks := plane(f, rowAxis)
	s := sweeper{runner: r, formula: kernel.NewFormula(flat)}
	for _, a := range s.formula.Arrays {
		s.walks = append(s.walks, walks[a.Buffer])
	}
	return s
}

// shape sets the domain.
func (s *sweeper) shape(rows, cols int, layout kernel.Layout) {
	if s.place(rows, cols); slices.ContainsFunc(s.walks, func(w walk) bool { return w.Walk != nil }) {
		layout = max(layout, kernel.Cached)
	}
	var err error
	s.sweep, err = s.Sweep(s.formula, cols, layout)
	s.note(err)
}

// place is shape without the kernel.
func (s *sweeper) place(rows, cols int) {
	s.rows, s.cols = rows, cols
	s.strides, s.produced = s.strides[:0], -1
	for i, a := range s.formula.Arrays {
		w := s.walks[i]
		next := stride{buffer: w.buffer}
		switch a.Access {
		case plan.Produced:
			s.produced = i
		case plan.Each:
			next.row, next.col = cols*s.Size, s.Size
		case plan.PerRow:
			next.row = s.Size
		case plan.PerCol:
			next.col = s.Size
		}
		if w.Walk != nil {
			next.offset, next.row = w.Offset.At(s.runner.rows)*s.Size, w.row.At(s.runner.rows)*s.Size
		}
		s.strides = append(s.strides, next)
	}
}

// reserveFor gives workers the memory that the sweep needs.
func (s *sweeper) reserveFor(workers []*workspace) {
	for _, w := range workers {
		w.temps.reserve(s.sweep.Scratch)
		if n := len(s.formula.Arrays); n > len(w.cursors) {
			w.cursors = make([]kernel.Cursor, n, n+line) // the spare ones keep other workers' away
		}
	}
}

// aim points a worker at a region. produced holds its part of an enclosing product.
func (s *sweeper) aim(w *workspace, r region, produced kernel.Cursor) *kernel.Region {
	cursors, buffers := w.cursors[:len(s.strides)], s.buffers
	for i, a := range s.strides {
		if i == s.produced {
			cursors[i] = produced
		} else {
			cursors[i] = kernel.Cursor{At: unsafe.Add(buffers[a.buffer], a.offset+r.row*a.row+r.col*a.col), Row: a.row}
		}
	}
	w.region.Cursors, w.region.Rows, w.region.Cols, w.region.Ahead = w.cursors, r.rows, r.cols, s.cols*s.Size
	return &w.region
}

// finish sweeps the region that a worker is aimed at.
func (s *sweeper) finish(w *workspace) { s.sweep.Run(&w.region, w.temps.at(0)) }

// direct sweeps arrays that are not the plan's buffers.
func (s *sweeper) direct(w *workspace, rows, cols int, cursors ...kernel.Cursor) {
	copy(w.cursors, cursors)
	w.region.Cursors, w.region.Rows, w.region.Cols = w.cursors, rows, cols
	s.finish(w)
}
