package portfolio

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
)

// digitsWindow is how many of the latest rewards show the digits that they have.
const digitsWindow = 16

// subspace is some coordinates of a space, with the others held at a base point, and the
// trials that have been made in it.
type subspace struct {
	Coordinates []int
	Base        []float64
	History     objective.History
	Recent      []float64 // the latest rewards
}

func (v *subspace) restrict(point []float64) []float64 {
	part := make([]float64, len(v.Coordinates))
	for j, i := range v.Coordinates {
		part[j] = point[i]
	}
	return part
}

func (v *subspace) extend(part []float64) []float64 {
	point := slices.Clone(v.Base)
	for j, i := range v.Coordinates {
		point[i] = part[j]
	}
	return point
}

// holds reports whether a point lies in the subspace.
func (v *subspace) holds(point []float64) bool {
	return slices.Equal(v.extend(v.restrict(point)), point)
}

// partOf returns a job's point in the subspace, or nil if it lies outside.
func (v *subspace) partOf(space *domain.Space, job pool.Job) []float64 {
	if len(job.Point) == len(v.Coordinates) && slices.Equal(space.Action(v.extend(job.Point)), job.Action) {
		return job.Point
	}
	held := space.Action(v.Base)
	for _, i := range v.Coordinates {
		held[i] = job.Action[i]
	}
	if !slices.Equal(held, job.Action) {
		return nil
	}
	return v.restrict(space.Point(job.Action))
}

// rounding returns the error that the latest rewards have from their digits, or from the
// arithmetic that made them, which loses about a hundred times a float64's last place.
func (v *subspace) rounding() float64 {
	const arithmetic = 2e-14
	return max(domain.RoundingError(v.Recent), arithmetic*math.Abs(v.History.Best.Cost))
}

// cost turns a reward into what the model-based methods minimise.
func cost(space *domain.Space, point []float64, reward float64) float64 {
	if math.IsNaN(reward) {
		return math.Inf(1)
	}
	return space.Penalty(point) - reward
}

// objective returns the subspace as the model-based methods see it.
func (s *Search) objective(space *domain.Space, v *subspace) *objective.Objective {
	s.collect(space, v)
	o := &objective.Objective{
		History: &v.History, Lower: v.restrict(space.Lower), Upper: v.restrict(space.Upper),
		Rounding: v.rounding(), Width: s.Probes, Random: s.Random,
	}
	if s.noisy() {
		o.Noise = s.deviation()
	}
	if s.Pool.Loose() && s.Replies.Kind != replies.Outliers {
		s.loosen(o, space, v)
	}
	o.Query = func(parts ...[]float64) ([]float64, error) {
		points := make([][]float64, len(parts))
		for i, part := range parts {
			points[i] = v.extend(part)
		}
		rewards, err := s.rewards(space, points)
		if err != nil {
			return nil, err
		}
		v.Recent = append(v.Recent[max(0, len(v.Recent)-digitsWindow):], rewards...)
		o.Rounding = v.rounding()
		costs := make([]float64, len(points))
		for i, point := range points {
			costs[i] = cost(space, point, rewards[i])
		}
		return costs, nil
	}
	return o
}
