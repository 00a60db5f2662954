// Package discrete holds the formulas of a choice.Space, for a policy that is being trained.
package discrete

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/choice"
)

// temperature is that of the softmax that gives each value a chance. Scores at their
// two bounds then have odds of e^4, so a settled choice can still change.
const temperature = 0.5

// Space adds the formulas to the description of the actions.
type Space struct{ choice.Space }

// OneHot is Encode of Choose, within a graph. A choice has no derivative; Rival gives it one.
func (s Space) OneHot(b *ir.Builder, scores *ir.Node) *ir.Node {
	return s.eachDiscrete(b, scores, func(action int, scores *ir.Node) *ir.Node {
		return b.Apply(ir.Equal, b.Const(s.Values(action), scores.Shape), s.chosen(b, action, scores))
	})
}

// Rival is OneHot, but for one discrete action, which takes the value that has the highest draw among
// all that lost. The draws lie between 0 and 1, one for each score.
//
// Over the draws, weight times the rival's gain is on average the gain of drawing each action in turn
// from a softmax of its scores. So that product's gradient ranks values by what they really earn.
// The straight-through estimate would extrapolate in a line from the winner, and favour the extremes.
func (s Space) Rival(b *ir.Builder, scores, draws *ir.Node) (encoded, weight *ir.Node) {
	var discrete []float64
	for i := range s.Low {
		mark := 0.0
		if s.IsDiscrete(i) {
			mark = 1
		}
		discrete = append(discrete, slices.Repeat([]float64{mark}, s.Scores(i))...)
	}
	winners := s.OneHot(b, scores)
	lost := b.Apply(ir.Select, b.Const(discrete, scores.Shape), b.Sub(b.Scalar(1), b.Detach(winners)), b.Scalar(0))
	draws = b.Mul(lost, draws)
	picked := b.Mul(lost, b.Apply(ir.Equal, draws, b.ReduceAxes(ir.ReduceMax, draws, 0)))
	chances := s.eachDiscrete(b, scores, func(_ int, scores *ir.Node) *ir.Node { return b.Softmax(b.Scale(1/temperature, scores), 0) })
	return s.OneHot(b, b.Add(winners, b.Scale(2, picked))), b.Mul(b.Total(lost), b.Total(b.Mul(picked, chances)))
}

func (s Space) chosen(b *ir.Builder, action int, scores *ir.Node) *ir.Node {
	highest := b.Apply(ir.Equal, scores, b.ReduceAxes(ir.ReduceMax, scores, 0))
	candidates := b.Apply(ir.Select, highest, b.Const(s.Values(action), scores.Shape), b.Scalar(s.High[action]))
	return b.Neg(b.ReduceAxes(ir.ReduceMax, b.Neg(candidates), 0))
}

// Decode undoes Encode, within a graph.
func (s Space) Decode(b *ir.Builder, encoded *ir.Node) *ir.Node {
	return s.eachDiscrete(b, encoded, func(action int, oneHot *ir.Node) *ir.Node {
		return b.ReduceAxes(ir.Sum, b.Mul(oneHot, b.Const(s.Values(action), oneHot.Shape)), 0)
	})
}

// eachDiscrete replaces the part of a vector of scores that belongs to each discrete action.
func (s Space) eachDiscrete(b *ir.Builder, vector *ir.Node, replace func(action int, part *ir.Node) *ir.Node) *ir.Node {
	if s.Continuous() {
		return vector
	}
	parts, first := make([]*ir.Node, len(s.Low)), 0
	for i := range parts {
		if parts[i] = b.Slice(vector, 0, first, 1, s.Scores(i)); s.IsDiscrete(i) {
			parts[i] = replace(i, parts[i])
		}
		first += s.Scores(i)
	}
	return b.Concat(0, parts...)
}
