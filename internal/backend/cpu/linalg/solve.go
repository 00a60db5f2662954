package linalg

import (
	"unsafe"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// triangle is a triangular matrix within the factors.
type triangle struct {
	lower, transposed bool
	unit              bool // its diagonal is ones, and is not stored
}

// backward reports whether its substitution starts from the last row.
func (t triangle) backward() bool { return t.lower == t.transposed }

// system is a matrix as triangles to solve with in turn, and any exchanges of rows.
type system struct {
	triangles                     []triangle
	exchangesFirst, exchangesLast bool
}

func systemOf(s ir.System) system {
	switch {
	case s.Structure == ir.Positive:
		return system{triangles: []triangle{{lower: true}, {lower: true, transposed: true}}}
	case s.Structure.Triangular():
		return system{triangles: []triangle{{lower: s.Structure == ir.Lower, transposed: s.Transposed}}}
	case s.Transposed:
		return system{triangles: []triangle{{transposed: true}, {lower: true, transposed: true, unit: true}}, exchangesLast: true}
	}
	return system{triangles: []triangle{{lower: true, unit: true}, {}}, exchangesFirst: true}
}

func singular[T raw.Float](factors []T, n int) bool {
	for i := range n {
		if factors[i*n+i] == 0 {
			return true
		}
	}
	return false
}

// exchange swaps each of some rows of x with its pivot, in order or backward.
func exchange[T raw.Float](x []T, width int, pivots []T, rows span, backward bool) {
	for i := rows.first; i < rows.end; i++ {
		row := i
		if backward {
			row = rows.first + rows.end - 1 - i
		}
		if pivot := int(pivots[row]); pivot > row && pivot < len(pivots) {
			a, b := x[row*width:][:width], x[pivot*width:][:width]
			for j := range a {
				a[j], b[j] = b[j], a[j]
			}
		}
	}
}

// solver solves for many right-hand sides, a few strips of them in a task.
type solver[T raw.Float] struct {
	*blocked[T]
	system
	t, x                strips[T]
	cols                int
	sides               span // the strips of x
	perTask, stage      int
	factors, right, out []T

	loading, solving phase
}

func newSolver[T raw.Float](b *blocked[T], s system, cols int) *solver[T] {
	v := &solver[T]{blocked: b, system: s, cols: cols, sides: span{0, ceilDiv(cols, b.Width)}}
	v.perTask, v.loading, v.solving = b.groupFor(v.sides.end), v.loadTriangle, v.solveSides
	return v
}

func (s *solver[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	s.t, s.x = s.strips(&a, s.all.end), s.strips(&a, s.sides.end)
	return a.bytes
}

func (s *solver[T]) Run(factors, right, out []T) error {
	if singular(factors, s.n) {
		return ir.ErrSingular
	}
	s.factors, s.right, s.out = factors, right, out
	for s.stage = range s.triangles {
		s.t.lower = s.triangles[s.stage].backward()
		s.each(s.all.end, s.loading)
		s.each(s.sides.pieces(s.perTask), s.solving)
	}
	return nil
}

// loadTriangle copies a strip of the triangle's transpose.
func (s *solver[T]) loadTriangle(w *worker, strip int) {
	t, squares := s.triangles[s.stage], span{0, strip + 1}
	if t.backward() {
		squares = span{strip, s.all.end}
	}
	s.pack(w, &s.t, strip, squares, s.factors, !t.transposed)
	for i := 0; t.unit && i < s.Width; i++ {
		s.t.square(strip, strip)[i*s.Width+i] = 1
	}
}

func (s *solver[T]) solveSides(w *worker, task int) {
	sides, pivots := s.sides.piece(task, s.perTask), s.factors[s.n*s.n:]
	for j := sides.first; j < sides.end && s.stage == 0; j++ {
		x, cols := s.x.from(j, 0), span{0, s.cols}.piece(j, s.Width)
		if clear(x[s.n*s.Width:]); cols.count() < s.Width {
			clear(x)
		}
		if copyRows(x, s.Width, s.right[cols.first:], s.cols, s.n, cols.count()); s.exchangesFirst {
			exchange(x, s.Width, pivots, span{0, s.n}, false)
		}
	}
	s.solve(w, &s.t, &s.x, sides)
	for j := sides.first; j < sides.end && s.stage == len(s.triangles)-1; j++ {
		x, cols := s.x.from(j, 0), span{0, s.cols}.piece(j, s.Width)
		if s.exchangesLast {
			exchange(x, s.Width, pivots, span{0, s.n}, true)
		}
		copyRows(s.out[cols.first:], s.cols, x, s.Width, s.n, cols.count())
	}
}
