package domain

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Linear is a constraint that is known in advance: Lower <= Row . action <= Upper.
type Linear struct {
	Row          []float64
	Lower, Upper float64
}

// Excess returns how far an action lies beyond the constraint, less what rounding explains. It
// is negative within it.
func (l Linear) Excess(action []float64) float64 {
	const rounding = 1e-12
	var sum, size float64
	for i, a := range action {
		sum, size = sum+l.Row[i]*a, size+math.Abs(l.Row[i]*a)
	}
	return max(l.Lower-sum, sum-l.Upper) - rounding*size
}

// Violation returns the most by which an action breaks a linear constraint or those of its reply, or 0.
func (d *Domain) Violation(action, inequalities, equalities []float64) (most float64) {
	for _, l := range d.Linear {
		most = max(most, l.Excess(action))
	}
	for _, c := range inequalities {
		most = max(most, c)
	}
	for _, c := range equalities {
		most = max(most, math.Abs(c))
	}
	return most
}

// Sides returns copies of a reply's constraints, with the linear ones added.
func (d *Domain) Sides(action, inequalities, equalities []float64) (allInequalities, allEqualities []float64) {
	inequalities, equalities = slices.Clone(inequalities), slices.Clone(equalities)
	for _, l := range d.Linear {
		sum := floats.Dot(l.Row, action)
		if l.Lower == l.Upper {
			equalities = append(equalities, sum-l.Lower)
			continue
		}
		for _, side := range []float64{l.Lower - sum, sum - l.Upper} {
			if !math.IsInf(side, -1) {
				inequalities = append(inequalities, side)
			}
		}
	}
	return inequalities, equalities
}
