package actorcritic

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/rl/internal/fitting"
)

const (
	criticRate = 1e-3
	// valueShare is the share of the nets that their moving average, which rollouts end in, takes at each update.
	valueShare = 0.05
	// wariness puts the value between the mean of the two nets, at 0, and the lesser, at 1. The
	// policy seeks out their errors, and their difference is a measure of those.
	wariness = 0.5
	// A few trajectories leave the value's slope across them free, and that slope is what
	// the policy follows. So the nets see states through noise, in standard deviations, that
	// narrows with the root of the real steps. It is
	// no wider than a batch's doubt, since a model that is sure covers the states itself, and may need a sharp value.
	mostBlur, blurTimesRootSteps = 0.25, 9.0
)

func blurAfter(steps int) float64 { return min(mostBlur, blurTimesRootSteps/math.Sqrt(float64(steps))) }

// critic is two nets of the value. Without layer normalisation, a rollout that leaves the
// data finds ever larger values there, and they diverge.
type critic [2]fitting.Net

func (s *Settings) newCritic(g *expr.Graph) (c critic) {
	for i := range c {
		c[i] = fitting.Normalized(g, s.Policy.Net.Dim, []int{s.Width, s.Width})
		// As the policy improves, all values rise together. The last bias should take that up.
		if params := c[i].Params; params != nil {
			params[len(params)-1].RateScale = s.valueUnit()
		}
	}
	return c
}

func (c critic) weights() fitting.Weights { return fitting.Join(c[0].Weights, c[1].Weights) }

// value takes states in columns.
func (c critic) value(states expr.Value) expr.Value {
	x, y := c[0].Apply(states), c[1].Apply(states)
	return x.Add(y).Sub(x.Sub(y).Abs().Mul(wariness)).Mul(0.5)
}

// valueUnit is the number of reward units in one of the nets': the standard deviation of a sum of independent rewards.
func (s *Settings) valueUnit() float64 { return 1 / math.Sqrt(1-s.Discount) }

// criticLoss takes the fields of a [batch], and the blur.
func (s *Settings) criticLoss() loss {
	g, count := expr.New(tensor.Float32), s.Horizon*s.columns()
	c := s.newCritic(g)
	states, returns := g.Input("states", s.Policy.Net.Dim, count), g.Input("returns", count)
	cuts, doubt, blur := g.Input("cuts"), g.Input("doubt"), g.Input("blur")
	// Each cut passes the blur on to the returns before it, so the cuts of a column share its variance.
	blurred := states.Add(g.RandomNormal(states.Shape()...).Mul(blur.Minimum(doubt).Div(cuts.Sqrt())))
	errs := c[0].Apply(blurred).Sub(returns).Square().Add(c[1].Apply(blurred).Sub(returns).Square())
	return newLoss(c.weights(), valueShare, []expr.Value{states, returns, cuts, doubt, blur}, errs.Mean())
}
