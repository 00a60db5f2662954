package dynamics

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/scaling"
)

const (
	// margin is how far a modelled state may leave the range of the real ones, as a
	// share of that range. Further out a model knows nothing, and may overflow.
	margin = 0.5
	// mostTrendInputs is the most states and actions that get a trend. Its fit is cubic in
	// them, and its matrix would outgrow the nets.
	mostTrendInputs = 160
	// mostSamples is the number of steps, evenly spaced, that trends and their residuals are measured on.
	mostSamples = 4096
	// exactFit is the size, in standard units, below which what a trend leaves is float32's rounding.
	exactFit = 1e-6
	// closeFit is the most of the rewards' standard deviation that a full quadratic may leave, and be kept.
	closeFit = 0.02
)

// affine is a shift and a scale.
type affine[T any] struct{ Shift, Scale T }

// measures is the part of a world that has a closed form, and that all members share. T is
// a list of values on the host, a node in a graph, or a shape.
type measures[T any] struct {
	// state, action and reward give the standard units.
	state, action, reward affine[T]
	low, high             T // of a modelled state
	// The change of the state is linear in z, the state and the action, and the reward is
	// z'(slope + curvature z). A net learns what each leaves, in the units that follow.
	linear, slope, curvature  T
	change, going, last       affine[T] // last is the reward of a step that ends an episode
	ends, apart, inverseCount T         // 1 if any episode has ended; 1 if last is in use; 1/steps
}

func (m *measures[T]) all() []*T {
	all := []*T{&m.low, &m.high, &m.linear, &m.slope, &m.curvature, &m.ends, &m.apart, &m.inverseCount}
	for _, a := range []*affine[T]{&m.state, &m.action, &m.reward, &m.change, &m.going, &m.last} {
		all = append(all, &a.Shift, &a.Scale)
	}
	return all
}

func (m *measures[T]) list() []T { return each(m.all(), func(p *T) T { return *p }) }

// blank returns measures of the right lengths, with no trend.
func (s *Settings) blank() *measures[[]float64] {
	identity := func(length int) affine[[]float64] { return affine[[]float64](scaling.Identity(length)) }
	states, inputs, trend := s.States, s.States+s.actions(), 0
	if s.hasTrend() {
		trend = inputs
	}
	return &measures[[]float64]{
		state: identity(states), action: identity(s.actions()), reward: identity(1), change: identity(states), going: identity(1), last: identity(1),
		low: make([]float64, states), high: make([]float64, states),
		linear: make([]float64, max(states*trend, 1)), slope: make([]float64, max(trend, 1)), curvature: make([]float64, max(trend*trend, 1)),
		ends: []float64{0}, apart: []float64{0}, inverseCount: []float64{1},
	}
}

func (s *Settings) hasTrend() bool { return s.States+s.actions() <= mostTrendInputs }

// measure also returns the mean reward, in the units of the modelled one.
func (s *Settings) measure(ctx context.Context, replay Replay, starts [][]float64) (m *measures[[]float64], meanReward float64, err error) {
	m, steps := s.blank(), replay.steps
	states := slices.Concat(starts, each(replay.Episodes, func(e []Step) []float64 { return e[0].State }), each(steps, func(t Step) []float64 { return t.Next }))
	units := scaling.Measure(states).Invertible()
	m.state, m.inverseCount[0] = affine[[]float64](units), 1/float64(len(steps))
	m.action = affine[[]float64](scaling.Measure(each(steps, func(t Step) []float64 { return t.Action })).Invertible())
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	m.low, m.high = extent(states, units)

	going, ended := slices.DeleteFunc(slices.Clone(steps), func(t Step) bool { return t.Terminated }), replay.ended
	m.reward = affine[[]float64](scaling.Measure(each(steps, func(t Step) []float64 { return []float64{t.Reward} })).Invertible())
	if len(ended) > 0 { // the mean reward now matters too, since a policy can change how often it is earned
		m.ends[0], m.reward.Scale[0] = 1, math.Hypot(m.reward.Shift[0], m.reward.Scale[0])
		meanReward, m.reward.Shift[0] = m.reward.Shift[0]/m.reward.Scale[0], 0
	}
	// The step that ends an episode often earns a prize or a fine that no smooth function
	// could fit. But in episodes of a step or two, the last reward is the task itself.
	if len(going) <= len(ended) {
		going = steps
	} else if len(ended) > 0 {
		m.apart[0], m.last = 1, leftOver(standardRewards(m, ended))
	}
	if s.Dynamics == nil {
		err = s.measureChange(m, thinned(steps))
	}
	if err = cmp.Or(err, ctx.Err()); err == nil && s.Reward == nil {
		err = s.measureReward(m, thinned(going))
	}
	return m, meanReward, err
}

func (s *Settings) measureChange(m *measures[[]float64], steps []Step) error {
	changes := each(steps, func(t Step) []float64 {
		change := floats.SubTo(make([]float64, s.States), t.Next, t.State)
		floats.Div(change, m.state.Scale)
		return change
	})
	if s.hasTrend() {
		weights, residuals, err := ridgeFit(standardInputs(m, steps), changes)
		if err != nil {
			return err
		}
		m.linear, changes = slices.Concat(weights...), residuals
	}
	m.change = leftOver(changes)
	return nil
}

// measureReward keeps a full quadratic only if it fits closely, as a rough one promises
// great rewards far from the data. Otherwise only the actions, which stay near it, are squared.
func (s *Settings) measureReward(m *measures[[]float64], steps []Step) (err error) {
	rewards := standardRewards(m, steps)
	if !s.hasTrend() {
		m.going = leftOver(rewards)
		return nil
	}
	inputs, deviation := standardInputs(m, steps), scaling.Measure(rewards).Scale[0]
	for _, terms := range [][][2]int{quadraticTerms(len(inputs[0]), len(inputs)), squares(s.States, len(inputs[0]))} {
		var residuals [][]float64
		if m.slope, m.curvature, residuals, err = quadraticFit(inputs, rewards, terms); err != nil {
			return err
		}
		if m.going = leftOver(residuals); m.going.Scale[0] <= closeFit*deviation {
			break
		}
	}
	return nil
}

func standardInputs(m *measures[[]float64], steps []Step) [][]float64 {
	return each(steps, func(t Step) []float64 {
		return append(scaling.Map(m.state).Standard(t.State), scaling.Map(m.action).Standard(t.Action)...)
	})
}

func standardRewards(m *measures[[]float64], steps []Step) [][]float64 {
	return each(steps, func(t Step) []float64 { return scaling.Map(m.reward).Standard([]float64{t.Reward}) })
}

// leftOver returns the units of residuals, with a scale of 0 where there is nothing to learn.
func leftOver(residuals [][]float64) affine[[]float64] {
	units := scaling.Measure(residuals)
	for i, scale := range units.Scale {
		if scale <= exactFit {
			units.Scale[i] = 0
		}
	}
	return affine[[]float64](units)
}

// thinned returns at most mostSamples of the steps.
func thinned(steps []Step) []Step {
	kept := make([]Step, min(len(steps), mostSamples))
	for i := range kept {
		kept[i] = steps[i*len(steps)/len(kept)]
	}
	return kept
}

// extent returns the range of each coordinate in standard units, widened on both sides by the margin.
func extent(rows [][]float64, units scaling.Map) (low, high []float64) {
	low, high = slices.Clone(rows[0]), slices.Clone(rows[0])
	for _, row := range rows {
		for i, x := range row {
			if x < low[i] {
				low[i] = x
			} else if x > high[i] {
				high[i] = x
			}
		}
	}
	low, high = units.Standard(low), units.Standard(high)
	for i := range low {
		room := margin * (high[i] - low[i])
		low[i], high[i] = low[i]-room, high[i]+room
	}
	return low, high
}
