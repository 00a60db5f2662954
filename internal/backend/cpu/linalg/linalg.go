// Package linalg factors dense matrices, and solves with their factors.
//
// A matrix is first copied into strips: a few columns each, as wide as the product kernel's tile.
// Nearly all the work is then products of two strips' rows, which need no further packing, and
// which skip the empty triangle a square at a time. gonum's LAPACK factors the squares on the
// diagonal. No diagonal block is inverted, so the errors are those of plain substitution.
//
// How the strips are shared among workers never changes the order of a sum.
package linalg

import (
	"unsafe"

	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

var lapack gonum.Implementation

// Method does a step's work on one matrix at a time.
type Method[T raw.Float] interface {
	// Place gives it scratch memory that is aligned to 64 bytes, and returns how much it uses. With nil it only counts.
	Place(scratch unsafe.Pointer) (bytes int)
	// Run computes out. Only a solve reads right.
	Run(in, right, out []T) error
	// Task does one of the tasks that Run has shared.
	Task(worker, index int)
}

// Team is the workers of a method.
type Team struct {
	Size int
	// Share has them call the method's Task so many times, and waits.
	Share func(tasks int)
}

// New returns the method of a step whose results have so many columns.
func New[T raw.Float](set *kernel.Set, step *plan.Linalg, cols int, team Team) (Method[T], error) {
	if step.Structure == ir.Symmetric {
		b, err := newBlocked[float64](set.Double(), step.N, team)
		if err != nil {
			return nil, err
		}
		return newEigen[T](b), nil
	}
	b, err := newBlocked[T](set, step.N, team)
	switch {
	case err != nil:
		return nil, err
	case step.Op == ir.Invert:
		return newInverse(b), nil
	case step.Op == ir.Solve && (cols <= fewColumns || step.N*step.N*cols <= littleWork):
		return &narrow[T]{blocked: b, system: systemOf(step.System), cols: cols}, nil
	case step.Op == ir.Solve:
		return newSolver(b, systemOf(step.System), cols), nil
	case step.Structure == ir.Positive:
		return newCholesky(b), nil
	}
	return newLU(b), nil
}

// arena hands out scratch memory.
type arena struct {
	start unsafe.Pointer
	bytes int
}

func take[T raw.Float | int | [2]float64](a *arena, count int) (values []T) {
	const line = 64
	if a.start != nil {
		values = unsafe.Slice((*T)(unsafe.Add(a.start, a.bytes)), count)
	}
	a.bytes += ceilDiv(count*int(unsafe.Sizeof(values[0])), line) * line
	return values
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func start[T raw.Float](values []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }

func convert[To, From raw.Float](to []To, from []From) {
	to = to[:len(from)]
	for i, x := range from {
		to[i] = To(x)
	}
}
