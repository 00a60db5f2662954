// Package objective is what the model-based methods see of a problem: a cost to
// minimise over a box of a few coordinates, and the trials made so far.
package objective

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

// Memory is how many of the latest trials are always kept. It bounds the time of a
// step, however long the run.
const Memory = 2000

// Trial is a point with its cost, which is +Inf if the evaluation failed. A point is
// never changed.
type Trial struct {
	Point []float64
	Cost  float64
}

// Failed reports whether the evaluation did.
func (t Trial) Failed() bool { return math.IsInf(t.Cost, 1) }

// History is the part of an objective that a run's state holds.
type History struct {
	Trials []Trial // the latest, oldest first
	Best   Trial
	Count  int // of all trials, forgotten ones too
}

// Add records a trial.
func (h *History) Add(t Trial) {
	if len(h.Trials) >= 2*Memory {
		h.Trials = slices.Clone(h.Trials[Memory:])
	}
	if h.Trials, h.Count = append(h.Trials, t), h.Count+1; h.Count == 1 || t.Cost < h.Best.Cost {
		h.Best = t
	}
}

// Objective is a cost to minimise.
type Objective struct {
	*History
	// Lower and Upper may be infinite. A finite box is 2 wide.
	Lower, Upper []float64
	// Query returns the cost at each point. An error ends the search.
	Query func(points ...[]float64) ([]float64, error)
	// Noise is the deviation of a cost from chance, and Rounding that from its digits.
	Noise, Rounding float64
	// Width is the least number of points in a round that can be widened.
	Width  int
	Random *rand.Rand
	// Launch is nil unless trials may be made while others are Pending. It starts a point from next for each
	// free worker, or until next gives nil, and returns once any trial has ended. Those that have join the History.
	Launch  func(next func() []float64) error
	Pending func() [][]float64
}

// Dim returns the length of a point.
func (o *Objective) Dim() int { return len(o.Lower) }

// Error returns the deviation of a cost from all causes.
func (o *Objective) Error() float64 { return max(o.Noise, o.Rounding) }

// Clip moves a point into the box, and returns it.
func (o *Objective) Clip(point []float64) []float64 {
	for i, x := range point {
		point[i] = min(max(x, o.Lower[i]), o.Upper[i])
	}
	return point
}

// Evaluate makes a round of trials.
func (o *Objective) Evaluate(points ...[]float64) ([]Trial, error) {
	costs, err := o.Query(points...)
	if err != nil {
		return nil, err
	}
	trials := make([]Trial, len(points))
	for i, point := range points {
		trials[i] = Trial{point, costs[i]}
		o.Add(trials[i])
	}
	return trials, nil
}

// Span returns the part of coordinate i's range to search widely: all of it if it
// is finite, and otherwise a part that holds the start and the best point with room
// to spare.
func (o *Objective) Span(i int) (low, high float64) {
	reach := 2 + math.Abs(o.Best.Point[i])
	return max(o.Lower[i], o.Best.Point[i]-reach), min(o.Upper[i], o.Best.Point[i]+reach)
}

// Uniform returns a random point of the spans.
func (o *Objective) Uniform() []float64 {
	point := make([]float64, o.Dim())
	for i := range point {
		low, high := o.Span(i)
		point[i] = low + (high-low)*o.Random.Float64()
	}
	return point
}

// Extent returns the size of the region in play: 1 in a box, and more once an open
// range has led far from the start.
func (o *Objective) Extent() float64 {
	return max(1, floats.Norm(o.Best.Point, math.Inf(1))/2)
}

// Least returns the trial with the least cost.
func Least(trials []Trial) Trial {
	return slices.MinFunc(trials, func(a, b Trial) int { return cmp.Compare(a.Cost, b.Cost) })
}

// Directions returns random unit vectors, each dim of them orthogonal to one another.
func (o *Objective) Directions(count int) [][]float64 {
	directions := make([][]float64, count)
	for k := range directions {
		u := domain.Gaussian(o.Random, o.Dim())
		for _, v := range directions[k-k%o.Dim() : k] {
			floats.AddScaled(u, -floats.Dot(u, v), v)
		}
		directions[k] = floats.ScaleTo(u, 1/floats.Norm(u, 2), u)
	}
	return directions
}
