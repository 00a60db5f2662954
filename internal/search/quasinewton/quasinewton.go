// Package quasinewton maximises a reward of many coordinates by limited-memory BFGS on
// finite differences, which it takes only where a sparse linear model says that they matter.
//
// A sketch, which is slopes along random orthogonal directions, finds where the gradient
// lies: in a few coordinates, in a small subspace, or everywhere. A climb is the ascent
// from one start to a local maximum. A restart begins a new climb near the best point.
package quasinewton

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// firstRetry is how far from a start that failed the next try may lie. It doubles.
	firstRetry = 0.05
	// mostInRound and mostElements bound a round's points and their coordinates in all,
	// so that its memory stays small.
	mostInRound, mostElements = 256, 1 << 21
)

// State is all that a search knows between two steps.
type State struct {
	Free      []int // the coordinates that can move
	Precision precision
	Basis     basis
	Subspaces int     // the random subspaces tried so far
	Origin    float64 // the first value, which gains are measured from
	Smoothed  bool    // a wide stencil has interrupted a climb
	Restarts  int
	Misled    int // the guesses in a row that have lost to the line search
	Best      spot
	Probed    spot // the best point that served only for a difference
	Climb     climbState
}

// Search is one run. Its space has Free coordinates.
type Search struct {
	*State
	Space   *domain.Space
	Oracle  domain.Oracle
	Random  *rand.Rand
	Probes  int  // the least size of a round that can be widened
	Workers int  // that would be idle between two small batches
	Noisy   bool // one action gives different rewards
	Dense   bool // fit no sparse model, for an ablation
	// Impatient ends a calibration whose first line is level, which Precision.Level then says.
	Impatient bool
	// Guess, if set, returns a point that a model expects to be best, given the gradient at another, or nil.
	Guess func(point, gradient []float64) ([]float64, error)

	blocked []float64 // the failure just beyond the last line search's result, or nil
}

// spot is a point that has been evaluated.
type spot struct {
	Point  []float64
	Reward float64 // without the penalty, or NaN
	Value  float64 // with it, or -Inf
}

// Start evaluates a point, or ever further ones until an evaluation succeeds. If beside
// is set, it takes a point very near the given one instead.
func (s *Search) Start(point []float64, beside bool) error {
	*s.State = State{Free: s.Space.Free(), Best: spot{Value: math.Inf(-1)}}
	if beside {
		point = s.neighbour(point, firstSpacing)
	}
	here, err := s.visit(point)
	for reach := firstRetry; err == nil && math.IsNaN(here.Reward); reach = min(2*reach, 1) {
		if len(s.Free) == 0 {
			return errors.New("the only feasible action failed")
		}
		here, err = s.visit(s.neighbour(point, reach))
	}
	s.Origin, s.Climb = here.Value, climbState{Here: here}
	return err
}

// Offer makes a point that another method has found the best, if it is.
func (s *Search) Offer(point []float64) error {
	_, err := s.visit(point)
	return err
}

// Adopt makes a point whose value is known the best, and climbs on from there if move is set.
func (s *Search) Adopt(point []float64, value float64, move bool) {
	if s.Best = (spot{point, value + s.Space.Penalty(point), value}); move {
		s.Climb = climbState{Here: s.Best}
	}
}

// Coordinates returns those that the reward has been seen to depend on.
func (s *State) Coordinates() []int { return slices.Clone(s.Basis.Coordinates) }

func (s *Search) neighbour(point []float64, reach float64) []float64 {
	point = slices.Clone(point)
	for _, i := range s.Free {
		low, high := max(point[i]-reach, s.Space.Lower[i]), min(point[i]+reach, s.Space.Upper[i])
		point[i] = low + (high-low)*s.Random.Float64()
	}
	return point
}

func (s *Search) visit(point []float64) (spot, error) {
	spots, err := s.visitAll(point)
	if err != nil {
		return spot{}, err
	}
	return spots[0], nil
}

// visitAll evaluates points as candidates for the best.
func (s *Search) visitAll(points ...[]float64) ([]spot, error) {
	rewards, err := s.Oracle(points...)
	if err != nil {
		return nil, err
	}
	spots := make([]spot, len(points))
	for i, point := range points {
		if spots[i] = s.spotAt(point, rewards[i]); spots[i].Value > s.Best.Value {
			s.Best = spots[i]
		}
	}
	return spots, nil
}

func (s *Search) spotAt(point []float64, reward float64) spot {
	if math.IsNaN(reward) {
		return spot{point, reward, math.Inf(-1)}
	}
	return spot{point, reward, reward - s.Space.Penalty(point)}
}

// probe evaluates count points, made only as their round needs them.
func (s *Search) probe(count int, point func(i int) []float64) ([]float64, error) {
	size := max(s.Probes, min(mostInRound, 1+mostElements/s.Space.Dim()))
	rewards := make([]float64, 0, count)
	for first := 0; first < count; first += size {
		points := make([][]float64, min(size, count-first))
		for i := range points {
			points[i] = point(first + i)
		}
		round, err := s.Oracle(points...)
		if err != nil {
			return nil, err
		}
		for i, point := range points {
			if probed := s.spotAt(point, round[i]); s.Probed.Point == nil || probed.Value > s.Probed.Value {
				s.Probed = probed
			}
		}
		rewards = append(rewards, round...)
	}
	return rewards, nil
}

// signs returns a random direction of ±1 in the free coordinates.
func (s *Search) signs() []float64 {
	direction := make([]float64, s.Space.Dim())
	for _, i := range s.Free {
		direction[i] = float64(2*s.Random.IntN(2) - 1)
	}
	return direction
}

// centre returns a spot at or beside here, from which every coordinate can move
// by reach either way.
func (s *Search) centre(here spot, reach float64) (spot, error) {
	inside := s.Space.Inside(here.Point, func(int) float64 { return reach })
	if floats.Equal(inside, here.Point) {
		return here, nil
	}
	return s.visit(inside)
}
