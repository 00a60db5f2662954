// Package choice lets a policy with continuous outputs take discrete actions.
//
// A discrete action has a score between -1 and 1 for each of its values, and takes the
// value with the highest. A model sees it as a one-hot vector. A continuous action is
// its own score, and is seen as it is.
package choice

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// MostValues is the most values that a discrete action may have.
const MostValues = 1000

// Space describes the actions. Discrete, unless it is nil, marks those that are whole numbers.
type Space struct {
	Low, High []float64
	Discrete  []bool
}

// Check returns an error unless each action has a value. There must be as many lower bounds as upper ones.
func (s Space) Check() error {
	if s.Discrete != nil && len(s.Discrete) != len(s.Low) {
		return fmt.Errorf("%d actions have bounds, but %d are marked as discrete or not", len(s.Low), len(s.Discrete))
	}
	for i, low := range s.Low {
		switch high := s.High[i]; {
		case !(low <= high) || math.IsInf(low, 1) || math.IsInf(high, -1):
			return fmt.Errorf("action %d has the bounds %v and %v, between which no number lies", i, low, high)
		case s.IsDiscrete(i) && (low != math.Trunc(low) || high != math.Trunc(high) || high-low >= MostValues):
			return fmt.Errorf("action %d is discrete, so its bounds must be whole numbers that span at most %d values, not %v and %v", i, MostValues, low, high)
		}
	}
	return nil
}

// Continuous reports whether no action is discrete.
func (s Space) Continuous() bool { return !slices.Contains(s.Discrete, true) }

// IsDiscrete reports whether an action is a whole number.
func (s Space) IsDiscrete(action int) bool { return s.Discrete != nil && s.Discrete[action] }

// Scores returns the number of an action's scores.
func (s Space) Scores(action int) int {
	if s.IsDiscrete(action) {
		return int(s.High[action]-s.Low[action]) + 1
	}
	return 1
}

// Bounds returns the bounds of the scores.
func (s Space) Bounds() (low, high []float64) {
	for i := range s.Low {
		least, most := s.Low[i], s.High[i]
		if s.IsDiscrete(i) {
			least, most = -1, 1
		}
		for range s.Scores(i) {
			low, high = append(low, least), append(high, most)
		}
	}
	return low, high
}

// Choose returns the actions that the scores select. The lowest value wins a tie.
func (s Space) Choose(scores []float64) []float64 {
	if s.Continuous() {
		return scores
	}
	actions := make([]float64, len(s.Low))
	for i := range actions {
		if actions[i] = scores[0]; s.IsDiscrete(i) {
			actions[i] = s.Low[i] + float64(floats.MaxIdx(scores[:s.Scores(i)]))
		}
		scores = scores[s.Scores(i):]
	}
	return actions
}

// Encode returns the actions as a model sees them.
func (s Space) Encode(actions []float64) (encoded []float64) {
	if s.Continuous() {
		return actions
	}
	for i, action := range actions {
		part := make([]float64, s.Scores(i))
		if !s.IsDiscrete(i) {
			part[0] = action
		} else if at := slices.Index(s.Values(i), action); at >= 0 {
			part[at] = 1
		}
		encoded = append(encoded, part...)
	}
	return encoded
}

// Values returns those of a discrete action.
func (s Space) Values(action int) []float64 {
	values := make([]float64, s.Scores(action))
	for i := range values {
		values[i] = s.Low[action] + float64(i)
	}
	return values
}
