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
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/discrete"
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
	Reward *engine.Function
	// Hidden lists the widths of the net that learns the dynamics.
	Hidden  []int
	Members int
	Backend *engine.Backend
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
	shared     []*engine.Array // the measures
}

type member struct {
	*trainer.Trainer
	samples fitting.Batch
}

// NewEnsemble returns worlds that have learned nothing.
func NewEnsemble(s Settings, random *rand.Rand) (_ *Ensemble, err error) {
	e := &Ensemble{settings: s, pool: rollout.NewPool(s.Backend, s.Members), measured: s.blank()}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	on := e.pool.Backend
	for _, values := range e.measured.list() {
		array, err := engine.NewArray(on, tensor.Float32, len(values), 1)
		if err != nil {
			return nil, err
		}
		e.shared = append(e.shared, array)
	}
	loss, params, err := s.loss()
	for err == nil && len(e.members) < s.Members {
		var m member
		if m.Trainer, err = trainer.New(loss, params, trainer.Settings{NoOutputs: true, Seed: random.Uint64(), Random: random, Backend: on, Rule: fitting.Adam()}); err == nil {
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
	if err := fitting.Write(e.shared, e.measured.list()); err != nil || e.uses() == (uses{}) {
		return err
	}
	return e.pool.Run(len(e.members), func(i int) (err error) {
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
	for _, in := range e.World(expr.New(tensor.Float32)).changeNet.Inputs {
		size += tensor.Shape(in.Shape()).TotalSize()
	}
	return size
}

// Units maps a state in standard units to an observation, as of the last fit.
func (e *Ensemble) Units() scaling.Map { return scaling.Map(e.measured.state) }

// Rewards likewise maps a modelled reward to the environment's.
func (e *Ensemble) Rewards() scaling.Map { return scaling.Map(e.measured.reward) }

// MeanReward is that of the real steps, in the units of the modelled one.
func (e *Ensemble) MeanReward() float64 { return e.meanReward }

// World adds a member to a graph.
func (e *Ensemble) World(g *expr.Graph) *World { return e.settings.newWorld(g) }

// Member returns the arrays of each world in turn, as the index grows.
func (e *Ensemble) Member(index int) []*engine.Array {
	return slices.Concat(e.members[index%len(e.members)].Params(), e.shared)
}

// Model returns the worlds as they stand, without noise, and without the parts that they do not use.
func (e *Ensemble) Model() (*Model, error) {
	w := e.World(expr.New(tensor.Float32))
	w.use, w.finite = e.uses(), false
	step, err := w.step(func(...int) expr.Value { return w.g.Zeros() })
	if err != nil {
		return nil, err
	}
	fit, err := e.Read()
	return &Model{step, fit}, err
}

// NoisyStep returns the Step of a Model whose next states have their predicted noise. It serves after any fit.
func (e *Ensemble) NoisyStep() (*engine.Function, error) {
	w := e.World(expr.New(tensor.Float32))
	return w.step(w.g.RandomNormal)
}

// step takes the scores of the actions.
func (w *World) step(noise func(shape ...int) expr.Value) (*engine.Function, error) {
	state, scores := columnInputs(w.g, w.settings.States, w.settings.actions())
	action := discrete.Space{Space: w.settings.Actions}.OneHot(scores)
	m := w.Move(state, action, noise(state.Shape()...))
	outputs := []expr.Value{m.Next, w.Reward(state, action, m)}
	if w.use.end {
		outputs = append(outputs, m.Survival)
	}
	return w.g.Function(append([]expr.Value{state, scores}, w.Inputs()...), outputs...)
}

// Read returns a copy of the last fit.
func (e *Ensemble) Read() (Fit, error) {
	fit, count := Fit{Units: e.Units(), Rewards: e.Rewards(), RewardUnit: 1}, len(e.members)
	if e.uses() == (uses{}) { // every trend is exact, so the members are one
		count = 1
	}
	for i := range count {
		values, err := fitting.Read(e.Member(i))
		if err != nil {
			return fit, err
		}
		fit.Members = append(fit.Members, values)
	}
	return fit, nil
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
