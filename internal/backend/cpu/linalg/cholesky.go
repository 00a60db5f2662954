package linalg

import (
	"sync/atomic"
	"unsafe"

	"gonum.org/v1/gonum/blas"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// cholesky finds U = L', a band of rows at a time. Each band is first updated from all the rows above it.
type cholesky[T raw.Float] struct {
	*blocked[T]
	u        strips[T]
	diagonal []float64
	a, out   []T

	band, right span // the squares of the band on the diagonal, and the strips beyond them
	perTask     int
	waiting     atomic.Int32 // strips on the band's diagonal that are not yet updated
	failed      bool

	loading, symmetrising, updating, solving, storing phase
}

func newCholesky[T raw.Float](b *blocked[T]) *cholesky[T] {
	c := &cholesky[T]{blocked: b}
	c.loading, c.symmetrising, c.updating, c.solving, c.storing = c.load, c.symmetrise, c.update, c.solveBand, c.store
	return c
}

func (c *cholesky[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	c.u, c.diagonal = c.strips(&a, c.all.end), take[float64](&a, c.Width*c.Width)
	c.u.upper = true
	return a.bytes
}

func (c *cholesky[T]) Run(a, _, out []T) error {
	c.a, c.out, c.failed = a, out, false
	c.each(c.all.end, c.loading)
	c.each(c.all.end, c.symmetrising)
	for i := range c.all.pieces(group) {
		c.band = c.all.piece(i, group)
		c.right = span{c.band.end, c.all.end}
		c.perTask = c.groupFor(c.right.count())
		c.waiting.Store(int32(c.band.count()))
		if c.each(c.band.count()+c.right.pieces(c.perTask), c.updating); c.failed {
			return ir.ErrNotPositive
		}
		c.each(c.right.pieces(c.perTask), c.solving)
	}
	c.each(c.all.end, c.storing)
	return nil
}

func (c *cholesky[T]) load(w *worker, strip int) {
	c.pack(w, &c.u, strip, span{0, strip + 1}, c.a, true)
}

// symmetrise averages the transposed lower triangle with some rows of the upper one. Like load, it reads A along its rows.
func (c *cholesky[T]) symmetrise(_ *worker, task int) {
	rows := c.within(one(task))
	for i := rows.first; i < rows.end; i++ {
		mirror, at := c.a[i*c.n+rows.first:(i+1)*c.n], (task*c.u.rows+i)*c.Width
		for ; len(mirror) >= c.Width; mirror, at = mirror[c.Width:], at+c.u.rows*c.Width {
			for j := 0; j < c.Width; j += 4 {
				x, y := (*[4]T)(c.u.data[at+j:]), (*[4]T)(mirror[j:])
				x[0], x[1], x[2], x[3] = (x[0]+y[0])/2, (x[1]+y[1])/2, (x[2]+y[2])/2, (x[3]+y[3])/2
			}
		}
		for j, y := range mirror {
			c.u.data[at+j] = (c.u.data[at+j] + y) / 2
		}
	}
}

// update has the diagonal's strips first. Whoever ends those factors them, while the others go on.
func (c *cholesky[T]) update(w *worker, task int) {
	above := span{0, c.band.first}
	if task >= c.band.count() {
		c.multiply(w, &c.u, &c.u, &c.u, c.band, c.right.piece(task-c.band.count(), c.perTask), above, true)
		return
	}
	c.multiply(w, &c.u, &c.u, &c.u, c.band, one(c.band.end-1-task), above, true)
	if c.waiting.Add(-1) > 0 {
		return
	}
	for j := c.band.first; j < c.band.end && !c.failed; j++ {
		done := span{c.band.first, j}
		c.finish(w, &c.u, &c.u, done, one(j))
		c.multiply(w, &c.u, &c.u, &c.u, one(j), one(j), done, true)
		n := c.within(one(j)).count()
		square := c.u.square(j, j)[:n*c.Width]
		convert(c.diagonal, square)
		c.failed = !lapack.Dpotf2(blas.Upper, n, c.diagonal, c.Width)
		convert(square, c.diagonal[:len(square)])
	}
}

func (c *cholesky[T]) solveBand(w *worker, task int) {
	c.finish(w, &c.u, &c.u, c.band, c.right.piece(task, c.perTask))
}

// store writes the rows of L that a strip holds.
func (c *cholesky[T]) store(w *worker, strip int) {
	rows := c.within(one(strip))
	c.transpose(w, c.out[rows.first*c.n:], c.n, c.u.from(strip, 0), c.Width, rows.end, rows.count())
	for i := rows.first; i < rows.end; i++ {
		clear(c.out[i*c.n+i+1 : (i+1)*c.n])
	}
}
