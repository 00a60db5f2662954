package problem

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/violin/violin/internal/search/domain"
)

// task is a maximisation over all of space. Each call of Reward is a query.
type task struct {
	Start  []float64
	Reward func(point []float64) float64
	// Done reports whether the budget is spent or the target met.
	Done func() bool
}

// lbfgs is gonum's L-BFGS on forward differences.
func lbfgs(t task) {
	var last []float64
	var lastCost float64
	// cost remembers its last point, where the gradient is always asked for next.
	cost := func(x []float64) float64 {
		if !slices.Equal(x, last) && !t.Done() {
			last, lastCost = slices.Clone(x), -t.Reward(x)
		}
		return lastCost
	}
	problem := optimize.Problem{
		Func: cost,
		Grad: func(gradient, x []float64) {
			const step = 1e-7
			here, moved := cost(x), slices.Clone(x)
			for i := 0; i < len(x) && !t.Done(); i++ {
				moved[i] += step
				gradient[i], moved[i] = (-t.Reward(moved)-here)/step, x[i]
			}
		},
		Status: func() (optimize.Status, error) {
			if t.Done() {
				return optimize.FunctionEvaluationLimit, nil
			}
			return optimize.NotTerminated, nil
		},
	}
	// Backtracking needs no gradients, each of which costs dim queries. However the
	// method ends, the caller has seen every value.
	_, _ = optimize.Minimize(problem, t.Start, nil, &optimize.LBFGS{Linesearcher: &optimize.Backtracking{}})
}

// spsa is simultaneous perturbation with Spall's schedules. Its gain is the one
// that is best for a quadratic of unit curvature, which the built-in ridges give.
func spsa(t task, random *rand.Rand) {
	x, signs := slices.Clone(t.Start), make([]float64, len(t.Start))
	dim := float64(len(x))
	for k := 0.0; !t.Done(); k++ {
		for i := range signs {
			signs[i] = float64(2*random.IntN(2) - 1)
		}
		step := 0.01 / math.Sqrt(dim) / math.Pow(k+1, 0.101)
		up := t.Reward(domain.Moved(x, step, signs))
		if t.Done() {
			return
		}
		slope := (up - t.Reward(domain.Moved(x, -step, signs))) / (2 * step)
		floats.AddScaled(x, slope/dim/math.Pow(1+k/(10*dim), 0.602), signs)
	}
}
