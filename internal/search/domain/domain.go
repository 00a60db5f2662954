// Package domain maps between the user's actions and the points that a search
// method works with, and keeps both feasible.
package domain

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Domain is the set of actions, and the penalty on them. Its slices all have the
// length of an action.
type Domain struct {
	Start, Lower, Upper []float64
	Log                 []bool
	Integer             []bool  // whole numbers only; the bounds are whole too
	Choice              []bool  // an Integer that numbers alternatives, in no order
	Radius              float64 // of a ball or a sphere; 0 for a box
	Sphere              bool
	Ridge               float64
	Linear              []Linear
	Tolerance           float64 // the violation that counts as feasible
}

// Coordinates chooses what a point is.
type Coordinates int

// The kinds of coordinates. All take the logarithm of a parameter on a log scale.
const (
	// Plain points are the actions themselves.
	Plain Coordinates = iota
	// Scaled points start at 0, and a box is 2 wide in each. Balls are left plain.
	Scaled
	// Free points are Scaled ones, except that a smooth map covers a ball or a
	// sphere with all of space, so that the only constraints are a box's.
	Free
)

// Space is a domain in some coordinates.
type Space struct {
	// Start, Lower and Upper are points. A bound may be infinite.
	Start, Lower, Upper []float64

	domain       Domain
	origin, unit []float64 // the action at point 0, and the size of a unit step
	wrapped      bool
}

// New returns the space of a valid domain.
func New(d Domain, c Coordinates) *Space {
	dim := len(d.Start)
	s := &Space{domain: d, origin: make([]float64, dim), unit: slices.Repeat([]float64{1}, dim), wrapped: d.Radius > 0 && c == Free}
	for i, start := range d.Start {
		width := d.Upper[i] - d.Lower[i]
		if d.Log[i] {
			s.origin[i], width = 1, math.Log(d.Upper[i]/d.Lower[i])
		}
		if c == Plain || d.Radius > 0 {
			continue
		}
		switch s.origin[i] = start; {
		case width > 0 && !math.IsInf(width, 0):
			s.unit[i] = width / 2
		case !d.Log[i]:
			s.unit[i] = max(1, math.Abs(start))
		}
	}
	s.Start, s.Lower, s.Upper = s.Point(d.Start), s.unscale(d.Lower), s.unscale(d.Upper)
	return s
}

// Dim returns the length of a point.
func (s *Space) Dim() int { return len(s.unit) }

// Radius returns the radius that constrains points, or 0, and whether they lie on the sphere.
func (s *Space) Radius() (radius float64, sphere bool) {
	if s.wrapped {
		return 0, false
	}
	return s.domain.Radius, s.domain.Sphere
}

// Confined reports whether a penalty or bounds keep the best point finite.
func (s *Space) Confined() bool {
	return s.domain.Ridge > 0 || s.domain.Radius > 0 || !math.IsInf(floats.Sum(s.Upper)-floats.Sum(s.Lower), 0)
}

func (s *Space) unscale(action []float64) []float64 {
	point := make([]float64, len(action))
	for i, a := range action {
		point[i] = s.unscaled(i, a)
	}
	return point
}

func (s *Space) unscaled(i int, a float64) float64 {
	if s.domain.Log[i] {
		return math.Log(a/s.origin[i]) / s.unit[i]
	}
	return (a - s.origin[i]) / s.unit[i]
}

// Point returns the point of a feasible action.
func (s *Space) Point(action []float64) []float64 {
	point := s.unscale(action)
	if norm := floats.Norm(point, 2); s.wrapped && norm > 0 {
		floats.Scale(math.Asin(min(1, norm/s.domain.Radius))/norm, point)
	}
	return point
}

// Action returns the action at a point. It is feasible, whatever rounding did.
func (s *Space) Action(point []float64) []float64 {
	d, action := &s.domain, make([]float64, len(point))
	for i := range point {
		if action[i] = min(max(s.scaled(i, point[i]), d.Lower[i]), d.Upper[i]); d.Integer[i] {
			action[i] = math.Round(action[i]) + 0 // never -0
		}
	}
	if norm := floats.Norm(action, 2); s.wrapped && !d.Sphere && norm > 0 {
		floats.Scale(d.Radius*math.Sin(norm)/norm, action)
	}
	ontoBall(action, d.Radius, d.Sphere)
	return action
}

func (s *Space) scaled(i int, x float64) float64 {
	if s.domain.Log[i] {
		return s.origin[i] * math.Exp(x*s.unit[i])
	}
	return s.origin[i] + x*s.unit[i]
}

// Project moves a point to the nearest feasible one.
func (s *Space) Project(point []float64) {
	for i, x := range point {
		point[i] = min(max(x, s.Lower[i]), s.Upper[i])
	}
	radius, sphere := s.Radius()
	ontoBall(point, radius, sphere)
}

func ontoBall(x []float64, radius float64, sphere bool) {
	if radius == 0 {
		return
	}
	switch norm := floats.Norm(x, 2); {
	case sphere && norm == 0:
		x[0] = radius
	case sphere && math.Abs(norm-radius) > 1e-15*radius:
		floats.Scale(radius/norm, x)
	case !sphere && norm > radius*(1-1e-15):
		floats.Scale(radius/norm*(1-1e-15), x)
	}
}

// Penalty returns ridge/2 times the squared norm of the action at a point.
func (s *Space) Penalty(point []float64) float64 {
	if s.domain.Ridge == 0 {
		return 0
	}
	return s.domain.Penalty(s.Action(point))
}

// Penalty returns ridge/2 times the squared norm of an action.
func (d *Domain) Penalty(action []float64) float64 {
	if d.Ridge == 0 {
		return 0
	}
	return d.Ridge / 2 * floats.Dot(action, action)
}

// Penalize takes the gradient of Penalty from a gradient.
func (s *Space) Penalize(gradient, point []float64) {
	d := &s.domain
	switch {
	case d.Ridge == 0 || d.Sphere:
	case s.wrapped:
		if norm := floats.Norm(point, 2); norm > 0 {
			floats.AddScaled(gradient, -d.Ridge*d.Radius*d.Radius*math.Sin(2*norm)/(2*norm), point)
		}
	default:
		for i := range point {
			a, rate := s.scaled(i, point[i]), s.unit[i]
			if d.Log[i] {
				rate *= a
			}
			gradient[i] -= d.Ridge * a * rate
		}
	}
}

// Pull turns a gradient in the action into one in the point, in place.
func (s *Space) Pull(gradient, point []float64) {
	if norm := floats.Norm(point, 2); s.wrapped && norm > 0 {
		across, along := s.domain.Radius*math.Sin(norm)/norm, s.domain.Radius*math.Cos(norm)
		if s.domain.Sphere {
			across, along = s.domain.Radius/norm, 0
		}
		radial := floats.Dot(gradient, point) / (norm * norm)
		floats.Scale(across, gradient)
		floats.AddScaled(gradient, (along-across)*radial, point)
		return
	} else if s.wrapped {
		floats.Scale(s.domain.Radius, gradient)
	}
	for i, x := range point {
		if gradient[i] *= s.unit[i]; s.domain.Log[i] {
			gradient[i] *= s.scaled(i, x)
		}
	}
}

// PenalizeCurvature takes the Hessian of Penalty times v from a product, in Plain
// coordinates.
func (s *Space) PenalizeCurvature(product, point, v []float64) {
	for i := 0; !s.domain.Sphere && i < len(v); i++ {
		bend := s.domain.Ridge
		if a := s.scaled(i, point[i]); s.domain.Log[i] {
			bend *= 2 * a * a
		}
		product[i] -= bend * v[i]
	}
}

// Unit returns the size of each coordinate's unit step, in Plain coordinates.
func (s *Space) Unit() []float64 { return s.unit }

// Moved returns point + step*direction, as a new point.
func Moved(point []float64, step float64, direction []float64) []float64 {
	return floats.AddScaledTo(make([]float64, len(point)), point, step, direction)
}

// Inside returns the point nearest to the given one from which each coordinate i
// can move by reach(i) either way. Probes are centred there, because clipping them
// to the bounds would ruin their differences.
func (s *Space) Inside(point []float64, reach func(i int) float64) []float64 {
	inside := make([]float64, len(point))
	for i, x := range point {
		margin := min(reach(i), (s.Upper[i]-s.Lower[i])/2)
		inside[i] = min(max(x, s.Lower[i]+margin), s.Upper[i]-margin)
	}
	return inside
}

// Fixed reports whether the bounds leave coordinate i no freedom.
func (s *Space) Fixed(i int) bool { return s.Lower[i] == s.Upper[i] }

// Free returns the coordinates that are not fixed.
func (s *Space) Free() (free []int) {
	for i := range s.Lower {
		if !s.Fixed(i) {
			free = append(free, i)
		}
	}
	return free
}

// Rescaled returns the space with each coordinate's unit step multiplied by its factor.
// Nil changes none.
func (s *Space) Rescaled(factors []float64) *Space {
	wide := *s
	wide.unit = slices.Clone(s.unit)
	for i, factor := range factors {
		wide.unit[i] *= factor
	}
	wide.Lower, wide.Upper = wide.unscale(s.domain.Lower), wide.unscale(s.domain.Upper)
	return &wide
}

// Unbounded reports whether nothing gives coordinate i a scale, so that its unit is a guess.
func (s *Space) Unbounded(i int) bool {
	return s.domain.Radius == 0 && !s.domain.Log[i] && math.IsInf(s.Upper[i]-s.Lower[i], 1)
}

// Stepped returns the value of integer coordinate i that lies so many whole numbers
// from the one nearest x, within the bounds.
func (s *Space) Stepped(i int, x float64, steps int) float64 {
	return s.unscaled(i, min(max(math.Round(s.scaled(i, x))+float64(steps), s.domain.Lower[i]), s.domain.Upper[i]))
}

// Oracle returns the reward at each point: to be maximised, without the penalty,
// and NaN where the evaluation failed. An error ends the search.
type Oracle func(points ...[]float64) ([]float64, error)
