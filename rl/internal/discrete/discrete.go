// Package discrete holds the formulas of a choice.Space, for a policy that is being trained.
package discrete

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/choice"
)

// temperature is that of the softmax that gives each value a chance. Scores at their two
// bounds then have odds of only about 4, so a value that has lost everywhere can still come back.
const temperature = 1.5

// Space adds the formulas to the description of the actions. They take a sample in each column.
type Space struct{ choice.Space }

// OneHot is Encode of Choose, within a graph. A choice has no derivative; Rival gives it one.
func (s Space) OneHot(scores expr.Value) expr.Value {
	return s.eachDiscrete(scores, func(action int, scores expr.Value) expr.Value {
		values := s.values(scores.Graph(), action)
		return values.Equal(expr.Select(scores.Equal(scores.Max(0, expr.Keep)), values, s.High[action]).Min(0, expr.Keep)).Float()
	})
}

func (s Space) values(g *expr.Graph, action int) expr.Value {
	return g.Vector(s.Values(action)...).Unsqueeze(1)
}

// Rival is OneHot, but for one discrete action, which takes the value that has the highest draw among
// all that lost. The draws lie between 0 and 1, one for each score.
//
// Over the draws, weight times the rival's gain is on average the gain of drawing each action in turn
// from a softmax of its scores. So that product's gradient ranks values by what they really earn.
// The straight-through estimate would extrapolate in a line from the winner, and favour the extremes.
func (s Space) Rival(scores, draws expr.Value) (encoded, weight expr.Value) {
	var discrete []float64
	for i := range s.Low {
		mark := 0.0
		if s.IsDiscrete(i) {
			mark = 1
		}
		discrete = append(discrete, slices.Repeat([]float64{mark}, s.Scores(i))...)
	}
	winners := s.OneHot(scores)
	lost := expr.Select(scores.Graph().Vector(discrete...).Unsqueeze(1).Bool(), winners.StopGradient().Neg().Add(1), 0)
	draws = lost.Mul(draws)
	picked := lost.Mul(draws.Equal(draws.Max(0, expr.Keep)))
	chances := s.eachDiscrete(scores, func(_ int, scores expr.Value) expr.Value { return scores.Div(temperature).Softmax(0) })
	return s.OneHot(winners.Add(picked.Mul(2))), lost.Sum(0).Mul(picked.Mul(chances).Sum(0))
}

// Decode undoes Encode, within a graph.
func (s Space) Decode(encoded expr.Value) expr.Value {
	return s.eachDiscrete(encoded, func(action int, oneHot expr.Value) expr.Value {
		return oneHot.Mul(s.values(oneHot.Graph(), action)).Sum(0, expr.Keep)
	})
}

// eachDiscrete replaces the rows of the scores that belong to each discrete action.
func (s Space) eachDiscrete(scores expr.Value, replace func(action int, part expr.Value) expr.Value) expr.Value {
	if s.Continuous() {
		return scores
	}
	parts, first := make([]expr.Value, len(s.Low)), 0
	for i := range parts {
		if parts[i] = scores.Slice(0, first, first+s.Scores(i)); s.IsDiscrete(i) {
			parts[i] = replace(i, parts[i])
		}
		first += s.Scores(i)
	}
	return expr.Concat(0, parts[0], parts[1:]...)
}
