// Package sqp minimises a cost plus a sum of squared residuals, under constraints that come
// with each reply, by sequential quadratic programming without derivatives.
//
// It models every number of a reply from the nearest trials, as DFO-LS models residuals (Cartis,
// Fiala, Marteau and Roberts, 2019) and COBYQA constraints (Ragonneau and Zhang, 2022). The models
// have curvature and higher terms, so a step, which solves the whole modelled problem in a trust
// region, can follow a curved valley or constraint. A step is one query. Others go to probes only
// when doubt about the slopes could undo the step's gain, and to check a point before it is
// called converged.
package sqp

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// MostCoordinates bounds the free coordinates, as a step's time grows with their cube.
	MostCoordinates = 400
	// DefaultTolerance is the violation that counts as feasible.
	DefaultTolerance = 1e-8

	// mostRetries follow descents that end infeasible or suspect.
	mostRetries = 4
	// A descent that lowers the best total by the share realGain of it has found another minimum.
	realGain = 1e-6
	// A descent that was taken up again must gain this share to be taken up once more.
	worthResuming = 0.05
	// firstReach is how far a second start lies from the first, in units. It doubles up to mostReach.
	firstReach, mostReach = 0.25, 2
)

// ErrTooLarge says that there are more than MostCoordinates.
var ErrTooLarge = fmt.Errorf("residuals and constraints are modelled in at most %d free parameters", MostCoordinates)

// Outcome is how a descent ended.
type Outcome int

// The outcomes.
const (
	Running Outcome = iota
	// Converged is at a feasible point where short differences show that no step gains.
	Converged
	// Stalled is at a feasible point where noise, a kink, a plateau or failures stop the models.
	Stalled
	// Infeasible is without any feasible point.
	Infeasible
)

// State is all that a search knows between two steps. The zero value is a new search.
type State struct {
	// Best is the feasible trial with the least total, or else the one with the least violation.
	// It has no point until an evaluation succeeds.
	Best Trial
	// Outcome is that of the descent that found it.
	Outcome Outcome

	Descent *descentState
	Given   []Trial // results from elsewhere, which the next step takes in
	Before  Trial   // the best when the descent began
	Starts  int     // the points that descents were to start from
	Idle    int     // descents in a row that gained nothing
	Suspect bool    // that descent ended on a plateau, or stalled without noise
	Ended   bool
}

// Search is one run. Its coordinates should be the user's own, as it takes their sizes from their values.
type Search struct {
	*State
	Start, Lower, Upper []float64
	Linear              []Linear // every query meets them, and the bounds
	Tolerance           float64  // the violation that counts as feasible; 0 is DefaultTolerance
	Restarts            int      // descents from random starts that must gain nothing before the search ends
	Width               int      // the least size of a round that can be widened
	Random              *rand.Rand
	// Query returns the reply at each point. An error ends the step.
	Query func(points ...[]float64) ([]Reply, error)
}

func (s *Search) region() region { return region{s.Lower, s.Upper, s.Linear} }

// Feasible reports whether a reply meets its constraints to the tolerance.
func (s *Search) Feasible(r Reply) bool {
	if s.Tolerance == 0 {
		return r.Violation() <= DefaultTolerance
	}
	return r.Violation() <= s.Tolerance
}

// better reports whether a reply that has not failed beats a trial by a share of its value.
func (s *Search) better(r Reply, old Trial, share float64) bool {
	switch {
	case old.Point == nil:
		return true
	case s.Feasible(old.Reply):
		return s.Feasible(r) && r.Total() < old.Total()-share*math.Abs(old.Total())
	}
	return s.Feasible(r) || r.Violation() < (1-share)*old.Violation()
}

// Observe takes a result from elsewhere, between two steps. It teaches the models, and the descent
// goes on from it if it is the best. One outside the bounds or linear constraints, or after
// the end, is ignored.
func (s *Search) Observe(t Trial) error {
	r := s.region()
	if err := r.check(len(t.Point)); err != nil || s.Ended {
		return err
	}
	if !slices.Equal(r.clip(slices.Clone(t.Point)), t.Point) || !r.frame(t.Point, s.sizes(t.Point)).holds(t.Point) {
		return nil
	}
	if err := s.note(t); err != nil {
		return err
	}
	s.Given = append(s.Given, t)
	return nil
}

func (s *Search) note(t Trial) error {
	if t.Failed() {
		return nil
	}
	if have, want := t.lengths(), s.Best.lengths(); s.Best.Point != nil && have != want {
		return fmt.Errorf("a reply has %d residuals, %d inequalities and %d equalities, but an earlier one had %d, %d and %d", have[0], have[1], have[2], want[0], want[1], want[2])
	}
	if s.better(t.Reply, s.Best, 0) {
		s.Best = t
	}
	return nil
}

func (s *Search) evaluate(points ...[]float64) ([]Trial, error) {
	replies, err := s.Query(points...)
	if err != nil {
		return nil, err
	}
	trials := make([]Trial, len(points))
	for i, point := range points {
		trials[i] = Trial{point, replies[i]}
		if err := s.note(trials[i]); err != nil {
			return nil, err
		}
	}
	return trials, nil
}

// Step makes one round of queries, or none. It reports false once the search has ended.
func (s *Search) Step() (more bool, err error) {
	switch {
	case s.Ended:
		return false, nil
	case s.Descent == nil:
		err = s.begin()
		return err == nil, err
	}
	d := &descent{Search: s, descentState: s.Descent}
	outcome, err := d.step()
	if err != nil || outcome == Running {
		return err == nil, err
	}
	s.end(d, outcome)
	return !s.Ended, nil
}

// begin evaluates a start, and begins a descent unless that fails.
func (s *Search) begin() error {
	r := s.region()
	if err := r.check(len(s.Start)); err != nil {
		return err
	}
	if len(r.free()) > MostCoordinates {
		return ErrTooLarge
	}
	if s.Starts == 0 && s.Best.Point != nil { // from Observe
		s.Starts, s.Descent = 1, s.newDescent(s.Best, s.sizes(s.Best.Point))
		return nil
	}
	point := r.clip(slices.Clone(s.Start))
	sizes := s.sizes(point)
	if s.Starts > 0 {
		s.scatter(point, sizes)
		sizes = s.sizes(r.clip(point))
	}
	point, err := r.project(point, sizes)
	if err != nil {
		return err
	}
	before := s.Best
	trials, err := s.evaluate(point)
	if err != nil {
		return err
	}
	if s.Starts++; !trials[0].Failed() {
		s.Before, s.Descent = before, s.newDescent(trials[0], sizes)
	} else if _, rank := r.frame(point, sizes).basis(); rank == 0 {
		return errors.New("the only feasible action failed")
	}
	return nil
}

// scatter moves a start at random, and further each time. An open range is searched by factors, as
// the guess of a rate or an amplitude is usually wrong by one, and every third time by steps.
func (s *Search) scatter(point, sizes []float64) {
	reach := min(firstReach*math.Pow(2, float64(s.Starts)), mostReach)
	for i, x := range point {
		switch half := s.Upper[i]/2 - s.Lower[i]/2; {
		case !math.IsInf(half, 1):
			low, high := max(x-reach*half, s.Lower[i]), min(x+reach*half, s.Upper[i])
			share := s.Random.Float64()
			point[i] = (1-share)*low + share*high
		case x != 0 && s.Starts%3 != 0:
			point[i] *= math.Exp(reach * s.Random.NormFloat64())
		default:
			point[i] += reach * max(sizes[i], 1) * s.Random.NormFloat64()
		}
	}
}

// end follows a descent, and decides whether another will. One that has stalled, or has left
// a better point behind, is first taken up again from the best point with new models.
func (s *Search) end(d *descent, outcome Outcome) {
	gained := s.better(s.Best.Reply, s.Before, realGain)
	if gained && s.Feasible(s.Best.Reply) && d.strayed() {
		outcome = Stalled
	}
	fruitful := !d.Resumed || s.Best.Total() < d.First-worthResuming*math.Abs(d.First)
	if gained && outcome == Stalled && fruitful && !d.Noise.Found {
		s.Descent = s.newDescent(s.Best, d.freshSizes(s.Best.Point))
		s.Descent.Resumed = true
		return
	}
	if s.Idle++; gained {
		s.Idle, s.Outcome, s.Suspect = 0, outcome, d.flat || outcome == Stalled && !d.Noise.Found
	} else if outcome == Converged && !d.strayed() {
		s.Outcome = Converged
	}
	patience := s.Restarts
	if d.exact && len(d.Centre.Residuals) > 0 { // nothing is lower
		patience, s.Suspect = 0, false
	}
	if !s.Feasible(s.Best.Reply) {
		s.Outcome = Infeasible
	}
	if s.Suspect || s.Outcome == Infeasible {
		patience = max(patience, mostRetries)
	}
	_, rank := s.region().frame(s.Best.Point, s.Descent.Sizes).basis()
	s.Descent, s.Ended = nil, s.Idle >= patience || rank == 0
}
