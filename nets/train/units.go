package train

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
)

// units standardises the data: the net sees (x - shift) * factor of each element.
type units struct {
	input, output scaling.Map
	shift, factor [fieldCount][]float64
	// size holds the mean square of each target's standardised labels, and count
	// the number of their elements.
	size, count [fieldCount][]float64
}

const (
	// tiny stands in for a mean square of 0 in a divisor. Its reciprocal fits float32.
	tiny = 1e-30
	// leastSizeShare is the least that a label's mean square counts for, as a share of
	// the typical one: labels under a tenth of the typical size are not magnified further.
	leastSizeShare = 0.01
	// mostOffset is the ratio of a column's mean to its standard deviation that leaves float32 three digits.
	mostOffset = 1e4
	// mostScale keeps the ratio of an output's scale to an input's within float32's range.
	mostScale = 1e15
)

func (s *dataset) moments(f field, rows []int) []scaling.Moments {
	columns := make([]scaling.Moments, s.width(f))
	var row []float64
	for _, i := range rows {
		row = s.row(f, i, row)
		for j, x := range row {
			if known(x) {
				columns[j].Add(x)
			}
		}
	}
	return columns
}

// newUnits standardises as far as the class allows: a shift needs biases, and a
// bound on weights holds in the data's own units.
func newUnits(s *dataset, net nets.Net, labels []field, rows []int) *units {
	var stats [fieldCount][]scaling.Moments
	fields := append(directionsFor(labels), labels...)
	for _, f := range fields {
		stats[f] = s.moments(f, rows)
	}
	if stats[value] == nil {
		stats[value] = make([]scaling.Moments, s.targets)
	}
	u := &units{input: inputScaling(stats[inputs], net), output: scaling.FromMoments(stats[value], net.Bias)}
	if s.classes != nil { // neither the logits nor the places of classes are rescaled
		u.output = scaling.Identity(net.Outputs)
		u.measure(s, fields, stats)
		shares := s.classSizes(rows)
		floats.Scale(1/float64(len(rows)), shares)
		u.size[value][0] = stat.Entropy(shares)
		return u
	}
	// Where the values show no standard deviation, the derivatives tell the output's scale.
	natural := u.output.Scale
	u.output.Scale = slices.Repeat([]float64{1}, s.targets)
	u.measure(s, fields, stats)
	for t := range natural {
		for _, f := range labels {
			if natural[t] == 0 && f != value {
				natural[t] = math.Sqrt(u.size[f][t] / max(u.typical(s, f), math.SmallestNonzeroFloat32))
			}
		}
	}
	natural = scaling.Map{Shift: u.output.Shift, Scale: natural}.Invertible().Scale
	if net.OutputRadius == 0 {
		u.output.Scale = natural
	}
	u.measure(s, fields, stats)
	// A label that is nearly zero throughout, such as a plane's curvature, must not swamp the rest.
	for _, f := range labels {
		for t, scale := range u.output.Scale {
			deviation := natural[t] / scale
			floor := leastSizeShare * u.typical(s, f) * deviation * deviation
			u.size[f][t] = max(u.size[f][t], floor, tiny)
		}
	}
	return u
}

func inputScaling(columns []scaling.Moments, net nets.Net) scaling.Map {
	m, radius := scaling.FromMoments(columns, net.Bias).Invertible(), net.Radius
	if len(net.Hidden) == 0 {
		radius = net.OutputRadius
	}
	if radius > 0 {
		m.Scale = scaling.Identity(len(columns)).Scale
	}
	return m
}

// measure derives each field's conversion from the scalings, and its size after that.
func (u *units) measure(s *dataset, fields []field, stats [fieldCount][]scaling.Moments) {
	for _, f := range fields {
		u.shift[f], u.factor[f] = make([]float64, s.width(f)), make([]float64, s.width(f))
		groups := 1
		if f >= value {
			groups = s.targets
		}
		u.size[f], u.count[f] = make([]float64, groups), make([]float64, groups)
		for j, m := range stats[f] {
			group := j / (s.width(f) / groups)
			switch {
			case f < value:
				u.factor[f][j] = 1 / u.input.Scale[j]
			case f == gradient:
				u.factor[f][j] = u.input.Scale[j%s.dim] / u.output.Scale[group]
			default:
				u.factor[f][j] = 1 / u.output.Scale[group]
			}
			switch f {
			case inputs:
				u.shift[f][j] = u.input.Shift[j]
			case value:
				u.shift[f][j] = u.output.Shift[j]
			}
			u.size[f][group] += m.Count() * m.MeanSquare(u.shift[f][j]) * u.factor[f][j] * u.factor[f][j]
			u.count[f][group] += m.Count()
		}
		for group, count := range u.count[f] {
			u.size[f][group] /= max(count, 1)
		}
	}
}

// typical returns the mean square that a label's elements have if the function
// changes by about 1 over the inputs' range.
func (u *units) typical(s *dataset, f field) float64 {
	reach := max(u.size[inputs][0], tiny)
	switch f {
	case gradient:
		return 1 / (reach * float64(s.dim))
	case slope:
		return u.size[alongU][0] / reach
	case curvature:
		return u.size[alongU][0] * u.size[alongV][0] / (reach * reach)
	}
	return 1
}

// needsFloat64 reports whether folding would leave float32 too few digits or too
// little range, as it does for a column of timestamps.
func (u *units) needsFloat64() bool {
	for _, f := range []field{inputs, value} {
		for j, factor := range u.factor[f] {
			if math.Abs(u.shift[f][j])*factor > mostOffset {
				return true
			}
		}
	}
	return slices.ContainsFunc(slices.Concat(u.input.Scale, u.output.Scale), func(scale float64) bool { return scale > mostScale || scale < 1/mostScale })
}
