package linalg

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/sys/raw"
)

const (
	// slabBytes of two strips share the first cache.
	slabBytes = 12 << 10
	// group is the most squares along a side of one task, which all reuse its slabs.
	group = 4
)

// span is the numbers from first up to end.
type span struct{ first, end int }

func (s span) count() int { return s.end - s.first }

// piece returns the i-th of the pieces of a size.
func (s span) piece(i, size int) span { return span{s.first + i*size, min(s.first+(i+1)*size, s.end)} }

func (s span) pieces(size int) int { return ceilDiv(s.count(), size) }

func one(i int) span { return span{i, i + 1} }

// strips is a matrix, cut along its columns and padded to whole squares.
type strips[T raw.Float] struct {
	data        []T
	width, rows int
	// upper has no squares below the diagonal, and lower none above.
	upper, lower bool
}

// from returns a strip from one of its rows on.
func (s *strips[T]) from(strip, row int) []T {
	return s.data[(strip*s.rows+row)*s.width : (strip+1)*s.rows*s.width]
}

// square returns the i-th of a strip.
func (s *strips[T]) square(i, strip int) []T { return s.from(strip, i*s.width)[:s.width*s.width] }

// worker holds kernels' arguments, so that they need no allocation.
type worker struct {
	square     kernel.Square
	reflection kernel.Reflection
	block      kernel.Block
	_          [64]byte
}

// phase is one task of a part of the work. A method binds its phases once, since that allocates.
type phase func(w *worker, task int)

// blocked is what all methods share.
type blocked[T raw.Float] struct {
	*kernel.Squares
	mover   kernel.Mover
	n       int
	all     span // the strips of a matrix of order n
	share   func(tasks int)
	workers []worker
	phase   phase
}

func newBlocked[T raw.Float](set *kernel.Set, n int, team Team) (*blocked[T], error) {
	squares, err := set.Squares()
	if err != nil {
		return nil, err
	}
	b := &blocked[T]{Squares: squares, n: n, all: span{0, ceilDiv(n, squares.Width)}, share: team.Share, workers: make([]worker, team.Size)}
	b.mover, err = set.Mover(b.Width)
	return b, err
}

// Task implements Method.
func (b *blocked[T]) Task(worker, index int) { b.phase(&b.workers[worker], index) }

func (b *blocked[T]) each(tasks int, p phase) {
	if tasks == 1 {
		p(&b.workers[0], 0)
	} else if b.phase = p; tasks > 1 {
		b.share(tasks)
	}
}

// groupFor returns how many of some strips a task takes, so that each worker gets several tasks.
func (b *blocked[T]) groupFor(strips int) int {
	if len(b.workers) == 1 {
		return group
	}
	return min(max(strips/(4*len(b.workers)), 1), group)
}

// strips returns so many, with the rows of the matrix.
func (b *blocked[T]) strips(a *arena, count int) strips[T] {
	rows := b.all.end * b.Width
	return strips[T]{data: take[T](a, count*rows*b.Width), width: b.Width, rows: rows}
}

// within returns the rows or the columns of the matrix that some squares cover.
func (b *blocked[T]) within(squares span) span {
	return span{squares.first * b.Width, min(squares.end*b.Width, b.n)}
}

// transpose copies row i of from to column i of to. The pitches count elements.
func (b *blocked[T]) transpose(w *worker, to []T, toPitch int, from []T, fromPitch, rows, cols int) {
	size, k := int(unsafe.Sizeof(to[0])), &w.block
	k.To, k.ToRow, k.From, k.FromRow, k.Rows, k.Cols = start(to), toPitch*size, start(from), fromPitch*size, rows, cols
	b.mover.Transpose(k)
}

func copyRows[T raw.Float](to []T, toPitch int, from []T, fromPitch, rows, cols int) {
	for i := range rows {
		copy(to[i*toPitch:][:cols], from[i*fromPitch:])
	}
}

// pack copies some squares of a strip from the matrix a, or from its transpose. The padding is that of the identity.
func (b *blocked[T]) pack(w *worker, to *strips[T], strip int, squares span, a []T, transposed bool) {
	rows, cols, width := b.within(squares), b.within(one(strip)), b.Width
	target := to.from(strip, rows.first)[:squares.count()*width*width]
	if cols.count() < width {
		clear(target)
		for c := cols.count(); c < width; c++ {
			to.square(strip, strip)[c*width+c] = 1
		}
	} else {
		clear(target[rows.count()*width:])
	}
	if transposed {
		b.transpose(w, target, width, a[cols.first*b.n+rows.first:], b.n, cols.count(), rows.count())
	} else {
		copyRows(target, width, a[rows.first*b.n+cols.first:], b.n, rows.count(), cols.count())
	}
}

// multiply adds to some squares (i, j) of c, or subtracts, the product of strip i of a, transposed, and strip j of x.
// It sums over the rows of the squares k.
func (b *blocked[T]) multiply(w *worker, c, a, x *strips[T], rows, cols, k span, subtract bool) {
	s, width := &w.square, b.Width
	depth := slabBytes / (width * int(unsafe.Sizeof(c.data[0])))
	for slab := k.first * width / depth * depth; slab < k.end*width; slab += depth {
		for j := cols.first; j < cols.end; j++ {
			first, end, last := max(slab, k.first*width), min(slab+depth, k.end*width), rows.end-1
			if x.lower {
				first = max(first, j*width)
			}
			if c.upper {
				last = min(last, j)
			}
			for i := rows.first; i <= last && first < end; i++ {
				s.A, s.B, s.C, s.K = start(a.from(i, first)), start(x.from(j, first)), start(c.square(i, j)), end-first
				switch {
				case i < last:
					s.Ahead = uintptr(start(a.from(i+1, first)))
				case j+1 < cols.end:
					s.Ahead = uintptr(start(x.from(j+1, first)))
				default:
					s.Ahead = uintptr(start(x.from(cols.first, first))) + slabBytes
				}
				b.Multiply(s, subtract)
			}
		}
	}
}

// substitute replaces the square x by the solution of t'x = x.
func (b *blocked[T]) substitute(w *worker, x, t []T, backward bool) {
	w.square.A, w.square.C = start(t), start(x)
	b.Substitute(&w.square, backward)
}

// finish solves t'x = x in some rows of some strips, from which all other rows have been eliminated.
func (b *blocked[T]) finish(w *worker, t, x *strips[T], rows, cols span) {
	for j := cols.first; j < cols.end; j++ {
		for step := range rows.count() {
			i, solved := rows.first+step, span{rows.first, rows.first + step}
			if t.lower {
				i, solved = rows.end-1-step, span{rows.end - step, rows.end}
			}
			if !x.lower || i >= j {
				b.multiply(w, x, t, x, one(i), one(j), solved, true)
				b.substitute(w, x.square(i, j), t.square(i, i), t.lower)
			}
		}
	}
}

// solve solves t'x = x in some strips.
func (b *blocked[T]) solve(w *worker, t, x *strips[T], cols span) {
	pieces := b.all.pieces(group)
	for step := range pieces {
		rows := b.all.piece(step, group)
		solved := span{0, rows.first}
		if t.lower {
			rows = b.all.piece(pieces-1-step, group)
			solved = span{rows.end, b.all.end}
		}
		b.multiply(w, x, t, x, rows, cols, solved, true)
		b.finish(w, t, x, rows, cols)
	}
}
