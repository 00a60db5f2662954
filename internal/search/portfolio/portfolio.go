// Package portfolio is the default method. It decides which of the other methods gets the
// next queries, by how many coordinates matter and by which models have predicted fresh
// replies (the term is from Gomes and Selman, "Algorithm Portfolios", 2001).
//
// A search moves by steps, and between two steps its State is all that it knows. So a run
// can be saved and taken up again without repeating its computation.
package portfolio

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/guide"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/race"
	"github.com/violin/violin/internal/search/replies"
)

// Part names a model that an ablation leaves out.
type Part string

// The parts.
const (
	Sparse    Part = "sparse"
	Additive  Part = "additive"
	Local     Part = "local"
	Trend     Part = "trend"
	Survey    Part = "survey"
	Evolution Part = "evolution"
)

// Estimate is the mean value, which is the reward less the penalty, at an action.
type Estimate = race.Estimate

// State is all that a search knows between two steps. The zero value is a new search.
type State struct {
	Replies    replies.State
	Continuous *continuousState
	Mixed      *mixedState
	First      []float64     // the first action that did not fail
	Record     Estimate      // the best reply since the replies were last classified
	Noise      *confirmation // nil unless they are noisy

	Opened    bool // the earlier results have been taken in, or the start evaluated
	Guided    guidedState
	Structure *structureState
	Survey    *surveyState
	Surveyed  bool
	Strays    []pool.Result // those that no subspace has collected
	Found     Estimate      // a record among them, until the search has moved there
	Behind    []float64     // the record before the last long stride
}

// Search is one run.
type Search struct {
	State
	Domain domain.Domain
	Pool   *pool.Pool
	Random *rand.Rand
	Probes int // the least size of a round that can be widened
	Notice func(string)
	// Earlier holds results to start from, the best one last.
	Earlier []pool.Result
	// Class, if set, is the user's. Sign turns its one output into a reward.
	Class guide.Class
	Sign  float64
	// Explore and Small open with a survey. Explore also restarts a descent on residuals or constraints.
	Explore, Small bool
	Without        []Part

	whole      *domain.Space // of the domain, in Free coordinates
	continuous *continuous
	mixed      *mixed
	planned    []pool.Job // in the round that is being made
	fault      error
}

// Step makes some rounds of queries. It reports false once the search has converged.
func (s *Search) Step() (more bool, err error) {
	if s.whole == nil {
		s.whole, s.Pool.Spare, s.Pool.Stray = domain.New(s.Domain, domain.Free), s.spare, s.stray
	}
	switch more = true; {
	case !s.Opened:
		err = s.open()
	case s.guided():
		err = s.stepGuided()
	case s.Structure != nil && !s.Structure.Done:
		more, err = s.stepStructure()
	case s.hasDiscrete():
		more, err = s.stepMixed()
	case s.Survey != nil:
		err = s.stepSurvey()
	case (s.Explore || s.Small) && !s.Surveyed && s.uses(Survey) && surveyable(s.Domain):
		s.beginSurvey()
	default:
		more, err = s.stepContinuous()
	}
	if err == nil && !more {
		err = s.Pool.Drain()
	}
	if s.fault != nil {
		return false, s.fault
	}
	if !errors.Is(err, replies.ErrReclassified) {
		return more, err
	}
	if s.noisy() {
		s.beginRace()
		s.Notice(fmt.Sprintf("the reward is noisy (deviation about %.2g): the best reply is partly luck, so use the recommended action", s.Replies.Deviation))
	} else {
		s.Notice("some replies are outliers: each action is now asked until its replies agree")
	}
	s.Record = Estimate{}
	return true, nil
}

// open evaluates the start, whose reply shows whether there are residuals or constraints.
func (s *Search) open() (err error) {
	if len(s.Domain.Linear) > 0 {
		s.Structure = &structureState{Constrained: true}
	}
	for _, r := range s.Earlier {
		s.share(r)
	}
	s.Opened = true
	var start []float64
	switch v := s.Structure; {
	case len(s.Earlier) == 0 && (v == nil || s.hasDiscrete()):
		_, err = s.rewards(s.whole, [][]float64{s.whole.Start})
	case v != nil && v.Best.Action != nil: // earlier results may lack some of the lists
		start = s.admissible(v.Best.Action)
	case v == nil && s.Class != nil && s.Guided.Search.Told == 0:
		start = s.bestStart()
	}
	if start != nil {
		_, err = s.screen().Rewards(start)
	}
	return err
}

// bestStart returns the best action so far, or the domain's start.
func (s *Search) bestStart() []float64 {
	best := s.Record
	if n := len(s.Earlier); n > 0 && !s.Earlier[n-1].Failed() {
		r := s.Earlier[n-1]
		best = better(best, Estimate{Action: r.Action, Value: r.Reward - s.Domain.Penalty(r.Action)})
	}
	if best.Action == nil {
		return s.Domain.Start
	}
	return best.Action
}

func (s *Search) hasDiscrete() bool {
	for i, integer := range s.Domain.Integer {
		if integer && s.Domain.Lower[i] < s.Domain.Upper[i] {
			return true
		}
	}
	return false
}

func (s *Search) stepContinuous() (more bool, err error) {
	if s.Continuous == nil {
		start := s.bestStart()
		s.Continuous = &continuousState{Start: start, Warm: len(s.Earlier) > 0 && !s.Earlier[len(s.Earlier)-1].Failed() && !slices.Equal(start, s.Record.Action)}
	}
	if s.continuous == nil {
		s.continuous = newContinuous(s, s.whole, s.Continuous)
	}
	return s.continuous.step()
}

func (s *Search) screen() replies.Screen {
	return replies.Screen{State: &s.Replies, Oracle: s.ask, Space: s.whole}
}

func (s *Search) noisy() bool { return s.Replies.Kind == replies.Noisy }

func (s *Search) uses(p Part) bool { return !slices.Contains(s.Without, p) }

// rewards evaluates points of a space, and notes the best reply.
func (s *Search) rewards(space *domain.Space, points [][]float64) ([]float64, error) {
	actions := make([][]float64, len(points))
	for i, point := range points {
		actions[i] = space.Action(point)
	}
	rewards, err := s.screen().Rewards(actions...)
	for i, reward := range rewards {
		s.note(actions[i], reward)
	}
	return rewards, err
}

// note keeps the best reply.
func (s *Search) note(action []float64, reward float64) {
	if math.IsNaN(reward) {
		return
	}
	reply, old := Estimate{Action: action, Value: reward - s.Domain.Penalty(action)}, s.Record
	if s.First == nil {
		s.First = action
	}
	if s.Record = better(old, reply); s.Noise != nil {
		s.Noise.Lucky = better(s.Noise.Lucky, reply)
	}
	if s.Pool.Loose() && old.Action != nil && reply.Value > old.Value && floats.Distance(s.whole.Point(action), s.whole.Point(old.Action), 2) > leastSpare/10 {
		s.Behind = old.Action
	}
}

// book counts a result that did not pass the screen.
func (s *Search) book(r pool.Result) {
	s.Replies.Asked++
	s.Replies.Remember(r.Action, r.Reward)
	s.note(r.Action, r.Reward)
}

func better(old, reply Estimate) Estimate {
	if old.Action == nil || reply.Value > old.Value {
		return reply
	}
	return old
}

// Coordinates returns those that the reward has been seen to depend on.
func (s *Search) Coordinates() []int {
	if s.Continuous == nil {
		return nil
	}
	return s.Continuous.Climber.Coordinates()
}
