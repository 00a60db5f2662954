package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/activeset"
)

const (
	// wallShare is how much of the gap to the failures a step may cross.
	wallShare = 0.4
	// Failures within wallReach radii make a wall, if there are leastFailures of them.
	wallReach, leastFailures = 8, 2
)

// wall returns the plane of greatest margin between the failed trials and the rest, so that steps
// slide along a region that cannot be evaluated. If no plane parts them, they are taken for accidents.
func (m *models) wall(radius float64) (row activeset.Row, found bool) {
	dim, reach := len(m.free), wallReach*radius
	// The unknowns are w and b, where w.offset/reach + b is at least 1 at a failure and at most -1 elsewhere.
	var rows []activeset.Row
	add := func(sign float64, offsets ...[]float64) {
		for _, offset := range offsets {
			if floats.Norm(offset, 2) < reach {
				rows = append(rows, activeset.Row{Normal: append(scaled(sign/reach, offset), sign), Value: 1, Price: math.Inf(1)})
			}
		}
	}
	if add(-1, m.failed...); len(rows) < leastFailures {
		return row, false
	}
	add(1, m.near...)
	add(1, make([]float64, dim))
	plane := activeset.Nearest(dim+1, rows)
	if slices.ContainsFunc(rows, func(r activeset.Row) bool { return !(r.At(plane) < 0.1) }) {
		return row, false
	}
	size := floats.Norm(plane[:dim], 2)
	return activeset.Row{Normal: scaled(1/size, plane[:dim]), Value: (plane[dim] + 1 - 2*wallShare) * reach / size, Price: math.Inf(1)}, true
}
