package dynamics

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/discrete"
	"github.com/violin/violin/rl/internal/fitting"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// The logarithm of a predicted deviation stays within these, in units of what the trend leaves.
	leastLogDeviation, mostLogDeviation = -5, 1
	// The reward and the end are one number each, so their nets have a part of the dynamics' width.
	rewardNarrowing, endNarrowing = 2, 4
	// undefinedReward, in reward units, stands for a known reward that is not finite.
	undefinedReward = -10
)

// world is the graph of one member, for one step. States and rewards are in standard units.
type world struct {
	*ir.Builder
	*Settings
	measures[*ir.Node]
	// A part that is known has no net.
	changeNet, rewardNet, endNet fitting.Net
}

// newWorld adds the member's parameters to a graph. measure gives the node of each measure.
func (s *Settings) newWorld(values *measures[[]float64], measure func(b *ir.Builder, values []float64) *ir.Node) *world {
	w := &world{Builder: ir.NewBuilder(ir.Float32), Settings: s}
	for i, v := range values.list() {
		*w.all()[i] = measure(w.Builder, v)
	}
	inputs, narrowed := s.States+s.actions(), func(by, layers int) []int { return slices.Repeat([]int{max(s.Hidden[0]/by, 1)}, layers) }
	dense := func(inputs int, hidden []int, outputs int) fitting.Net {
		return fitting.Dense(w.Builder, nets.Net{Dim: inputs, Hidden: hidden, Outputs: outputs, Activation: nets.SiLU, Bias: true})
	}
	if s.Dynamics == nil {
		w.changeNet = dense(inputs, s.Hidden, 2*s.States)
	} else {
		w.changeNet = fitting.NewNet(w.Builder, s.Dynamics)
		for i := range w.changeNet.Params {
			w.changeNet.Params[i].RateScale = min(mostClassRate, rateTimesRootWidth/math.Sqrt(float64(s.Dynamics.Dim()))) / s.rate()
		}
	}
	if s.Reward == nil {
		w.rewardNet = dense(inputs+s.States, narrowed(rewardNarrowing, min(len(s.Hidden), 2)), 2)
	}
	w.endNet = dense(s.States, narrowed(endNarrowing, 1), 1)
	return w
}

func asInput(b *ir.Builder, values []float64) *ir.Node {
	return b.Input("measure", ir.ShapeOf(len(values)))
}

func asConstant(b *ir.Builder, values []float64) *ir.Node {
	return b.Const(values, ir.ShapeOf(len(values)))
}

func (w *world) weights() fitting.Weights {
	return fitting.Join(w.changeNet.Weights, w.rewardNet.Weights, w.endNet.Weights)
}

func (w *world) toStandard(x *ir.Node, units affine[*ir.Node]) *ir.Node {
	return w.Div(w.Sub(x, units.Shift), units.Scale)
}

func (w *world) fromStandard(z *ir.Node, units affine[*ir.Node]) *ir.Node {
	return w.Add(units.Shift, w.Mul(units.Scale, z))
}

// product multiplies a vector by a row-major matrix.
func (w *world) product(matrix, x *ir.Node) *ir.Node {
	cols := x.Shape.Size()
	rows := matrix.Shape.Size() / cols
	return w.Reshape(w.MatMul(w.Reshape(matrix, ir.Shape{rows, cols}), w.Reshape(x, ir.Shape{cols, 1}), false, false), ir.Shape{rows})
}

// own returns a state and an encoded action as the environment knows them.
func (w *world) own(state, action *ir.Node) (ownState, ownAction *ir.Node) {
	return w.fromStandard(state, w.state), discrete.Space{Space: w.Actions}.Decode(w.Builder, action)
}

// classNext applies the given class of the dynamics, and gives an observation.
func (w *world) classNext(state, action *ir.Node) *ir.Node {
	state, action = w.own(state, action)
	return w.changeNet.Apply(w.Concat(0, state, action))
}

// trendNext returns the next state by the trend alone. z is the state and the action in standard units.
func (w *world) trendNext(state, z *ir.Node) *ir.Node {
	if !w.hasTrend() {
		return state
	}
	return w.Add(state, w.product(w.linear, z))
}

// remainder returns the mean and the log deviation of what the trend leaves of the next state.
func (w *world) remainder(z *ir.Node) (mean, logDeviation *ir.Node) {
	const startHigh = 1.5 // a net that has learned nothing claims a deviation near 1
	y := w.changeNet.Apply(z)
	share := w.Apply(ir.Sigmoid, w.Shift(startHigh, w.Slice(y, 0, w.States, 1, w.States)))
	return w.Slice(y, 0, 0, 1, w.States), w.Shift(leastLogDeviation, w.Scale(mostLogDeviation-leastLogDeviation, share))
}

func (w *world) trendReward(z *ir.Node) *ir.Node {
	if !w.hasTrend() {
		return w.Scalar(0)
	}
	return w.Total(w.Mul(z, w.Add(w.slope, w.product(w.curvature, z))))
}

// rewardRemainders returns what the trend leaves of a reward, and the reward of a last step.
func (w *world) rewardRemainders(z, next *ir.Node) (going, last *ir.Node) {
	y := w.rewardNet.Apply(w.Concat(0, z, next))
	return w.Slice(y, 0, 0, 1, 1), w.Slice(y, 0, 1, 1, 1)
}

// uses says which nets a step needs.
type uses struct{ change, reward, end bool }

// outcome is what a world makes of a step.
type outcome struct {
	next, reward *ir.Node
	survival     *ir.Node // the chance that the episode goes on
	variance     *ir.Node // the mean of those predicted for the next state
}

// step takes a state, an encoded action and, unless it is nil, standard normal noise for the state.
// A planner that uses noise cannot take an update back, so it gets only finite values.
func (w *world) step(state, action, noise *ir.Node, use uses) outcome {
	orElse := func(x, fallback *ir.Node) *ir.Node {
		if noise == nil {
			return x
		}
		return w.Where(w.Apply(ir.Less, w.Apply(ir.Abs, x), w.Scalar(math.Inf(1))), x, fallback)
	}
	z, ends := w.Concat(0, state, w.toStandard(action, w.action)), w.Scalar(0)
	o := outcome{variance: w.Scalar(0)}
	switch {
	case w.Dynamics != nil:
		o.next = orElse(w.toStandard(w.classNext(state, action), w.state), state)
	case use.change:
		remainder, logDeviation := w.remainder(z)
		if deviation := w.Apply(ir.Exp, logDeviation); noise != nil {
			remainder, o.variance = w.Add(remainder, w.Mul(deviation, noise)), w.Mean(w.Square(w.Mul(w.change.Scale, deviation)))
		}
		o.next = w.Add(w.trendNext(state, z), w.fromStandard(remainder, w.change))
	default:
		o.next = w.Add(w.trendNext(state, z), w.change.Shift)
	}
	if use.end {
		ends = w.Mul(w.ends, w.Apply(ir.Sigmoid, w.endNet.Apply(o.next)))
	}
	o.next = rollout.Clamp(w.Builder, o.next, w.low, w.high)
	switch {
	case w.Reward != nil:
		ownState, ownAction := w.own(state, action)
		known := callReward(w.Builder, w.Reward, ownState, ownAction, w.fromStandard(o.next, w.state))
		o.reward = orElse(w.toStandard(known, w.reward), w.Scalar(undefinedReward))
	case use.reward:
		going, last := w.rewardRemainders(z, o.next)
		going = w.Add(w.trendReward(z), w.fromStandard(going, w.going))
		o.reward = w.Add(going, w.Mul(w.Mul(w.apart, ends), w.Sub(w.fromStandard(last, w.last), going)))
	default:
		o.reward = w.Add(w.trendReward(z), w.going.Shift)
	}
	o.reward, o.survival = w.Reshape(o.reward, nil), w.Reshape(w.Shift(1, w.Neg(ends)), nil)
	return o
}
