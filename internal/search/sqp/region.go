package sqp

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/activeset"
)

// ErrEmpty says that no point can be asked for.
var ErrEmpty = errors.New("no point meets the bounds and the linear constraints")

const (
	// A linear constraint holds if it is broken by less than this share of its terms.
	linearRounding = 1e-12
	// A unit vector that leaves less than this outside a span lies in it.
	dependent = 1e-9
)

// Linear is the known constraint Lower <= Row.x <= Upper. The sides may be equal or infinite.
type Linear struct {
	Row          []float64
	Lower, Upper float64
}

// region is where a query may lie.
type region struct {
	lower, upper []float64
	linear       []Linear
}

// Project returns the nearest point that meets bounds and linear constraints, or ErrEmpty.
func Project(point, lower, upper []float64, linear []Linear) ([]float64, error) {
	r := region{lower, upper, linear}
	if err := r.check(len(point)); err != nil {
		return nil, err
	}
	return r.project(point, slices.Repeat([]float64{1}, len(point)))
}

// check requires the region to be one of points with so many coordinates.
func (r region) check(dim int) error {
	if len(r.lower) != dim || len(r.upper) != dim {
		return fmt.Errorf("there are %d lower and %d upper bounds for %d coordinates", len(r.lower), len(r.upper), dim)
	}
	for i, low := range r.lower {
		if !(low <= r.upper[i]) {
			return ErrEmpty
		}
	}
	for i, l := range r.linear {
		if len(l.Row) != dim {
			return fmt.Errorf("linear constraint %d has %d coefficients for %d coordinates", i+1, len(l.Row), dim)
		}
	}
	return nil
}

func (r region) project(point, units []float64) ([]float64, error) {
	f := r.frame(slices.Clone(point), units)
	for i, low := range r.lower {
		if low == r.upper[i] {
			f.centre[i] = low
		}
	}
	if point, ok := f.place(make([]float64, len(f.free))); ok {
		return point, nil
	}
	return nil, ErrEmpty
}

func (r region) free() (free []int) {
	for i := range r.lower {
		if r.lower[i] < r.upper[i] {
			free = append(free, i)
		}
	}
	return free
}

func (r region) clip(point []float64) []float64 {
	for i, x := range point {
		point[i] = min(max(x, r.lower[i]), r.upper[i])
	}
	return point
}

// frame is the region in offsets: moves of the free coordinates from a centre, in their units.
type frame struct {
	region
	free          []int
	centre, units []float64
	// logs marks the coordinates that move by factors, which no linear constraint may involve. It may be nil.
	logs []bool
}

// frame takes a unit for every coordinate.
func (r region) frame(centre, units []float64) frame {
	return frame{region: r, free: r.free(), centre: centre, units: units}
}

// move returns the offset to a value of coordinate i. It is infinite if no factor leads there.
func (f frame) move(i int, x float64) float64 {
	centre := f.centre[i]
	if f.logs != nil && f.logs[i] {
		return math.Log(max(x/centre, 0)) * centre / f.units[i]
	}
	return (x - centre) / f.units[i]
}

func (f frame) offset(point []float64) []float64 {
	offset := make([]float64, len(f.free))
	for j, i := range f.free {
		offset[j] = f.move(i, point[i])
	}
	return offset
}

func (f frame) point(offset []float64) []float64 {
	point := slices.Clone(f.centre)
	for j, i := range f.free {
		if f.logs != nil && f.logs[i] {
			point[i] *= math.Exp(offset[j] * f.units[i] / point[i])
		} else {
			point[i] += offset[j] * f.units[i]
		}
	}
	return point
}

// holds reports whether a point meets the linear constraints.
func (f frame) holds(point []float64) bool {
	for _, l := range f.linear {
		var terms float64
		for i, a := range l.Row {
			terms += math.Abs(a) * (math.Abs(point[i]) + 1e-3*f.units[i])
		}
		if v := floats.Dot(l.Row, point); !(max(l.Lower-v, v-l.Upper) <= linearRounding*terms) {
			return false
		}
	}
	return true
}

// place returns the point of the region that is nearest an offset, if there is one.
func (f frame) place(offset []float64) (point []float64, ok bool) {
	const tries = 3 // the later ones remove rounding
	point = f.point(offset)
	for try := 0; ; try++ {
		if clipped := f.clip(slices.Clone(point)); f.holds(clipped) {
			return clipped, true
		}
		if try == tries {
			return nil, false
		}
		f.centre = point
		point = f.point(activeset.Nearest(len(f.free), f.rows(math.Inf(1))))
	}
}

// rows returns the faces within a distance of the centre, with normals of length 1.
func (f frame) rows(reach float64) (rows []activeset.Row) {
	add := func(normal func() []float64, below, above float64, equality bool) {
		if above > -reach {
			rows = append(rows, activeset.Row{Normal: normal(), Value: above, Equality: equality, Price: math.Inf(1)})
		}
		if below > -reach && !equality {
			rows = append(rows, activeset.Row{Normal: scaled(-1, normal()), Value: below, Price: math.Inf(1)})
		}
	}
	for j, i := range f.free {
		add(func() []float64 { return axis(len(f.free), j) }, f.move(i, f.lower[i]), -f.move(i, f.upper[i]), false)
	}
	for _, l := range f.linear {
		normal := make([]float64, len(f.free))
		for j, i := range f.free {
			normal[j] = l.Row[i] * f.units[i]
		}
		if v, size := floats.Dot(l.Row, f.centre), floats.Norm(normal, 2); size > 0 {
			add(func() []float64 { return scaled(1/size, normal) }, (l.Lower-v)/size, (v-l.Upper)/size, l.Lower == l.Upper)
		}
	}
	return rows
}

// basis returns orthonormal columns that span the offsets which the linear equalities allow,
// and their number. It is nil if that is all of them, or none.
func (f frame) basis() (basis *mat.Dense, rank int) {
	var span [][]float64
	if len(f.linear) > 0 {
		for _, row := range f.rows(1) {
			if row.Equality {
				span = extended(span, row.Normal, dependent)
			}
		}
	}
	dim, held := len(f.free), len(span)
	if held == 0 || held == dim {
		return nil, dim - held
	}
	for j := 0; j < dim && len(span) < dim; j++ { // some axis always leaves more than this
		span = extended(span, axis(dim, j), 0.5/math.Sqrt(float64(dim)))
	}
	return mat.DenseCopyOf(mat.NewDense(dim-held, dim, slices.Concat(span[held:]...)).T()), dim - held
}

// extended adds a direction to orthonormal vectors, if more than a share of it lies outside them.
func extended(span [][]float64, direction []float64, share float64) [][]float64 {
	v := scaled(1/floats.Norm(direction, 2), direction)
	for range 2 {
		for _, u := range span {
			floats.AddScaled(v, -floats.Dot(u, v), u)
		}
	}
	if left := floats.Norm(v, 2); left > share {
		return append(span, scaled(1/left, v))
	}
	return span
}

func axis(dim, j int) []float64 {
	v := make([]float64, dim)
	v[j] = 1
	return v
}

func scaled(factor float64, v []float64) []float64 {
	return floats.ScaleTo(make([]float64, len(v)), factor, v)
}
