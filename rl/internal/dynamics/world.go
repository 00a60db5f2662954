package dynamics

import (
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/discrete"
	"github.com/violin/violin/rl/internal/fitting"
)

const (
	// The logarithm of a predicted deviation stays within these, in units of what the trend leaves.
	leastLogDeviation, mostLogDeviation = -5, 1
	// The reward and the end are one number each, so their nets have a part of the dynamics' width.
	rewardNarrowing, endNarrowing = 2, 4
	// undefinedReward, in reward units, stands for a known reward that is not finite.
	undefinedReward = -10
)

// World holds the formulas of one member, for a step in each column. States and rewards are in
// standard units, and actions are encoded.
type World struct {
	g        *expr.Graph
	settings *Settings
	measures[expr.Value]
	// A part that is known has no net.
	changeNet, rewardNet, endNet fitting.Net
	use                          uses
	// A planner that cannot take an update back needs a world that gives only finite values.
	finite bool
}

// uses says which nets a step needs.
type uses struct{ change, reward, end bool }

// newWorld adds the member's parameters and the measures to a graph's inputs.
func (s *Settings) newWorld(g *expr.Graph) *World {
	w := &World{g: g, settings: s, use: uses{change: true, reward: true, end: true}, finite: true}
	for i, values := range s.blank().list() {
		*w.all()[i] = g.Input(fmt.Sprint("measure ", i), len(values), 1)
	}
	inputs, narrowed := s.States+s.actions(), func(by, layers int) []int { return slices.Repeat([]int{max(s.Hidden[0]/by, 1)}, layers) }
	dense := func(inputs int, hidden []int, outputs int) fitting.Net {
		return fitting.Dense(g, nets.Net{Dim: inputs, Hidden: hidden, Outputs: outputs, Activation: nets.SiLU, Bias: true})
	}
	if s.Dynamics == nil {
		w.changeNet = dense(inputs, s.Hidden, 2*s.States)
	} else {
		w.changeNet = fitting.NewNet(g, s.Dynamics)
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

func (w *World) weights() fitting.Weights {
	return fitting.Join(w.changeNet.Weights, w.rewardNet.Weights, w.endNet.Weights)
}

// Inputs returns those that take the arrays of [Ensemble.Member].
func (w *World) Inputs() []expr.Value { return append(w.weights().Inputs, w.list()...) }

// Ends is true if any real episode has ended early.
func (w *World) Ends() expr.Value { return w.ends.Greater(0) }

func toStandard(x expr.Value, units affine[expr.Value]) expr.Value {
	return x.Sub(units.Shift).Div(units.Scale)
}

func fromStandard(z expr.Value, units affine[expr.Value]) expr.Value {
	return units.Shift.Add(units.Scale.Mul(z))
}

// joined returns z, the state and the action in standard units.
func (w *World) joined(state, action expr.Value) expr.Value {
	return expr.Concat(0, state, toStandard(action, w.action))
}

// own returns a state and an action as the environment knows them.
func (w *World) own(state, action expr.Value) (ownState, ownAction expr.Value) {
	return fromStandard(state, w.state), discrete.Space{Space: w.settings.Actions}.Decode(action)
}

// classNext applies the given class of the dynamics, and gives an observation.
func (w *World) classNext(state, action expr.Value) expr.Value {
	state, action = w.own(state, action)
	return w.changeNet.Apply(expr.Concat(0, state, action))
}

// trendNext returns the next state by the trend alone.
func (w *World) trendNext(state, z expr.Value) expr.Value {
	if !w.settings.hasTrend() {
		return state
	}
	return state.Add(w.linear.Reshape(-1, z.Len(0)).MatMul(z))
}

// remainder returns the mean and the log deviation of what the trend leaves of the next state.
func (w *World) remainder(z expr.Value) (mean, logDeviation expr.Value) {
	const startHigh = 1.5 // a net that has learned nothing claims a deviation near 1
	halves := w.changeNet.Apply(z).Split(0, 2)
	return halves[0], halves[1].Add(startHigh).Sigmoid().Mul(mostLogDeviation - leastLogDeviation).Add(leastLogDeviation)
}

func (w *World) trendReward(z expr.Value) expr.Value {
	if !w.settings.hasTrend() {
		return w.g.Zeros(1, z.Len(1))
	}
	return z.Mul(w.slope.Add(w.curvature.Reshape(-1, z.Len(0)).MatMul(z))).Sum(0, expr.Keep)
}

// rewardRemainders returns what the trend leaves of a reward, and the reward of a last step.
func (w *World) rewardRemainders(z, next expr.Value) (going, last expr.Value) {
	halves := w.rewardNet.Apply(expr.Concat(0, z, next)).Split(0, 2)
	return halves[0], halves[1]
}

func (w *World) finiteOr(x expr.Value, fallback expr.Operand) expr.Value {
	if !w.finite {
		return x
	}
	return expr.Where(x.Abs().Less(math.Inf(1)), x, fallback)
}

// Move is where a step leads.
type Move struct {
	Next expr.Value
	// Survival is the chance that the episode goes on, and Variance the mean of those predicted for Next.
	Survival, Variance expr.Value
}

// Move takes a step. noise holds a standard normal draw for each number of the next state, or is 0.
func (w *World) Move(state, action expr.Value, noise expr.Operand) Move {
	z, columns := w.joined(state, action), state.Len(1)
	m := Move{Survival: w.g.Full(1.0, columns), Variance: w.g.Zeros(columns)}
	switch {
	case w.settings.Dynamics != nil:
		m.Next = w.finiteOr(toStandard(w.classNext(state, action), w.state), state)
	case w.use.change:
		remainder, logDeviation := w.remainder(z)
		deviation := logDeviation.Exp()
		m.Next = w.trendNext(state, z).Add(fromStandard(remainder.Add(deviation.Mul(noise)), w.change))
		m.Variance = w.change.Scale.Mul(deviation).Square().Mean(0)
	default:
		m.Next = w.trendNext(state, z).Add(w.change.Shift)
	}
	if w.use.end {
		m.Survival = m.Survival.Sub(w.ends.Mul(w.endNet.Apply(m.Next).Sigmoid()).Squeeze(0))
	}
	m.Next = m.Next.Clamp(w.low, w.high)
	return m
}

// Reward returns that of a move.
func (w *World) Reward(state, action expr.Value, m Move) expr.Value {
	z := w.joined(state, action)
	switch {
	case w.settings.Reward != nil:
		ownState, ownAction := w.own(state, action)
		known := callReward(w.settings.Reward, ownState, ownAction, fromStandard(m.Next, w.state))
		return w.finiteOr(toStandard(known, w.reward), undefinedReward).Squeeze(0)
	case w.use.reward:
		going, last := w.rewardRemainders(z, m.Next)
		going = w.trendReward(z).Add(fromStandard(going, w.going))
		return going.Add(w.apart.Mul(m.Survival.Sub(1)).Mul(going.Sub(fromStandard(last, w.last)))).Squeeze(0)
	default:
		return w.trendReward(z).Add(w.going.Shift).Squeeze(0)
	}
}
