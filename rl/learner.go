package rl

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/actorcritic"
	"github.com/violin/violin/rl/internal/dynamics"
)

const (
	// deepLayers is the number of hidden layers of the dynamics.
	deepLayers = 3
	// mostForesight is the most steps that the value looks ahead, through its discount. In a
	// short episode it looks as far as the steps that remain, on average.
	mostForesight = 200
	// These multiply the policy's learned noise in real episodes. The first is played by a policy
	// that knows nothing. The others take turns, to show what lies around the policy and along it.
	firstNoise, wideNoise, narrowNoise = 4, 1.2, 0.4
	// The models, and the policy, have had so many updates in all: some to begin with, and
	// more for each episode, each step and the root of the steps, since the first ones teach the most.
	firstUpdates, updatesPerEpisode, updatesPerStep, updatesPerRootStep = 300, 50, 0.1, 60
	// Shorter episodes than leastHorizon count as that long, since the policy needs as many updates to follow the model.
	leastHorizon = 50
)

// learner is the method for the default policy. After each episode it goes on fitting one
// ensemble, and then goes on improving one policy by short rollouts and a learned value.
type learner struct {
	*run
	worlds *dynamics.Ensemble
	agent  *actorcritic.Agent
	seen   int         // the episodes that they have learned from
	units  scaling.Map // of the states, after those
	digest hash.Hash   // of those, if there is a journal
}

func newLearner(r *run) (*learner, error) {
	random := r.random(learnerStream, 0)
	worlds, err := dynamics.NewEnsemble(r.modelSettings(slices.Repeat([]int{r.Width}, deepLayers)), random)
	if err != nil {
		return nil, err
	}
	agent, err := actorcritic.New(actorcritic.Settings{
		Policy: scoring(r.first), Actions: r.spec.actions(), Width: max(r.Width/2, 1), Horizon: r.Lookahead,
		Discount: 1 - 1/min(mostForesight, (float64(r.spec.Horizon)+1)/2), Device: r.device,
	}, worlds, random)
	if err != nil {
		worlds.Close()
		return nil, err
	}
	l := &learner{run: r, worlds: worlds, agent: agent}
	if err := l.restore(); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// close stores the latest policy. Those before it would only swell the journal.
func (l *learner) close() error {
	l.agent.Close()
	l.worlds.Close()
	return l.storeLatest()
}

func (l *learner) explorer(ctx context.Context, episode int) (nets.Policy, func() []float64, error) {
	if err := l.catchUp(ctx, episode); err != nil {
		return nets.Policy{}, nil, err
	}
	policy := l.policies[episode]
	if policy.Sigma = []float64{wideNoise, narrowNoise}[episode%2]; episode == 0 {
		policy.Sigma = firstNoise
	}
	sigmas, err := l.agent.Sigmas()
	// The noise drifts, since a system with inertia averages fresh noise away.
	drift := pink(l.random(noiseStream, episode), len(sigmas))
	return policy, func() []float64 { return floats.MulTo(make([]float64, len(sigmas)), drift(), sigmas) }, err
}

func (l *learner) policy(ctx context.Context, count int) (nets.Policy, error) {
	if policy, planned := l.policies[count]; planned {
		return policy, nil
	}
	err := l.catchUp(ctx, count)
	return l.policies[count], err
}

// catchUp learns from the first count episodes. A resumed run without a snapshot has many to go through.
func (l *learner) catchUp(ctx context.Context, count int) error {
	for l.seen < count {
		policy, err := l.round(ctx, l.episodes[:l.seen+1])
		if err != nil {
			return fmt.Errorf("planning after episode %d: %w", l.seen+1, err)
		}
		if l.seen > 0 {
			delete(l.policies, l.seen)
		}
		l.seen++
		l.policies[l.seen] = policy
		l.save()
	}
	return nil
}

// round is lines 3 and 4 of Algorithm 2, once the last of the episodes has been played.
func (l *learner) round(ctx context.Context, episodes []Episode) (policy nets.Policy, err error) {
	random := l.random(planStream, len(episodes))
	known, err := l.knownStarts(random)
	if err != nil {
		return policy, err
	}
	replay, updates := l.replay(episodes), l.effort(episodes)-l.effort(episodes[:len(episodes)-1])
	if err := l.worlds.Fit(ctx, replay, known, updates, random.Uint64()); err != nil {
		return policy, err
	}
	if l.seen > 0 {
		if err := l.agent.Rescale(l.units, l.worlds.Units()); err != nil {
			return policy, err
		}
	}
	l.units = l.worlds.Units()
	start := func() []float64 {
		if known != nil && random.IntN(l.spec.Horizon) < l.Lookahead { // the share of an episode that a rollout from its start covers
			return known[random.IntN(len(known))]
		}
		return replay.Draw(random).State
	}
	if err := l.agent.Improve(ctx, start, stepsOf(episodes), updates); err != nil {
		return policy, err
	}
	policy = l.first
	if policy.Values, err = l.agent.Policy(); err != nil {
		return policy, err
	}
	return rescaled(policy, l.worlds.Units())
}

// effort returns the updates in all the rounds for these episodes.
func (l *learner) effort(episodes []Episode) int {
	if len(episodes) == 0 {
		return 0
	}
	steps := float64(stepsOf(episodes)) * max(1, leastHorizon/float64(l.spec.Horizon))
	updates := firstUpdates + updatesPerEpisode*float64(len(episodes)) + updatesPerStep*steps + updatesPerRootStep*math.Sqrt(steps)
	// An update's cost grows with an observation that is wider than the default nets, so there are fewer.
	return int(updates * min(1, math.Sqrt(deepWidth/float64(l.spec.ObservationDim))))
}
