package linalg

import (
	"unsafe"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// Up to so many right-hand sides, or so many operations, copying into strips would not pay.
const fewColumns, littleWork = 4, 128

// narrow solves for one right-hand side at a time, with the factors where they are.
type narrow[T raw.Float] struct {
	*blocked[T]
	system
	cols int
	x    []T
}

func (s *narrow[T]) Place(scratch unsafe.Pointer) int {
	a := arena{start: scratch}
	s.x = take[T](&a, s.n)
	return a.bytes
}

func (s *narrow[T]) Run(factors, right, out []T) error {
	if singular(factors, s.n) {
		return ir.ErrSingular
	}
	pivots := factors[s.n*s.n:]
	for col := range s.cols {
		for i := range s.x {
			s.x[i] = right[i*s.cols+col]
		}
		if s.exchangesFirst {
			exchange(s.x, 1, pivots, span{0, s.n}, false)
		}
		for _, t := range s.triangles {
			s.solveWith(t, factors)
		}
		if s.exchangesLast {
			exchange(s.x, 1, pivots, span{0, s.n}, true)
		}
		for i, x := range s.x {
			out[i*s.cols+col] = x
		}
	}
	return nil
}

// solveWith reads the triangle by rows, so it gathers the solved elements, or if transposed scatters them.
func (s *narrow[T]) solveWith(t triangle, factors []T) {
	for step := range s.n {
		i := step
		if t.backward() {
			i = s.n - 1 - step
		}
		row, x := factors[i*s.n:][:i], s.x[:i]
		if !t.lower {
			row, x = factors[i*s.n:][i+1:s.n], s.x[i+1:]
		}
		if !t.transposed {
			s.x[i] -= dot(row, x)
		}
		if !t.unit {
			s.x[i] /= factors[i*s.n+i]
		}
		if t.transposed {
			axpy(-s.x[i], row, x)
		}
	}
}

var level1 gonum.Implementation

// shortVector is the length below which a call of BLAS costs more than it saves.
const shortVector = 16

func as[To, From raw.Float](values []From) []To {
	return unsafe.Slice((*To)(start(values)), len(values))
}

func dot[T raw.Float](x, y []T) (sum T) {
	switch {
	case len(x) < shortVector:
		for i := range x {
			sum += x[i] * y[i]
		}
		return sum
	case unsafe.Sizeof(sum) == 4:
		return T(level1.Sdot(len(x), as[float32](x), 1, as[float32](y), 1))
	}
	return T(level1.Ddot(len(x), as[float64](x), 1, as[float64](y), 1))
}

// axpy adds a multiple of x to y.
func axpy[T raw.Float](scale T, x, y []T) {
	switch {
	case len(x) < shortVector:
		for i := range x {
			y[i] += scale * x[i]
		}
	case unsafe.Sizeof(scale) == 4:
		level1.Saxpy(len(x), float32(scale), as[float32](x), 1, as[float32](y), 1)
	default:
		level1.Daxpy(len(x), float64(scale), as[float64](x), 1, as[float64](y), 1)
	}
}
