package activeset

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"
)

const (
	// A step within the share nearEdge of the radius is on the ball's edge.
	nearEdge = 0.03
	// mostDampings bounds the search for the ball's multiplier.
	mostDampings = 40
	// leastBend, times the curvature that stops the gradient at the radius, is added to the
	// Hessian, and so is leastShare of its diagonal, so that a flat program has a factor.
	leastBend, leastShare = 1e-7, 1e-14
)

// Program is to minimise Gradient.d + d'Hessian d / 2 and the price of the rows, with
// |From + d| at most Radius. The Hessian has no negative eigenvalue.
type Program struct {
	Gradient []float64
	Hessian  *mat.SymDense
	Rows     []Row
	From     []float64
	Radius   float64
}

// Solution holds the step d, and the multipliers of the rows and of |From + d|^2 / 2.
type Solution struct {
	Step, Multipliers []float64
	Damping           float64
}

// Convex reports whether a Hessian with a shift on its diagonal is positive definite.
func Convex(hessian *mat.SymDense, shift float64) bool {
	_, ok := factorize(hessian, shift)
	return ok
}

func factorize(hessian *mat.SymDense, shift float64) (blas64.Triangular, bool) {
	raw := hessian.RawSymmetric()
	raw.Data = slices.Clone(raw.Data)
	for i := range raw.N {
		raw.Data[i*raw.Stride+i] += leastShare*raw.Data[i*raw.Stride+i] + shift
	}
	return lapack64.Potrf(raw)
}

// Solve starts from the multipliers of a like program, or from the zero Solution. It seeks
// the damping by the secant method on 1/|From + d|, which is nearly linear in it (Moré and
// Sorensen, "Computing a Trust Region Step", 1983). If it finds none, the step is 0.
func (p Program) Solve(like Solution) Solution {
	multipliers := make([]float64, len(p.Rows))
	copy(multipliers, like.Multipliers)
	best := Solution{Step: make([]float64, len(p.From)), Multipliers: slices.Clone(multipliers)}
	bend := floats.Norm(p.Gradient, 2) / p.Radius
	if bend == 0 {
		bend = 1
	}
	low, high := 0.0, math.Inf(1)
	damping, last, lastGap := like.Damping, 0.0, math.NaN()
	for try := range mostDampings {
		gap := -1.0 // the radius over the length, less 1
		if factor, ok := factorize(p.Hessian, damping+leastBend*bend); ok {
			d := solve(&factor, floats.AddScaledTo(make([]float64, len(p.From)), p.Gradient, damping, p.From), p.Rows, multipliers)
			gap = p.Radius/floats.Norm(floats.AddTo(make([]float64, len(d)), p.From, d), 2) - 1
			if gap >= -nearEdge {
				if best = (Solution{d, slices.Clone(multipliers), damping}); gap <= nearEdge || damping == 0 {
					break
				}
			}
		}
		if gap > 0 {
			high = damping
		} else {
			low = max(damping, leastBend*leastBend*bend)
		}
		next := damping - gap*(damping-last)/(gap-lastGap)
		switch last, lastGap = damping, gap; {
		case high < (1+nearEdge*nearEdge)*low:
			return best
		case next > low && next < min(high, 100*max(low, bend)) && try%4 != 3:
			damping = next
		case low == 0:
			damping = 0
		case math.IsInf(high, 1):
			damping = max(10*low, bend)
		default:
			damping = math.Sqrt(low) * math.Sqrt(high)
		}
	}
	return best
}
