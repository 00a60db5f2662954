package dynamics

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/fitting"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	batchSize = 128
	// endColumns of each batch hold steps that ended an episode, which are otherwise rare.
	endColumns = batchSize / 16
	// Every weight of a unit moves by about the rate, so the rate falls with the root of its inputs.
	rateTimesRootWidth, mostClassRate = 0.1, 0.02
)

// Settings says what is known, and how large the learned parts are.
type Settings struct {
	States  int
	Actions choice.Space
	// Dynamics, if set, is the class of the map from a state and an action, as one
	// vector, to the next state.
	Dynamics *nets.Class
	// Reward, if set, takes a state, an action and optionally the next state.
	Reward *ir.Func
	// Hidden lists the widths of the net that learns the dynamics.
	Hidden  []int
	Members int
	Device  backend.Device
}

// actions returns the length of an encoded action.
func (s *Settings) actions() int {
	low, _ := s.Actions.Bounds()
	return len(low)
}

// rate is Adam's at the start of a fit. The layers share it.
func (s *Settings) rate() float64 {
	return rateTimesRootWidth / math.Sqrt(float64(s.Hidden[0])) / float64(len(s.Hidden))
}

// Ensemble is a set of worlds on a back end. Each fit goes on from the last.
type Ensemble struct {
	settings   Settings
	pool       rollout.Pool
	members    []member
	measured   *measures[[]float64]
	meanReward float64
	flatReward bool
	shared     []*engine.Array // the measures
}

type member struct {
	*trainer.Trainer
	samples fitting.Batch
}

// NewEnsemble returns worlds that have learned nothing.
func NewEnsemble(s Settings, random *rand.Rand) (_ *Ensemble, err error) {
	e := &Ensemble{settings: s, pool: rollout.NewPool(s.Device, s.Members), measured: s.blank()}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	on := (*engine.Backend)(backend.NewHandle(e.pool.Device))
	for _, values := range e.measured.list() {
		array, err := engine.NewArray(on, tensor.Float32, len(values))
		if err != nil {
			return nil, err
		}
		e.shared = append(e.shared, array)
	}
	loss, params, err := s.loss(batchSize)
	for err == nil && len(e.members) < s.Members {
		var m member
		if m.Trainer, err = trainer.New((*engine.Function)(loss), params, trainer.Settings{NoOutputs: true, Random: random, Backend: on, Rule: fitting.Adam()}); err == nil {
			m.samples, err = fitting.NewBatch(on, s.sampleHeight(), batchSize)
		}
		e.members = append(e.members, m)
	}
	return e, err
}

// Fit takes so many updates, at a rate that falls in a line to 0.
// starts holds states at which rollouts may begin, beside those of the steps.
func (e *Ensemble) Fit(ctx context.Context, replay Replay, starts [][]float64, updates int, seed uint64) (err error) {
	if e.measured, e.meanReward, err = e.settings.measure(ctx, replay, starts); err != nil {
		return err
	}
	e.flatReward = !slices.ContainsFunc(replay.steps, func(t Step) bool { return !t.Terminated && t.Reward != replay.steps[0].Reward })
	if err := fitting.Write(e.shared, e.measured.list()); err != nil || e.uses() == (uses{}) {
		return err
	}
	return e.pool.Run(len(e.members), func(_, i int) (err error) {
		m, random := e.members[i], rand.New(rand.NewPCG(seed, uint64(i)))
		batch := append(slices.Clone(e.shared), m.samples.Array)
		for update := 0; update < updates && err == nil; update++ {
			e.draw(m.samples, replay, random)
			err = cmp.Or(ctx.Err(), m.samples.Upload(), m.SetRate(e.settings.rate()*(1-float64(update)/float64(updates))), m.Step(batch...))
		}
		return cmp.Or(err, m.checkFinite())
	})
}

func (e *Ensemble) draw(samples fitting.Batch, replay Replay, random *rand.Rand) {
	m, asIs := e.measured, scaling.Identity(1)
	for column := range batchSize {
		t := replay.Draw(random)
		if column < endColumns && len(replay.ended) > 0 {
			t = &replay.ended[random.IntN(len(replay.ended))]
		}
		var ends float64
		if t.Terminated {
			ends = 1
		}
		top := samples.Set(0, column, t.State, scaling.Map(m.state))
		top = samples.Set(top, column, t.Action, scaling.Map(m.action))
		top = samples.Set(top, column, t.Next, scaling.Map(m.state))
		top = samples.Set(top, column, []float64{t.Reward}, scaling.Map(m.reward))
		samples.Set(top, column, []float64{ends}, asIs)
	}
}

func (m member) checkFinite() error {
	values, err := fitting.Read(m.Params())
	if err == nil && !finite.All(slices.Concat(values...)...) {
		err = errors.New("the model of the dynamics has no finite fit to the episodes")
	}
	return err
}

// uses returns the nets that the trends have left something to learn.
func (e *Ensemble) uses() uses {
	m := e.measured
	return uses{
		change: e.settings.Dynamics != nil || slices.Max(m.change.Scale) > 0,
		reward: e.settings.Reward == nil && (m.going.Scale[0] > 0 || m.apart[0] > 0),
		end:    m.ends[0] > 0,
	}
}

// Size returns the number of parameters in one member's map to the next state.
func (e *Ensemble) Size() (size int) {
	for _, in := range e.settings.newWorld(e.measured, asInput).changeNet.Inputs {
		size += int(in.Shape.Size())
	}
	return size
}

// Units maps a state in standard units to an observation, as of the last fit.
func (e *Ensemble) Units() scaling.Map { return scaling.Map(e.measured.state) }

// FlatReward reports whether every real step has had the same reward, but for those that ended an episode.
func (e *Ensemble) FlatReward() bool { return e.flatReward }

// MeanReward is that of the real steps, in the units of the modelled one.
func (e *Ensemble) MeanReward() float64 { return e.meanReward }

// World takes a state, an encoded action, standard normal noise for the state, and the arrays of
// a Member. It gives the fields of an outcome, in order.
func (e *Ensemble) World() (*ir.Func, error) {
	w := e.settings.newWorld(e.measured, asInput)
	state, action, noise := w.Input("state", ir.ShapeOf(w.States)), w.Input("action", ir.ShapeOf(w.actions())), w.Input("noise", ir.ShapeOf(w.States))
	o := w.step(state, action, noise, uses{change: true, reward: true, end: true})
	return w.Func(slices.Concat([]*ir.Node{state, action, noise}, w.weights().Inputs, w.list()), []*ir.Node{o.next, o.reward, o.survival, o.variance})
}

// Member returns the arrays of each world in turn, as the index grows.
func (e *Ensemble) Member(index int) []*engine.Array {
	return slices.Concat(e.members[index%len(e.members)].Params(), e.shared)
}

// Model returns the worlds as they stand, without the parts that they do not use.
func (e *Ensemble) Model() (*Model, error) {
	w, use := e.settings.newWorld(e.measured, asConstant), e.uses()
	state, action := w.Input("state", ir.ShapeOf(w.States)), w.Input("action", ir.ShapeOf(w.actions()))
	o := w.step(state, action, nil, use)
	outputs := []*ir.Node{o.next, o.reward}
	if use.end {
		outputs = append(outputs, o.survival)
	}
	step, err := w.Func(append([]*ir.Node{state, action}, w.weights().Inputs...), outputs)
	model, members := &Model{Step: step, Units: e.Units(), RewardUnit: 1}, e.members
	if use == (uses{}) { // every trend is exact, so the members are one
		members = members[:1]
	}
	for i := 0; i < len(members) && err == nil; i++ {
		var values [][]float64
		values, err = fitting.Read(members[i].Params())
		model.Members = append(model.Members, slices.Concat(values...))
	}
	return model, err
}

// State returns all that one fit hands to the next.
func (e *Ensemble) State() (state []*engine.Array) {
	for _, m := range e.members {
		state = append(state, m.State()...)
	}
	return state
}

// Close releases the back end's memory.
func (e *Ensemble) Close() {
	for _, m := range e.members {
		m.Close()
		m.samples.Close()
	}
	for _, array := range e.shared {
		array.Close()
	}
}
