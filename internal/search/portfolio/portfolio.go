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

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/race"
	"github.com/violin/violin/internal/search/replies"
)

// Part names a model that an ablation leaves out.
type Part string

// The parts.
const (
	Sparse   Part = "sparse"
	Additive Part = "additive"
	Local    Part = "local"
	Trend    Part = "trend"
)

// Known is a result from before the search. Its reward is NaN if it failed.
type Known struct {
	Action []float64
	Reward float64
}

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
}

// Search is one run.
type Search struct {
	State
	Domain domain.Domain
	Oracle domain.Oracle // of actions
	Random *rand.Rand
	Probes int // the least size of a round that can be widened
	Notice func(string)
	// Earlier holds results to start from, the best one last.
	Earlier []Known
	Without []Part

	whole      *domain.Space // of the domain, in Free coordinates
	continuous *continuous
	mixed      *mixed
}

// Step makes some rounds of queries. It reports false once the search has converged.
func (s *Search) Step() (more bool, err error) {
	if s.whole == nil {
		s.whole = domain.New(s.Domain, domain.Free)
	}
	if s.Mixed != nil || s.Continuous == nil && s.hasDiscrete() {
		more, err = s.stepMixed()
	} else {
		more, err = s.stepContinuous()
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
		s.Continuous = &continuousState{Start: s.Domain.Start}
		if n := len(s.Earlier); n > 0 && !math.IsNaN(s.Earlier[n-1].Reward) {
			s.Continuous.Start, s.Continuous.Warm = s.Earlier[n-1].Action, true
		}
	}
	if s.continuous == nil {
		s.continuous = newContinuous(s, s.whole, s.Continuous)
	}
	return s.continuous.step()
}

func (s *Search) screen() replies.Screen {
	return replies.Screen{State: &s.Replies, Oracle: s.Oracle, Space: s.whole}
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
		if math.IsNaN(reward) {
			continue
		}
		reply := Estimate{Action: actions[i], Value: reward - s.Domain.Penalty(actions[i])}
		if s.First == nil {
			s.First = reply.Action
		}
		if s.Record = better(s.Record, reply); s.Noise != nil {
			s.Noise.Lucky = better(s.Noise.Lucky, reply)
		}
	}
	return rewards, err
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
