package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// A coordinate that starts at 0 gets the share zeroShare of half a wide range.
	zeroShare = 0.1
	// A unit is at most mostStretch sizes, as a coordinate that has no effect here may have one further on.
	mostStretch = 10
	// A size is at least sizeFloor of the start's. That falls by at most floorFall after a failure,
	// and a size by at most freshFall after a stall.
	sizeFloor, floorFall, freshFall = 0.3, 0.1, 1e-4
)

// sizes guesses each coordinate's scale: its own size, within its bounds' width.
func (s *Search) sizes(point []float64) []float64 {
	sizes := make([]float64, len(point))
	for i, x := range point {
		half := s.Upper[i]/2 - s.Lower[i]/2
		switch {
		case x != 0:
			sizes[i] = min(math.Abs(x), half)
		case math.IsInf(half, 1):
			sizes[i] = 1
		default:
			sizes[i] = min(half, max(1, zeroShare*half))
		}
	}
	return sizes
}

// currentSizes follow the centre's values, but not all the way to 0.
func (d *descent) currentSizes() []float64 {
	sizes := slices.Clone(d.Sizes)
	for i, x := range d.Centre.Point {
		sizes[i] = min(max(math.Abs(x), d.Floors[i]), d.Upper[i]/2-d.Lower[i]/2)
	}
	return sizes
}

// lowerFloors follows a step that failed. A coordinate that it took across 0 may be one that
// cannot cross, such as a logarithm's argument, whose size is its value however small.
func (d *descent) lowerFloors(failed []float64) {
	for i, x := range d.Centre.Point {
		if x != 0 && failed[i]/x <= 0 {
			d.Floors[i] = min(d.Floors[i], max(math.Abs(x), floorFall*d.Floors[i]))
		}
	}
}

// freshSizes are for a descent that goes on from a point at which this one stalled, perhaps
// because a size was far above its value.
func (d *descent) freshSizes(point []float64) []float64 {
	sizes := d.currentSizes()
	for i, own := range d.sizes(point) {
		if point[i] != 0 {
			sizes[i] = max(own, freshFall*sizes[i])
		}
	}
	return sizes
}

// units shapes the trust region: it is longer in the coordinates that bend the models less.
func (d *descent) units(sizes []float64) []float64 {
	free := d.region().free()
	logs, learned := make([]float64, len(free)), 0.0
	for _, shape := range d.Shapes {
		if floats.Norm(shape.Logs, 1) > 0 {
			floats.Add(logs, shape.Logs)
			learned++
		}
	}
	units, mean := slices.Clone(sizes), floats.Sum(logs)/float64(len(logs))
	for j, i := range free {
		units[i] *= min(math.Exp((logs[j]-mean)/max(learned, 1)), mostStretch)
	}
	return units
}
