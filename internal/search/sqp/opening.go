package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	// firstProbe is the length of a first difference, in units.
	firstProbe = 0.03
	// A first difference that changes no part of the reply by the share visible is tried again,
	// widening times as long, as the coordinate's size was a poor guess.
	visible, widening = 1e-6, 100
	// A difference adds a direction if the share fresh of it lies outside the others' span.
	fresh = 0.01
	// A reply has leapt if it has grown by this factor, or from 0 to this size.
	leap = 1e5
	// mostOpenings bounds the rounds of first differences.
	mostOpenings = 8
)

// open takes a difference in each direction that has none. It reports false if there is no such direction.
func (d *descent) open() (asked bool, err error) {
	m := &models{frame: d.region().frame(d.Centre.Point, d.Sizes)}
	var basis *mat.Dense
	basis, m.rank = m.basis()
	if mirrors := d.cliffs(m.frame); len(mirrors) > 0 {
		_, err := d.try(m, mirrors)
		return true, err
	}
	d.neighbours(m)
	length, dim := firstProbe, len(m.free)
	var span, points [][]float64
	for _, offset := range m.near {
		// A difference from before its coordinate was widened no longer counts.
		if distance := floats.Norm(offset, 2); distance < 3*length && (distance > 2*length/widening || len(m.failed) > 0) {
			span = extended(span, offset, fresh)
		}
	}
	if len(m.failed) > 0 {
		length /= math.Pow(2, float64(max(d.Openings-1, 0)))
	}
	for j := 0; j < m.rank && len(span) < m.rank; j++ {
		direction := axis(dim, j)
		if basis != nil {
			direction = mat.Col(nil, j, basis)
		}
		wider := extended(slices.Clip(span), direction, 0.1/math.Sqrt(float64(dim)))
		if len(wider) == len(span) {
			continue
		}
		if point, ok := m.beside(scaled(length, wider[len(span)])); ok {
			if wider = extended(span, m.offset(point), fresh); len(wider) > len(span) {
				span, points = wider, append(points, point)
			}
		}
	}
	if len(points) == 0 {
		return false, nil
	}
	trials, err := d.try(m, d.companions(m, points))
	if err != nil {
		return false, err
	}
	for _, t := range trials[:len(points)] {
		if !t.Failed() && !d.shows(t) {
			d.widen(m.free[floats.MaxIdx(absolute(m.offset(t.Point)))])
		}
	}
	return true, nil
}

// cliffs looks for first differences that have met a penalty, before there are slopes to judge them by.
// A reply that has leapt counts as a failure if the opposite one has not. It returns the opposites to ask for.
func (d *descent) cliffs(f frame) (mirrors [][]float64) {
	centre := d.Centre.sizes()
	leapt := func(t Trial, from []float64) bool {
		for i, size := range t.sizes() {
			if base := max(centre[i], from[i]); size > leap*base && (base > 0 || size > leap) {
				return true
			}
		}
		return false
	}
	for k, t := range d.Trials {
		offset := f.offset(t.Point)
		length := floats.Norm(offset, 2)
		if t.Failed() || length > 3*firstProbe || !leapt(t, centre) {
			continue
		}
		mirror, ok := f.place(scaled(-1, offset))
		if !ok || floats.Norm(f.offset(mirror), 2) < length/2 {
			continue
		}
		switch i := slices.IndexFunc(d.Trials, func(o Trial) bool { return floats.Distance(f.offset(o.Point), f.offset(mirror), 2) < length/4 }); {
		case i < 0:
			mirrors = append(mirrors, mirror)
		case !d.Trials[i].Failed() && leapt(t, d.Trials[i].sizes()):
			d.Trials[k] = t.asFailure()
		}
	}
	return mirrors
}

func absolute(v []float64) []float64 {
	for i, x := range v {
		v[i] = math.Abs(x)
	}
	return v
}

// shows reports whether a trial's reply differs visibly from the centre's.
func (d *descent) shows(t Trial) bool {
	for p := range parts {
		centre := d.Centre.part(p)
		if floats.Distance(t.part(p), centre, 2) > visible*floats.Norm(centre, 2) {
			return true
		}
	}
	return false
}

// widen enlarges a coordinate's size, and the third time all the way to 1 or to its bounds.
func (d *descent) widen(i int) {
	most := d.Upper[i]/2 - d.Lower[i]/2
	if math.IsInf(most, 1) {
		most = 1
	}
	if d.Openings < 2 {
		most = min(most, math.Pow(widening, float64(d.Openings+1))*d.Sizes[i])
	}
	d.Sizes[i] = max(d.Sizes[i], most)
	d.Floors[i] = sizeFloor * d.Sizes[i]
}
