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
	// A descent crawls if its total has not halved in crawl fits for each coordinate. A value has
	// fallen at the share fallen of its first size, and matters while doubling it would change the
	// residuals by the share leastEffect.
	crawl, fallen, leastEffect = 4, 0.03, 0.1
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
		if d.Logs[i] {
			sizes[i] = min(sizes[i], math.Abs(x))
		}
	}
	return sizes
}

// chooseLogs puts a coordinate on a log scale if the descent crawls, and the value has fallen far
// below its size and still moves the residuals: it is a factor, whose valley is straight in logarithms.
// One that stops moving them goes back, as it may have to cross 0. It reports whether any has changed.
func (d *descent) chooseLogs(m *models) (changed bool) {
	if total := d.Centre.Total(); total < d.Halved/2 {
		d.Halved, d.Since = total, d.Fits
	}
	if m.parts[residuals] == nil || len(d.Linear) > 0 {
		return false
	}
	size, crawling := floats.Norm(d.Centre.Residuals, 2), d.Fits-d.Since > crawl*(m.rank+1)
	for j, column := range m.columns() {
		i := m.free[j]
		value := math.Abs(d.Centre.Point[i])
		share := column * value / m.units[i] / size
		if log := d.Logs[i] && share > leastEffect || crawling && value < fallen*d.Sizes[i] && share > 3*leastEffect; log != d.Logs[i] {
			d.Logs[i], changed = log, true
		}
	}
	if changed {
		d.Shapes, d.Since, d.Radius = newShapes(len(m.free)), d.Fits, max(d.Radius, noisyRadius)
	}
	return changed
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
