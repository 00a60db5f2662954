package train

import (
	"math"
	"slices"

	"github.com/violin/violin/nets"
)

// units standardises the data: the net sees (x - shift) * factor of each element.
type units struct {
	input, output nets.Scaling
	shift, factor [fieldCount][]float64
	// size holds the mean square of each target's standardised labels, and count
	// the number of their elements.
	size, count [fieldCount][]float64
}

// moments accumulates a column about its first value, so that an offset costs no digits.
type moments struct{ count, origin, sum, squares float64 }

func (m *moments) add(x float64) {
	if m.count == 0 {
		m.origin = x
	}
	x -= m.origin
	m.count, m.sum, m.squares = m.count+1, m.sum+x, m.squares+x*x
}

func (m *moments) mean() float64 { return m.origin + m.sum/max(m.count, 1) }

func (m *moments) variance() float64 {
	n := max(m.count, 1)
	return max(m.squares-m.sum*m.sum/n, 0) / n
}

// square returns the mean square about a centre.
func (m *moments) square(centre float64) float64 {
	return m.variance() + (m.mean()-centre)*(m.mean()-centre)
}

func (s *dataset) moments(f field, rows []int) []moments {
	columns := make([]moments, s.width(f))
	var row []float64
	for _, i := range rows {
		row = s.row(f, i, row)
		for j, x := range row {
			if known(x) {
				columns[j].add(x)
			}
		}
	}
	return columns
}

// newUnits standardises as far as the class allows: a shift needs biases, and a
// bound on weights holds in the data's own units.
func newUnits(s *dataset, net nets.Net, labels []field, rows []int) *units {
	var stats [fieldCount][]moments
	fields := append(directionsFor(labels), labels...)
	for _, f := range fields {
		stats[f] = s.moments(f, rows)
	}
	u := &units{input: standardised(stats[inputs], s.dim, net.Bias), output: standardised(stats[value], s.targets, net.Bias)}
	for i, scale := range u.input.Scale {
		if scale == 0 {
			u.input.Scale[i] = max(1, math.Abs(u.input.Shift[i]))
		}
	}
	firstRadius := net.Radius
	if len(net.Hidden) == 0 {
		firstRadius = net.OutputRadius
	}
	if firstRadius > 0 {
		u.input.Scale = slices.Repeat([]float64{1}, s.dim)
	}
	// Where the values show no spread, the derivatives tell the output's scale.
	natural := u.output.Scale
	u.output.Scale = slices.Repeat([]float64{1}, s.targets)
	u.measure(s, fields, stats)
	for t := range natural {
		for _, f := range labels {
			if natural[t] == 0 && f != value {
				natural[t] = math.Sqrt(u.size[f][t] / max(u.typical(s, f), math.SmallestNonzeroFloat32))
			}
		}
		if natural[t] == 0 {
			natural[t] = max(1, math.Abs(u.output.Shift[t]))
		}
	}
	if net.OutputRadius == 0 {
		u.output.Scale = natural
	}
	u.measure(s, fields, stats)
	// A label that is nearly zero throughout, such as a plane's curvature, must not swamp the rest.
	for _, f := range labels {
		for t, scale := range u.output.Scale {
			spread := natural[t] / scale
			floor := 0.01 * u.typical(s, f) * spread * spread
			u.size[f][t] = max(u.size[f][t], floor, 1e-30)
		}
	}
	u.dropIdentities(net, firstRadius)
	return u
}

// standardised returns each column's centre and spread. A constant has the spread 0.
func standardised(columns []moments, width int, centred bool) nets.Scaling {
	s := nets.Scaling{Shift: make([]float64, width), Scale: make([]float64, width)}
	for i, m := range columns {
		if centred {
			s.Shift[i] = m.mean()
		}
		if spread := math.Sqrt(m.square(s.Shift[i])); spread > 1e-14*math.Abs(s.Shift[i]) {
			s.Scale[i] = spread
		}
	}
	return s
}

// measure derives each field's conversion from the scalings, and its size after that.
func (u *units) measure(s *dataset, fields []field, stats [fieldCount][]moments) {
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
			u.size[f][group] += m.count * m.square(u.shift[f][j]) * u.factor[f][j] * u.factor[f][j]
			u.count[f][group] += m.count
		}
		for group, count := range u.count[f] {
			u.size[f][group] /= max(count, 1)
		}
	}
}

// typical returns the mean square that a label's elements have if the function
// changes by about 1 over the inputs' range.
func (u *units) typical(s *dataset, f field) float64 {
	reach := max(u.size[inputs][0], 1e-30)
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

// dropIdentities lets the folded net keep its bounds, and stay without biases.
func (u *units) dropIdentities(net nets.Net, firstRadius float64) {
	if firstRadius > 0 {
		u.input.Scale = nil
	}
	if net.OutputRadius > 0 {
		u.output.Scale = nil
	}
	if !net.Bias {
		u.input.Shift, u.output.Shift = nil, nil
	}
}

// needsFloat64 reports whether folding would leave float32 too few digits or too
// little range, as it does for a column of timestamps.
func (u *units) needsFloat64() bool {
	for _, f := range []field{inputs, value} {
		for j, factor := range u.factor[f] {
			if math.Abs(u.shift[f][j])*factor > 1e4 {
				return true
			}
		}
	}
	return slices.ContainsFunc(slices.Concat(u.input.Scale, u.output.Scale), func(scale float64) bool { return scale > 1e15 || scale < 1e-15 })
}
