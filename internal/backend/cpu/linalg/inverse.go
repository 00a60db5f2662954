package linalg

import (
	"unsafe"

	"github.com/violin/violin/internal/sys/raw"
)

// inverse finds X = inv(L) and then half of X'X, in n^3/3 operations each.
type inverse[T raw.Float] struct {
	*blocked[T]
	u, x    strips[T] // u holds L', and then the result
	l, out  []T
	perTask int

	loading, inverting, squaring phase
}

func newInverse[T raw.Float](b *blocked[T]) *inverse[T] {
	v := &inverse[T]{blocked: b, perTask: b.groupFor(b.all.end)}
	v.loading, v.inverting, v.squaring = v.load, v.invert, v.square
	return v
}

func (v *inverse[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	v.u, v.x = v.strips(&a, v.all.end), v.strips(&a, v.all.end)
	v.u.upper, v.x.lower = true, true
	return a.bytes
}

func (v *inverse[T]) Run(l, _, out []T) error {
	v.l, v.out = l, out
	v.each(v.all.end, v.loading)
	v.each(v.all.pieces(v.perTask), v.inverting)
	v.each(v.all.pieces(group)*v.all.pieces(v.perTask), v.squaring)
	return nil
}

func (v *inverse[T]) load(w *worker, strip int) {
	v.pack(w, &v.u, strip, span{0, strip + 1}, v.l, true)
}

func (v *inverse[T]) invert(w *worker, task int) {
	cols := v.all.piece(task, v.perTask)
	for j := cols.first; j < cols.end; j++ {
		identity := v.x.from(j, j*v.Width)
		clear(identity)
		for i := range v.Width {
			identity[i*v.Width+i] = 1
		}
	}
	v.solve(w, &v.u, &v.x, cols)
}

// square computes some squares of the upper triangle, and writes them to both.
func (v *inverse[T]) square(w *worker, task int) {
	bands := v.all.pieces(group)
	rows, cols := v.all.piece(task%bands, group), v.all.piece(task/bands, v.perTask)
	if cols.first = max(cols.first, rows.first); cols.count() < 1 {
		return
	}
	for j := cols.first; j < cols.end; j++ {
		clear(v.u.from(j, rows.first*v.Width)[:(min(rows.end, j+1)-rows.first)*v.Width*v.Width])
	}
	v.multiply(w, &v.u, &v.x, &v.x, rows, cols, span{cols.first, v.all.end}, false)
	for j := cols.first; j < cols.end; j++ {
		down, across := v.within(span{rows.first, min(rows.end, j+1)}), v.within(one(j))
		result := v.u.from(j, down.first)
		copyRows(v.out[down.first*v.n+across.first:], v.n, result, v.Width, down.count(), across.count())
		v.transpose(w, v.out[across.first*v.n+down.first:], v.n, result, v.Width, down.count(), across.count())
	}
}
