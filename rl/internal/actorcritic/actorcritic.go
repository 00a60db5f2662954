// Package actorcritic improves a policy for long episodes, under an ensemble of models.
//
// The gradient of a long rollout is chaotic, and a model's errors compound along it. So
// short rollouts begin at visited states, and a learned value stands for all that follows
// them. The policy ascends their returns through the model, and the value is fitted to
// the same returns. This is the stochastic value gradient (Heess et al., 2015) in the form of
// Dreamer (Hafner et al., 2020) and SHAC (Xu et al., 2022).
package actorcritic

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
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/fitting"
)

// batchSteps is the number of modelled steps in one update, over all its rollouts.
const batchSteps = 512

// Settings describes the policy and its rollouts.
type Settings struct {
	// Policy gives the net and the bounds. Its outputs are the scores of the actions.
	Policy  nets.Policy
	Actions choice.Space
	// Width is that of the hidden layers of the value's nets.
	Width int
	// Horizon is the most steps in a rollout.
	Horizon  int
	Discount float64
	Backend  *engine.Backend
}

func (s *Settings) columns() int { return max(batchSteps/s.Horizon, 1) }

// Agent is a policy and its value on a back end, both on standardised states.
type Agent struct {
	settings       Settings
	worlds         *dynamics.Ensemble
	actor, critic  *trainer.Trainer
	starts         fitting.Batch
	baseline, blur *engine.Array
}

// New returns an agent whose policy gives scores near the middle of their bounds.
func New(s Settings, worlds *dynamics.Ensemble, random *rand.Rand) (*Agent, error) {
	a, on := &Agent{settings: s, worlds: worlds}, s.Backend
	var errs [5]error
	a.actor, errs[0] = s.actorLoss(worlds).start(trainer.Settings{Rule: fitting.Adam(), Rate: actorRate, ClipNorm: clipNorm, Seed: random.Uint64(), Random: random, Backend: on})
	a.critic, errs[1] = s.criticLoss().start(trainer.Settings{Rule: fitting.Adam(), Rate: criticRate, NoOutputs: true, Seed: random.Uint64(), Random: random, Backend: on})
	a.starts, errs[2] = fitting.NewBatch(on, s.Horizon*s.Policy.Net.Dim, s.columns())
	a.baseline, errs[3] = engine.NewArray(on, tensor.Float32)
	a.blur, errs[4] = engine.NewArray(on, tensor.Float32)
	if err := cmp.Or(errs[:]...); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Improve takes so many updates, each under one of the worlds, which have been fitted to
// so many real steps. start draws an observation.
func (a *Agent) Improve(ctx context.Context, start func() []float64, steps, updates int) error {
	err := fitting.Write([]*engine.Array{a.baseline, a.blur}, [][]float64{{a.worlds.MeanReward() / (1 - a.settings.Discount)}, {blurAfter(steps)}})
	for update, refused := 0, 0; update < updates && err == nil; update++ {
		for column := range a.settings.columns() {
			for t, top := 0, 0; t < a.settings.Horizon; t++ {
				top = a.starts.Set(top, column, start(), a.worlds.Units())
			}
		}
		batch := slices.Concat([]*engine.Array{a.starts.Array, a.baseline}, averages(a.critic), a.worlds.Member(update))
		if err = cmp.Or(ctx.Err(), a.starts.Upload(), a.actor.Step(batch...)); err == nil {
			outputs := a.actor.Outputs()
			err = a.critic.Step(outputs[1], outputs[2], outputs[3], outputs[4], a.blur)
		}
		// The gradient of a chaotic rollout may overflow. That update changed nothing.
		if errors.Is(err, trainer.ErrNotFinite) && refused < updates/2 {
			refused, err = refused+1, nil
		}
	}
	return err
}

// Rescale follows a change in the units of the states. Where one has shrunk, the first layers
// shrink with it, or the policy's gain would jump and could turn it unstable. Where one has grown
// they stay, so that the nets stretch over the new range.
func (a *Agent) Rescale(from, to scaling.Map) error {
	change := scaling.Identity(len(to.Scale))
	for i := range to.Scale {
		change.Shift[i], change.Scale[i] = (from.Shift[i]-to.Shift[i])/to.Scale[i], max(from.Scale[i]/to.Scale[i], 1)
	}
	valueArrays := len(averages(a.critic)) / len(critic{})
	for _, net := range slices.Concat([][]*engine.Array{a.actor.Params(), averages(a.actor)}, slices.Collect(slices.Chunk(a.critic.Params(), valueArrays))) {
		layer, err := fitting.Read(net[:2])
		if err != nil {
			return err
		}
		change.FoldInput(layer[0], layer[1])
		if err := fitting.Write(net[:2], layer); err != nil {
			return err
		}
	}
	return nil
}

// Policy returns a moving average of the policy's parameters, which is steadier than the last of them.
func (a *Agent) Policy() ([][]float64, error) {
	return fitting.Read(averages(a.actor)[:len(a.settings.Policy.Values)])
}

// Sigmas returns the noise of each score under the model, in halves of its range.
func (a *Agent) Sigmas() ([]float64, error) {
	sigmas, err := averages(a.actor)[len(a.settings.Policy.Values)].Values()
	for i, spread := range sigmas {
		sigmas[i] = mostSigma / (1 + math.Exp(-spread))
	}
	return sigmas, err
}

// State returns all that one improvement hands to the next.
func (a *Agent) State() []*engine.Array { return slices.Concat(a.actor.State(), a.critic.State()) }

// Close releases the back end's memory, but not that of the worlds.
func (a *Agent) Close() {
	a.actor.Close()
	a.critic.Close()
	a.starts.Close()
	a.baseline.Close()
	a.blur.Close()
}
