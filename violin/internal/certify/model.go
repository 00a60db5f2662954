package certify

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/violin/internal/virtual"
)

// Model is a guess at the reward's derivatives, without the penalty. Nil means
// zero. A poor guess widens the bounds, but never makes them wrong.
type Model struct {
	Gradient []float64
	Hessian  lanczos.Operator
}

// FromPlanner returns the planner's model at an action. That model works in the
// coordinates of s, and in the given unit of reward.
func FromPlanner(p *virtual.Planner, s *domain.Space, action []float64, unit float64) (Model, error) {
	point := s.Point(action)
	plain := func(v []float64) []float64 { return floats.DivTo(make([]float64, len(v)), v, s.Unit()) }
	_, gradients, err := p.Gradients(point)
	if err != nil {
		return Model{}, err
	}
	floats.Scale(unit, gradients[0])
	hessian := p.Hessian(point)
	return Model{plain(gradients[0]), func(v []float64) ([]float64, error) {
		product, err := hessian(plain(v))
		if err != nil {
			return nil, err
		}
		floats.Scale(unit, product)
		return plain(product), nil
	}}, nil
}

// MostMeasured is the most coordinates whose Hessian is measured outright.
const MostMeasured = 16

// MeasureCost returns the queries that Measure takes for k coordinates.
func MeasureCost(k int) int { return 1 + 2*k + k*(k-1)/2 }

// Measure returns a model from differences in the coordinates, or in all of them
// for nil. If they are too many it returns no model.
func (c *Check) Measure(coordinates []int) (Model, error) {
	for i := 0; len(c.Point) <= MostMeasured && i < len(c.Point); i++ {
		if !slices.Contains(coordinates, i) && !c.Space.Fixed(i) {
			coordinates = append(coordinates, i)
		}
	}
	k, step := len(coordinates), c.Step
	if k == 0 || k > MostMeasured {
		return Model{}, nil
	}
	for _, i := range coordinates {
		step = min(step, (c.Space.Upper[i]-c.Space.Lower[i])/2)
	}
	points := [][]float64{c.Space.Inside(c.Point, func(int) float64 { return step })}
	add := func(by float64, moved ...int) {
		point := slices.Clone(points[0])
		for _, i := range moved {
			point[i] += by
		}
		points = append(points, point)
	}
	for _, i := range coordinates {
		add(step, i)
		add(-step, i)
	}
	for a, i := range coordinates {
		for _, j := range coordinates[:a] {
			add(step, i, j)
		}
	}
	r, err := c.Oracle(points...)
	if err != nil || math.IsNaN(floats.Sum(r)) {
		return Model{}, err
	}
	gradient, hessian, pairs := make([]float64, len(c.Point)), make([]float64, k*k), r[1+2*k:]
	for a, i := range coordinates {
		up, down := r[1+2*a]-r[0], r[2+2*a]-r[0]
		gradient[i], hessian[a*k+a] = (up-down)/(2*step), (up+down)/(step*step)
		for b := range a {
			mixed := (pairs[0] - r[1+2*b] - up) / (step * step)
			hessian[a*k+b], hessian[b*k+a], pairs = mixed, mixed, pairs[1:]
		}
	}
	return Model{gradient, func(v []float64) ([]float64, error) {
		product := make([]float64, len(v))
		for a, i := range coordinates {
			for b, j := range coordinates {
				product[i] += hessian[a*k+b] * v[j]
			}
		}
		return product, nil
	}}, nil
}
