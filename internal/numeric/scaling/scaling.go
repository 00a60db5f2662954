// Package scaling standardises data: it measures each coordinate's mean and standard
// deviation, and converts between the data's own units and standard ones (z-scores).
package scaling

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Map relates a vector x to its standard form z, by x = Shift + Scale z. It converts
// to nets.Scaling.
type Map struct{ Shift, Scale []float64 }

// Identity returns the map that changes nothing.
func Identity(dim int) Map { return Map{make([]float64, dim), slices.Repeat([]float64{1}, dim)} }

// roundingShare is the largest deviation, as a share of the mean, that is taken for
// rounding error: about fifty units in float64's last place.
const roundingShare = 1e-14

// FromMoments returns each column's mean, or 0 unless centred, and its root mean square
// about that. The scale is 0 where only rounding moves the values.
func FromMoments(columns []Moments, centred bool) Map {
	m := Map{make([]float64, len(columns)), make([]float64, len(columns))}
	for i, column := range columns {
		if centred {
			m.Shift[i] = column.Mean()
		}
		if deviation := column.Deviation(m.Shift[i]); deviation > roundingShare*math.Abs(m.Shift[i]) {
			m.Scale[i] = deviation
		}
	}
	return m
}

// Measure is FromMoments for the coordinates of at least one row, centred.
func Measure(rows [][]float64) Map {
	columns := make([]Moments, len(rows[0]))
	for _, row := range rows {
		for i, x := range row {
			columns[i].Add(x)
		}
	}
	return FromMoments(columns, true)
}

// Invertible returns m without scales of 0: a constant is measured by its own size, or
// by 1 if that is more.
func (m Map) Invertible() Map {
	m.Scale = slices.Clone(m.Scale)
	for i, scale := range m.Scale {
		if scale == 0 {
			m.Scale[i] = max(math.Abs(m.Shift[i]), 1)
		}
	}
	return m
}

// IsIdentity reports whether m changes nothing.
func (m Map) IsIdentity() bool {
	same := Identity(len(m.Shift))
	return slices.Equal(m.Shift, same.Shift) && slices.Equal(m.Scale, same.Scale)
}

// Standard returns x in standard units, with 0 where the scale is 0.
func (m Map) Standard(x []float64) []float64 {
	z := make([]float64, len(x))
	for i, scale := range m.Scale {
		if scale != 0 {
			z[i] = (x[i] - m.Shift[i]) / scale
		}
	}
	return z
}

// Inverse returns the map under which the standard form of z is x.
func (m Map) Inverse() Map {
	inverse := Map{m.Standard(make([]float64, len(m.Shift))), make([]float64, len(m.Scale))}
	for i, scale := range m.Scale {
		inverse.Scale[i] = 1 / scale
	}
	return inverse
}

// FoldInput changes a layer's weights, a row for each unit, and its biases in place, so
// that it gives for x what it gave for z. bias may be nil if there is no shift.
func (m Map) FoldInput(weight, bias []float64) {
	for unit := range len(weight) / len(m.Scale) {
		row := weight[unit*len(m.Scale):][:len(m.Scale)]
		for i, scale := range m.Scale {
			if row[i] /= scale; bias != nil {
				bias[unit] -= row[i] * m.Shift[i]
			}
		}
	}
}

// FoldOutput changes a layer likewise, so that it gives x where it gave z.
func (m Map) FoldOutput(weight, bias []float64) {
	fanIn := len(weight) / len(m.Scale)
	for unit, scale := range m.Scale {
		if floats.Scale(scale, weight[unit*fanIn:][:fanIn]); bias != nil {
			bias[unit] = m.Shift[unit] + scale*bias[unit]
		}
	}
}
