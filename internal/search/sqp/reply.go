package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// huge is the size from which a number stands for a failure, as its square may overflow.
const huge = 1e150

// Reply is the result of an evaluation, which has failed if any number is NaN or huge.
// Each part has the same length in all replies that have not.
type Reply struct {
	Cost         float64
	Residuals    []float64 // their sum of squares is added to the cost
	Inequalities []float64 // at most 0 where feasible
	Equalities   []float64 // 0 where feasible
}

// Trial is a point with its reply. Neither is ever changed.
type Trial struct {
	Point []float64
	Reply
}

// Failed reports whether the evaluation did.
func (r Reply) Failed() bool {
	bad := func(v float64) bool { return !(math.Abs(v) < huge) }
	return bad(r.Cost) || slices.ContainsFunc(r.Residuals, bad) || slices.ContainsFunc(r.Inequalities, bad) || slices.ContainsFunc(r.Equalities, bad)
}

// Total returns what is minimised, or +Inf after a failure.
func (r Reply) Total() float64 {
	if r.Failed() {
		return math.Inf(1)
	}
	return r.Cost + floats.Dot(r.Residuals, r.Residuals)
}

// Violation returns the most by which a constraint is broken, or +Inf after a failure.
func (r Reply) Violation() (most float64) {
	if r.Failed() {
		return math.Inf(1)
	}
	for _, excess := range r.excesses() {
		most = max(most, excess)
	}
	return most
}

func (r Reply) excesses() []float64 {
	excesses := r.part(constraints)
	for i, v := range excesses {
		if excesses[i] = math.Abs(v); v < 0 && i < len(r.Inequalities) {
			excesses[i] = 0
		}
	}
	return excesses
}

// merit is the exact penalty function, with a weight for each constraint.
func (r Reply) merit(weights []float64) float64 {
	if r.Failed() {
		return math.Inf(1)
	}
	return r.Total() + floats.Dot(weights, r.excesses())
}

// The parts of a reply, each of which has a model of its own.
const (
	cost = iota
	residuals
	constraints
	parts
)

// part returns a copy of a part's numbers.
func (r Reply) part(p int) []float64 {
	switch p {
	case cost:
		return []float64{r.Cost}
	case residuals:
		return slices.Clone(r.Residuals)
	}
	return slices.Concat(r.Inequalities, r.Equalities)
}

func (r Reply) lengths() [3]int {
	return [3]int{len(r.Residuals), len(r.Inequalities), len(r.Equalities)}
}

// sizes returns those of the cost, of the residuals, and of each constraint.
func (r Reply) sizes() []float64 {
	return absolute(slices.Concat([]float64{r.Cost, floats.Norm(r.Residuals, 2)}, r.part(constraints)))
}

func (t Trial) asFailure() Trial { return Trial{t.Point, Reply{Cost: math.NaN()}} }
