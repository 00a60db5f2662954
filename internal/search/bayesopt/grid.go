package bayesopt

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/search/objective"
)

// Grid is an objective some of whose coordinates take only certain values.
type Grid struct {
	*objective.Objective
	Integer []bool
	// Choices is the number of values of each Integer coordinate that has no order, or 0.
	Choices []int
	// Stepped returns the value of an Integer coordinate that lies so many from the one nearest x.
	Stepped func(i int, x float64, steps int) float64
	// Seen reports whether a point has been evaluated.
	Seen func(point []float64) bool
	// Settled, if set, returns the one point that stands for all which differ only in coordinates without effect.
	Settled func(point []float64) []float64
	// Excess, under constraints, is at most 0 for each of the Trials that is feasible. Best is then the best of those.
	Excess []float64
}

func (g Grid) unordered() []bool {
	choice := make([]bool, len(g.Choices))
	for i, count := range g.Choices {
		choice[i] = count > 0
	}
	return choice
}

// at returns the value of a coordinate that lies a share of the way through its span.
func (g Grid) at(i int, share float64) float64 {
	low, high := g.Span(i)
	switch {
	case g.Choices[i] > 0:
		return g.Stepped(i, low, int(share*float64(g.Choices[i])))
	case g.Integer[i]:
		// The ends get as wide a share as the values beside them.
		low, high = low-(g.Stepped(i, low, 1)-g.Stepped(i, low, 0))/2, high+(g.Stepped(i, high, 0)-g.Stepped(i, high, -1))/2
		return g.Stepped(i, low+share*(high-low), 0)
	}
	return low + share*(high-low)
}

func (g Grid) uniform() []float64 {
	point := make([]float64, g.Dim())
	for i := range point {
		point[i] = g.at(i, g.Random.Float64())
	}
	return point
}

// latin returns a Latin hypercube sample (McKay, Beckman and Conover, 1979).
func (g Grid) latin(count int) [][]float64 {
	points := make([][]float64, count)
	for i := range g.Dim() {
		for k, stratum := range g.Random.Perm(count) {
			points[k] = append(points[k], g.at(i, (float64(stratum)+g.Random.Float64())/float64(count)))
		}
	}
	return points
}

// mutated returns a point with about two coordinates changed, by steps of any size from
// the box's down to leastMutation.
func (g Grid) mutated(point []float64) []float64 {
	const leastMutation = 2e-3
	point = slices.Clone(point)
	size, sure := g.Extent()*math.Pow(leastMutation, g.Random.Float64()), g.Random.IntN(len(point))
	for i, x := range point {
		if i != sure && g.Random.IntN(len(point)) != 0 {
			continue
		}
		step := size * g.Random.NormFloat64()
		switch point[i] = min(max(x+step, g.Lower[i]), g.Upper[i]); {
		case g.Choices[i] > 0:
			point[i] = g.at(i, g.Random.Float64())
		case g.Integer[i]:
			if point[i] = g.Stepped(i, point[i], 0); point[i] == x {
				point[i] = g.Stepped(i, x, int(math.Copysign(1, step)))
			}
		}
	}
	return point
}

// anyFresh returns a point that is fresh, or nil if none is left. It tries at random, and
// then counts through the values of the Integer coordinates.
func (g Grid) anyFresh(fresh func([]float64) bool) []float64 {
	const tries = 100
	for range tries {
		if point := g.uniform(); fresh(point) {
			return point
		}
	}
	point := make([]float64, g.Dim())
	for i := range point {
		point[i] = g.at(i, 0)
	}
	for i := 0; i < len(point); {
		if i == 0 && fresh(point) {
			return point
		}
		if g.Integer[i] && point[i] < g.at(i, 1) && g.Stepped(i, point[i], 1) > point[i] {
			point[i], i = g.Stepped(i, point[i], 1), 0
		} else {
			point[i], i = g.at(i, 0), i+1
		}
	}
	return nil
}
