package linalg

import (
	"unsafe"

	"github.com/violin/violin/internal/sys/raw"
)

// lu eliminates a strip at a time, with partial pivoting. The next strip is factored while the later ones are updated.
type lu[T raw.Float] struct {
	*blocked[T]
	x, t   strips[T] // t holds L'
	panel  []float64
	pivots []int
	a, out []T
	step   int

	loading, updating, storing phase
}

func newLU[T raw.Float](b *blocked[T]) *lu[T] {
	f := &lu[T]{blocked: b}
	f.loading, f.updating, f.storing = f.load, f.update, f.store
	return f
}

func (f *lu[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	f.x, f.t = f.strips(&a, f.all.end), f.strips(&a, f.all.end)
	f.panel, f.pivots = take[float64](&a, f.n*f.Width), take[int](&a, f.Width)
	return a.bytes
}

func (f *lu[T]) Run(a, _, out []T) error {
	f.a, f.out = a, out
	f.each(f.all.end, f.loading)
	for f.step = range f.all.end {
		f.each(f.all.end-1-f.step, f.updating)
	}
	f.each(f.all.end, f.storing)
	return nil
}

func (f *lu[T]) load(w *worker, strip int) {
	if f.pack(w, &f.x, strip, f.all, f.a, false); strip == 0 {
		f.factor(w, 0)
	}
}

// factor eliminates within a strip, from its diagonal down.
func (f *lu[T]) factor(w *worker, strip int) {
	cols, width := f.within(one(strip)), f.Width
	x := f.x.from(strip, cols.first)[:(f.n-cols.first)*width]
	convert(f.panel, x)
	lapack.Dgetf2(f.n-cols.first, cols.count(), f.panel, width, f.pivots[:cols.count()])
	convert(x, f.panel[:len(x)])
	for i, pivot := range f.pivots[:cols.count()] {
		f.out[f.n*f.n+cols.first+i] = T(cols.first + pivot)
	}
	if strip == f.all.end-1 {
		return
	}
	for i := strip; i < f.all.end; i++ {
		f.transpose(w, f.t.square(strip, i), width, f.x.square(i, strip), width, width, width)
	}
	for i := range width {
		f.t.square(strip, strip)[i*width+i] = 1
	}
}

func (f *lu[T]) update(w *worker, task int) {
	strip, rows := f.step+1+task, one(f.step)
	exchange(f.x.from(strip, 0), f.Width, f.out[f.n*f.n:], f.within(rows), false)
	f.finish(w, &f.t, &f.x, rows, one(strip))
	if f.multiply(w, &f.x, &f.t, &f.x, span{rows.end, f.all.end}, one(strip), rows, true); task == 0 {
		f.factor(w, strip)
	}
}

// store first gives a strip the exchanges that came after it.
func (f *lu[T]) store(_ *worker, strip int) {
	x, cols := f.x.from(strip, 0), f.within(one(strip))
	exchange(x, f.Width, f.out[f.n*f.n:], span{cols.end, f.n}, false)
	copyRows(f.out[cols.first:], f.n, x, f.Width, f.n, cols.count())
}
