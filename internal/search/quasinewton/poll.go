package quasinewton

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A poll has pollSizes steps, from firstPoll down by the ratio pollRatio to 1e-7 of a unit.
	pollSizes, firstPoll, pollRatio = 6, 0.3, 20
	// mostStrides bounds the doublings and halvings of one coordinate's move.
	mostStrides = 50
	// lastPlaces is the share of a value that the arithmetic which made it may have lost.
	lastPlaces = 1e-13
)

// Poll moves each coordinate of the best point both ways, by steps of every size, and
// follows the moves that gain. It returns the gain. This is compass search (Kolda, Lewis and
// Torczon, "Optimization by Direct Search", 2003). It needs no gradient, so it gets on at
// kinks, where a move of all the coordinates at once only loses.
func (s *Search) Poll(coordinates []int) (gain float64, err error) {
	before := s.Best.Value
	for k := range pollSizes {
		if err := s.sweep(coordinates, firstPoll/math.Pow(pollRatio, float64(k))); err != nil {
			return 0, err
		}
	}
	return s.Best.Value - before, nil
}

// AdoptProbe makes a point that served only for a difference the best, if it is.
func (s *State) AdoptProbe() {
	if s.Probed.Point != nil && s.Probed.Value > s.Best.Value {
		s.Best = s.Probed
	}
}

// sweep polls with one size of step. It follows the moves that gained, the best first, and
// those that failed where the opposite one lost, as the reward may rise up to the failures.
func (s *Search) sweep(coordinates []int, size float64) error {
	type move struct {
		coordinate  int
		step, value float64
	}
	base, moves := s.Best, make([]move, 2*len(coordinates))
	for j := range moves {
		i := coordinates[j/2]
		moves[j] = move{coordinate: i, step: float64(1-j%2*2) * size}
		if s.Space.Unbounded(i) {
			moves[j].step *= max(1, math.Abs(base.Point[i]))
		}
	}
	point := func(j int) []float64 { return s.shifted(base.Point, moves[j].coordinate, moves[j].step) }
	rewards, err := s.probe(len(moves), point)
	if err != nil {
		return err
	}
	for j := range moves {
		moves[j].value = s.spotAt(point(j), rewards[j]).Value
	}
	var worth []move
	for j, m := range moves {
		if opposite := j ^ 1; clearlyAbove(m.value, base.Value) || math.IsNaN(rewards[j]) && !math.IsNaN(rewards[opposite]) && clearlyAbove(base.Value, moves[opposite].value) {
			worth = append(worth, m)
		}
	}
	slices.SortStableFunc(worth, func(a, b move) int { return cmp.Compare(b.value, a.value) })
	for _, m := range worth {
		if err := s.stride(m.coordinate, m.step, size/pollRatio); err != nil {
			return err
		}
	}
	return nil
}

// stride moves one coordinate of the best point while that gains. The step doubles until
// an evaluation fails, and then halves, down to the least.
func (s *Search) stride(i int, step, least float64) error {
	growth := 2.0
	for k := 0; k < mostStrides && math.Abs(step) >= least; k++ {
		before := s.Best
		next, err := s.visit(s.shifted(before.Point, i, step))
		switch {
		case err != nil:
			return err
		case math.IsNaN(next.Reward):
			growth = 0.5
		case !clearlyAbove(next.Value, before.Value):
			return nil
		}
		step *= growth
	}
	return nil
}

func (s *Search) shifted(point []float64, i int, by float64) []float64 {
	point = nudged(point, i, by)
	s.Space.Project(point)
	return point
}

func clearlyAbove(x, y float64) bool { return x-y > lastPlaces*math.Abs(y) }
