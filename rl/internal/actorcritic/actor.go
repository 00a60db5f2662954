package actorcritic

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/fitting"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// clipNorm keeps one batch from throwing the policy.
	actorRate, clipNorm = 2e-3, 0.25
	// policyShare is the share of the policy that its moving average, which is played, takes at each update.
	policyShare = 0.02
	// The noise of each score is learned, up to mostSigma halves of its range. Its entropy earns
	// entropyWorth reward units, so it grows wherever it costs little. That is the same in every
	// state, and so draws the policy to none.
	mostSigma, entropyWorth = 0.4, 0.02
	// An output beyond saturation costs saturationCost reward units times the square of the
	// excess. Its tanh is nearly flat there, and no gradient could bring it back. The scores of a discrete action
	// pay from 0 on, so their gaps follow what is at stake, and the noise still tries the near rivals.
	saturation, saturationCost = 1.5, 0.03
)

// actorLoss takes the starts, the baseline, the critic's weights and those of a world. It gives
// minus the mean return from all steps, and then for the critic the other fields of a [batch].
func (s *Settings) actorLoss(worlds *dynamics.Ensemble) loss {
	actor, err := rollout.NewActor(s.Policy)
	if err != nil {
		return loss{err: err}
	}
	r := s.newRollouts(actor, worlds)
	spread := r.g.Input("spread", actor.ActionDim(), 1)
	sigmas := spread.Sigmoid().Mul(mostSigma)
	b := r.batch(sigmas)
	bonus := sigmas.Log().Sum().Mul(entropyWorth).Sub(s.saturationPenalty(r.policy.Apply(b.states.StopGradient())).Mean())
	weights := fitting.Join(r.policy.Weights, fitting.Weights{Inputs: []expr.Value{spread}, Params: []trainer.Param{{}}})
	return newLoss(weights, policyShare, r.given(), b.returns.Mean().Add(bonus.Div(s.valueUnit())).Neg(), b.states, b.returns, b.cuts, b.doubt)
}

func (s *Settings) saturationPenalty(outputs expr.Value) expr.Value {
	limits, costs := []float64(nil), make([]float64, s.Policy.Net.Outputs)
	for action := range s.Actions.Low {
		limit := saturation
		if s.Actions.IsDiscrete(action) {
			limit = 0
		}
		limits = append(limits, slices.Repeat([]float64{limit}, s.Actions.Scores(action))...)
	}
	for i := range costs {
		if !math.IsInf(s.Policy.High[i]-s.Policy.Low[i], 0) {
			costs[i] = saturationCost
		}
	}
	g := outputs.Graph()
	return outputs.Abs().Sub(fitting.Column(g, limits)).ReLU().Square().Mul(fitting.Column(g, costs)).Sum(0)
}
