package portfolio

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/search/race"
	"github.com/violin/violin/internal/search/replies"
)

const (
	// An entry of the race gets at least leastReplies. Their number grows with the root of the
	// queries so far, and at last in proportion, so that the standard error keeps falling.
	leastReplies, rootShare, linearShare = 5, 0.45, 1.0 / 60
	// searchPerReply queries go to the search between two entries, for each such reply.
	searchPerReply = 7
	// A single reply is entered if it lies so many deviations above the leader's mean.
	surprising = 3
)

// confirmation is how a search under noise comes by its recommendation.
type confirmation struct {
	Race  *race.Race
	Due   int      // the count of queries at which the next action is entered
	Lucky Estimate // the best single reply since the last
}

// beginRace follows the discovery of noise, with the replies that showed it.
func (s *Search) beginRace() {
	s.Noise = &confirmation{Race: race.New(s.First), Due: s.Replies.Asked + searchPerReply*leastReplies/2}
	witness := s.Replies.Witness
	s.Noise.Race.Add(witness.Action, s.values(witness.Action, witness.Rewards))
	s.Noise.Lucky = s.Record
}

func (s *Search) values(action, rewards []float64) []float64 {
	values := make([]float64, len(rewards))
	for i, reward := range rewards {
		values[i] = reward - s.Domain.Penalty(action)
	}
	return values
}

// deviation returns that of one reply near the recommended action.
func (s *Search) deviation() float64 {
	if s.Noise != nil && s.Noise.Race.Deviation() > 0 {
		return s.Noise.Race.Deviation()
	}
	return s.Replies.Deviation
}

func (s *Search) due() bool { return s.Noise != nil && s.Replies.Asked >= s.Noise.Due }

// confirm enters the action that the search now believes best, and any that has given a reply
// too good to be chance. It does so at intervals, as it cannot know when the budget ends.
func (s *Search) confirm(plan []float64) error {
	n, asked := s.Noise, float64(s.Replies.Asked)
	count := int(max(leastReplies, rootShare*math.Sqrt(asked), linearShare*asked))
	sample := func(action []float64, count int) ([]float64, error) {
		rewards, err := s.screen().Rewards(slices.Repeat([][]float64{action}, count)...)
		return s.values(action, rewards), err
	}
	if err := n.Race.Challenge(sample, plan, count, true); err != nil {
		return err
	}
	if n.Lucky.Action != nil && n.Lucky.Value > n.Race.Best().Value+surprising*s.deviation() {
		if err := n.Race.Challenge(sample, n.Lucky.Action, count, false); err != nil {
			return err
		}
	}
	n.Lucky, n.Due = Estimate{}, s.Replies.Asked+searchPerReply*count
	return nil
}

// Recommended returns the action to use, or none if that is the one with the best reply.
func (s *Search) Recommended() Estimate {
	switch {
	case s.Noise != nil:
		return s.Noise.Race.Best()
	case s.Replies.Kind == replies.Outliers:
		return s.Record
	}
	return Estimate{}
}
