package linalg

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/sys/raw"
)

const (
	// heldSweeps is how many sweeps of rotations a strip takes while it is in cache.
	heldSweeps = 32
	// maxSweeps for each eigenvalue is LAPACK's limit. Fewer than two are usual.
	maxSweeps = 30
)

// eigen makes the tridiagonal T diagonal by implicit QL sweeps, which turn Q' into the transposed eigenvectors.
// The rotations act on rows, so each strip takes them apart from the others.
type eigen[T raw.Float] struct {
	*tridiagonal[T]
	order  []int
	turns  [][2]float64
	sweeps []span // the rows that each held sweep rotates
	out    []T

	rotating, storing phase
}

func newEigen[T raw.Float](b *blocked[float64]) *eigen[T] {
	g := &eigen[T]{tridiagonal: newTridiagonal[T](b), sweeps: make([]span, 0, heldSweeps)}
	g.rotating, g.storing = g.rotate, g.store
	return g
}

func (g *eigen[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	g.place(&a)
	g.order, g.turns = take[int](&a, g.n), take[[2]float64](&a, heldSweeps*g.n)[:0]
	return a.bytes
}

func (g *eigen[T]) Run(a, _, out []T) error {
	if g.out = out; !g.reduce(a) || !g.diagonalise() {
		for i := range out {
			out[i] = T(math.NaN())
		}
		return nil
	}
	for i := range g.order {
		g.order[i] = i
	}
	slices.SortFunc(g.order, func(i, j int) int { return cmp.Compare(g.d[i], g.d[j]) })
	g.each(g.all.end, g.storing)
	return nil
}

// diagonalise leaves the eigenvalues in d, and reports whether it converged.
func (g *eigen[T]) diagonalise() bool {
	d, e, left, norm := g.d, g.e, maxSweeps*g.n, 0.0
	for i := range d {
		norm = max(norm, math.Abs(d[i])+math.Abs(e[i]))
	}
	for first := 0; first < g.n && left >= 0; {
		last := first
		for math.Abs(e[last]) > 0x1p-53*norm {
			last++
		}
		if last == first {
			first++
			continue
		}
		left--
		if g.sweep(first, last); len(g.sweeps) == heldSweeps {
			g.flush()
		}
	}
	g.flush()
	return left >= 0
}

// sweep is one step of the QL method on some rows of T, with Wilkinson's shift.
func (g *eigen[T]) sweep(first, last int) {
	d, e := g.d, g.e
	slope := (d[first+1] - d[first]) / (2 * e[first])
	x := d[last] - d[first] + e[first]/(slope+math.Copysign(math.Hypot(slope, 1), slope))
	cos, sin, moved, i := 1.0, 1.0, 0.0, last
	for ; i > first; i-- {
		bulge, kept := sin*e[i-1], cos*e[i-1]
		if e[i] = math.Hypot(bulge, x); e[i] == 0 { // an underflow has split T here
			break
		}
		cos, sin = x/e[i], bulge/e[i]
		diagonal := d[i] - moved
		r := (d[i-1]-diagonal)*sin + 2*cos*kept
		moved, x = sin*r, cos*r-kept
		d[i], g.turns = diagonal+moved, append(g.turns, [2]float64{cos, sin})
	}
	if d[i] -= moved; i == first {
		e[first] = x
	}
	e[last], g.sweeps = 0, append(g.sweeps, span{i, last})
}

func (g *eigen[T]) flush() {
	g.each(g.all.end, g.rotating)
	g.turns, g.sweeps = g.turns[:0], g.sweeps[:0]
}

func (g *eigen[T]) rotate(w *worker, strip int) {
	s, turns := &w.square, g.turns
	for _, rows := range g.sweeps {
		s.A, s.C, s.K = unsafe.Pointer(unsafe.SliceData(turns)), start(g.z.from(strip, rows.end)), rows.count()
		g.Rotate(s)
		turns = turns[rows.count():]
	}
}

// store writes some eigenpairs, with the largest element of each vector positive.
func (g *eigen[T]) store(_ *worker, task int) {
	cols := g.within(one(task))
	for col := cols.first; col < cols.end; col++ {
		largest := 0.0
		for strip := range g.all.end {
			for _, x := range g.z.from(strip, g.order[col])[:g.Width] {
				if math.Abs(x) > math.Abs(largest) {
					largest = x
				}
			}
		}
		for strip := range g.all.end {
			rows := g.within(one(strip))
			for i, x := range g.z.from(strip, g.order[col])[:rows.count()] {
				g.out[(rows.first+i)*g.n+col] = T(x * math.Copysign(1, largest))
			}
		}
		g.out[g.n*g.n+col] = T(g.d[g.order[col]] * g.scale)
	}
}
