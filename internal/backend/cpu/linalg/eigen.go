package linalg

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"gonum.org/v1/gonum/blas"

	"github.com/violin/violin/internal/sys/raw"
)

const (
	// heldSweeps is how many sweeps of rotations a strip takes while it is in cache.
	heldSweeps = 32
	// maxSweeps for each eigenvalue is LAPACK's limit. Fewer than two are usual.
	maxSweeps = 30
	// reductionBlock is the columns that gonum's Dsytrd takes at a time, if it has the room.
	reductionBlock = 32
)

// eigen works in float64. It reduces the matrix to Q T Q' with a tridiagonal T, and makes T diagonal
// by implicit QL sweeps. The reflections and the rotations act on rows, so each strip of the
// transposed eigenvectors takes them apart from the others.
type eigen[T raw.Float] struct {
	*blocked[float64]
	z          strips[float64] // the matrix, by rows, and then the transposed eigenvectors
	v, vt      strips[float64] // the reflectors as columns, and as rows
	grams      strips[float64] // a square for each strip of v
	shares     strips[float64] // and one for each of z
	d, e, tau  []float64
	work       []float64
	order      []int
	turns      [][2]float64
	sweeps     []span // the rows that each held sweep rotates
	out        []T
	scale      float64
	gathering  phase
	reflecting phase
	rotating   phase
	storing    phase
}

func newEigen[T raw.Float](b *blocked[float64]) *eigen[T] {
	g := &eigen[T]{blocked: b, sweeps: make([]span, 0, heldSweeps)}
	g.gathering, g.reflecting, g.rotating, g.storing = g.gather, g.reflect, g.rotate, g.store
	return g
}

func (g *eigen[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	g.z, g.v, g.vt = g.strips(&a, g.all.end), g.strips(&a, g.all.end), g.strips(&a, g.all.end)
	g.grams, g.shares = g.strips(&a, 1), g.strips(&a, 1)
	g.d, g.e, g.tau = take[float64](&a, g.n), take[float64](&a, g.n), take[float64](&a, g.n)
	g.work, g.order, g.turns = take[float64](&a, reductionBlock*g.n), take[int](&a, g.n), take[[2]float64](&a, heldSweeps*g.n)[:0]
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

// reduce scales the matrix to 1, finds T, and starts z as Q'. It fails if the matrix is not finite.
func (g *eigen[T]) reduce(a []T) bool {
	n, m := g.n, g.z.data
	g.scale = 0
	for _, x := range a {
		g.scale = max(g.scale, math.Abs(float64(x)))
	}
	if g.scale = cmp.Or(g.scale, 1); !(g.scale <= math.MaxFloat64) {
		return false
	}
	for i := range n {
		for j := range i + 1 {
			m[i*n+j] = (float64(a[i*n+j])/2 + float64(a[j*n+i])/2) / g.scale
		}
	}
	lapack.Dsytrd(blas.Lower, n, m, n, g.d, g.e, g.tau, g.work, len(g.work))
	g.e[n-1], g.tau[n-1] = 0, 0
	g.each(g.all.end, g.gathering)
	g.each(g.all.end, g.reflecting)
	return true
}

// gather copies a strip of reflectors I - tau v v'. Together they are I - V inv(G') V', where G
// is the upper triangle of V'V with 1/tau on its diagonal.
func (g *eigen[T]) gather(w *worker, strip int) {
	cols, width, v := g.within(one(strip)), g.Width, g.v.from(strip, 0)
	clear(v[cols.first*width:])
	for i := cols.first + 1; i < g.n; i++ {
		if copy(v[i*width:][:min(i-cols.first, width)], g.z.data[i*g.n+cols.first:]); i <= cols.end {
			v[i*width+i-1-cols.first] = 1
		}
	}
	for i := strip; i < g.all.end; i++ {
		g.transpose(w, g.vt.square(strip, i), width, g.v.square(i, strip), width, width, width)
	}
	gram := g.grams.square(strip, 0)
	g.project(w, gram, strip, v)
	for i := range width {
		if gram[i*width+i] = math.Inf(1); i < cols.count() {
			gram[i*width+i] = 1 / g.tau[cols.first+i]
		}
	}
}

// project sets a square to the products of a strip of reflectors with the strip x.
func (g *eigen[T]) project(w *worker, square []float64, strip int, x []float64) {
	s, first := &w.square, strip*g.Width
	clear(square)
	s.A, s.B, s.C, s.K = start(g.v.from(strip, first)), start(x[first*g.Width:]), start(square), g.v.rows-first
	s.Ahead = uintptr(s.A)
	g.Multiply(s, false)
}

// reflect takes a strip of the identity through all the reflections.
func (g *eigen[T]) reflect(w *worker, strip int) {
	z, s := g.z.from(strip, 0), &w.square
	clear(z)
	for i := range g.within(one(strip)).count() {
		g.z.square(strip, strip)[i*g.Width+i] = 1
	}
	shares := g.shares.square(strip, 0)
	for k := range g.all.end {
		g.project(w, shares, k, z)
		g.substitute(w, shares, g.grams.square(k, 0), false)
		for i := k; i < g.all.end; i++ {
			s.A, s.B, s.C, s.K = start(g.vt.square(k, i)), start(shares), start(g.z.square(i, strip)), g.Width
			g.Multiply(s, true)
		}
	}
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
