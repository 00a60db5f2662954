package linalg

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/sys/raw"
)

// reductionTask is the elements that are worth a task in one step of the reduction.
const reductionTask = 8 << 10

// tridiagonal reduces (A + A')/2 to Q T Q' by Householder's reflections I - tau v v', in float64.
//
// Reflection k changes the matrix by -vw' - wv'. One pass makes that change and multiplies by the next
// reflector, u. It keeps both triangles, so that no sum crosses from one strip to another.
type tridiagonal[T raw.Float] struct {
	*blocked[float64]
	a          []T
	scale      float64         // what A has been divided by
	z          strips[float64] // the matrix, and then Q'
	d, e       []float64       // T's diagonal, and the one beside it
	tau        []float64
	v, w, u, y []float64
	vs, vt     strips[float64] // all the reflectors as columns, and as rows
	grams      strips[float64] // a square for each strip of vs
	shares     strips[float64] // and one for each of z

	step, perTask int
	active        span // the strips that the step changes

	loading, reducing, gathering, reflecting phase
}

func newTridiagonal[T raw.Float](b *blocked[float64]) *tridiagonal[T] {
	g := &tridiagonal[T]{blocked: b}
	g.loading, g.reducing, g.gathering, g.reflecting = g.load, g.pass, g.gather, g.reflect
	return g
}

func (g *tridiagonal[T]) place(a *arena) {
	g.z, g.vs, g.vt = g.strips(a, g.all.end), g.strips(a, g.all.end), g.strips(a, g.all.end)
	g.grams, g.shares = g.strips(a, 1), g.strips(a, 1)
	g.d, g.e, g.tau = take[float64](a, g.n), take[float64](a, g.n), take[float64](a, g.n)
	g.v, g.w, g.u, g.y = take[float64](a, g.z.rows), take[float64](a, g.z.rows), take[float64](a, g.z.rows), take[float64](a, g.z.rows)
}

// reduce fails if the matrix is not finite.
func (g *tridiagonal[T]) reduce(a []T) bool {
	largest := 0.0
	for _, x := range a {
		if size := math.Abs(float64(x)); !(size <= largest) {
			if largest = size; !(size <= math.MaxFloat64) {
				return false
			}
		}
	}
	g.a, g.scale = a, cmp.Or(largest, 1)
	g.each(g.all.end, g.loading)
	clear(g.v)
	clear(g.w)
	for g.step = range g.n {
		g.eliminate()
	}
	g.each(g.all.end, g.gathering)
	g.each(g.all.end, g.reflecting)
	return true
}

func (g *tridiagonal[T]) load(_ *worker, strip int) {
	z, cols := g.z.from(strip, 0), g.within(one(strip))
	clear(z)
	clear(g.vt.from(strip, 0))
	for i := range g.n {
		for j := cols.first; j < cols.end; j++ {
			z[i*g.Width+j-cols.first] = (float64(g.a[i*g.n+j]) + float64(g.a[j*g.n+i])) / 2 / g.scale
		}
	}
}

// eliminate finds the reflection that clears the step's row beyond T, and the change that it makes.
func (g *tridiagonal[T]) eliminate() {
	k, n, u := g.step, g.n, g.u
	for strip := k / g.Width; strip < g.all.end; strip++ {
		copy(u[strip*g.Width:][:g.Width], g.z.from(strip, k))
	}
	axpy(-g.v[k], g.w[k:n], u[k:n])
	axpy(-g.w[k], g.v[k:n], u[k:n])
	if g.d[k], g.e[k], g.tau[k] = u[k], 0, 0; k == n-1 {
		return
	}
	g.e[k], g.tau[k] = lapack.Dlarfg(n-k-1, u[k+1], u[k+2:n], 1)
	clear(u[:k+1])
	u[k+1] = 1
	g.active, g.perTask = span{(k + 1) / g.Width, g.all.end}, ceilDiv(reductionTask, (n-k)*g.Width)
	for strip := g.active.first; strip < g.all.end; strip++ {
		copy(g.vt.from(strip, k)[:g.Width], u[strip*g.Width:])
	}
	g.each(g.active.pieces(g.perTask), g.reducing)
	g.v, g.u, g.w, g.y = u, g.v, g.y, g.w
	v, w := g.v[k+1:n], g.w[k+1:n]
	floats.Scale(g.tau[k], w)
	axpy(-g.tau[k]/2*dot(v, w), v, w)
}

func (g *tridiagonal[T]) pass(w *worker, task int) {
	r, first, strips := &w.reflection, g.step+1, g.active.piece(task, g.perTask)
	r.V, r.W, r.U, r.K = start(g.v[first:]), start(g.w[first:]), start(g.u[first:]), g.n-first
	for j := strips.first; j < strips.end; j++ {
		r.C, r.Y = start(g.z.from(j, first)), start(g.y[j*g.Width:])
		r.AcrossV, r.AcrossW = start(g.v[j*g.Width:]), start(g.w[j*g.Width:])
		g.Reflect(r)
	}
}

// gather turns some reflectors into a strip V of columns. Together they are I - V inv(G') V', where G
// is the upper triangle of V'V with 1/tau on its diagonal.
func (g *tridiagonal[T]) gather(w *worker, strip int) {
	cols, width := g.within(one(strip)), g.Width
	for i := strip; i < g.all.end; i++ {
		g.transpose(w, g.vs.square(i, strip), width, g.vt.square(strip, i), width, width, width)
	}
	gram := g.grams.square(strip, 0)
	g.project(w, gram, strip, g.vs.from(strip, 0))
	for i := range width {
		if gram[i*width+i] = math.Inf(1); i < cols.count() {
			gram[i*width+i] = 1 / g.tau[cols.first+i]
		}
	}
}

// project sets a square to the products of a strip of reflectors with the strip x.
func (g *tridiagonal[T]) project(w *worker, square []float64, strip int, x []float64) {
	s, first := &w.square, strip*g.Width
	clear(square)
	s.A, s.B, s.C, s.K = start(g.vs.from(strip, first)), start(x[first*g.Width:]), start(square), g.vs.rows-first
	s.Ahead = uintptr(s.A)
	g.Multiply(s, false)
}

// reflect takes a strip of the identity through all the reflections.
func (g *tridiagonal[T]) reflect(w *worker, strip int) {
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
