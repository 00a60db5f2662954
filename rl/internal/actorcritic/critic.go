package actorcritic

import (
	"math"

	"github.com/violin/violin/internal/compiler/ir"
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
	// narrows with the root of the real steps.
	mostBlur, blurTimesRootSteps = 0.25, 9
)

func blurAfter(steps int) float64 { return min(mostBlur, blurTimesRootSteps/math.Sqrt(float64(steps))) }

// critic is two nets of the value. Without layer normalisation, a rollout that leaves the
// data finds ever larger values there, and they diverge.
type critic [2]fitting.Net

func (s *Settings) newCritic(b *ir.Builder) (c critic) {
	for i := range c {
		c[i] = fitting.Normalized(b, s.Policy.Net.Dim, []int{s.Width, s.Width})
		// As the policy improves, all values rise together. The last bias should take that up.
		if params := c[i].Params; params != nil {
			params[len(params)-1].RateScale = s.valueUnit()
		}
	}
	return c
}

func (c critic) weights() fitting.Weights { return fitting.Join(c[0].Weights, c[1].Weights) }

// value takes states in columns.
func (c critic) value(b *ir.Builder, states *ir.Node) *ir.Node {
	x, y := c[0].Apply(states), c[1].Apply(states)
	return b.Scale(0.5, b.Sub(b.Add(x, y), b.Scale(wariness, b.Apply(ir.Abs, b.Sub(x, y)))))
}

// valueUnit is the number of reward units in one of the nets': the standard deviation of a sum of independent rewards.
func (s *Settings) valueUnit() float64 { return 1 / math.Sqrt(1-s.Discount) }

// criticLoss takes modelled states in columns, their returns, the cuts in a column, and the blur.
func (s *Settings) criticLoss() loss {
	b, count := ir.NewBuilder(ir.Float32), s.Horizon*s.rollouts()
	c := s.newCritic(b)
	states, returns, blur := b.Input("states", ir.ShapeOf(s.Policy.Net.Dim, count)), b.Input("returns", ir.ShapeOf(count)), b.Input("blur", nil)
	cuts := b.Input("cuts", nil)
	// Each cut passes the blur on to the returns before it, so the cuts of a column share its variance.
	blurred := b.Add(states, b.Mul(b.Div(blur, b.Apply(ir.Sqrt, cuts)), fitting.Normal(b, 0, states.Shape)))
	errs := b.Add(b.Square(b.Sub(c[0].Apply(blurred), returns)), b.Square(b.Sub(c[1].Apply(blurred), returns)))
	return newLoss(b, c.weights(), valueShare, []*ir.Node{states, returns, cuts, blur}, b.Mean(errs))
}
