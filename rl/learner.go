package rl

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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
	// The models, and the policy, have had so many updates in all: some to begin with, and
	// more for each episode, each step and the root of the steps, since the first ones teach the most.
	firstUpdates, updatesPerEpisode, updatesPerStep, updatesPerRootStep = 300, 50, 0.1, 60
	// Past manyEpisodes, they count by their root, or a run of short failures would take very long.
	manyEpisodes = 100
	// Shorter episodes than leastHorizon count as that long, since the policy needs as many updates to follow the model.
	leastHorizon = 50
)

// learner is the method for the default policy. After each episode it goes on fitting one
// ensemble, and then goes on improving one policy by short rollouts and a learned value.
type learner struct {
	*run
	worlds *dynamics.Ensemble
	agent  *actorcritic.Agent
	view   *outlook
	seen   int                 // the episodes that they have learned from
	latest nets.Policy         // after those
	tried  map[int]nets.Policy // the best of their policies, by the episode that each first played
	digest hash.Hash           // of those, if there is a journal
}

func newLearner(r *run) (*learner, error) {
	random := r.random(learnerStream, 0)
	worlds, err := dynamics.NewEnsemble(r.modelSettings(slices.Repeat([]int{r.Width}, deepLayers)), random)
	if err != nil {
		return nil, err
	}
	agent, err := actorcritic.New(actorcritic.Settings{
		Policy: scoring(r.first), Actions: r.spec.actions(), Width: max(r.Width/2, 1), Horizon: r.Lookahead,
		Discount: 1 - 1/min(mostForesight, (float64(r.spec.Horizon)+1)/2), Backend: r.Backend,
	}, worlds, random)
	if err != nil {
		worlds.Close()
		return nil, err
	}
	l := &learner{run: r, worlds: worlds, agent: agent, latest: r.first, tried: map[int]nets.Policy{}}
	step, err := worlds.NoisyStep()
	if err == nil {
		l.view, err = r.newOutlook(step, nil)
	}
	if err == nil {
		err = l.restore()
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *learner) close() (err error) {
	if l.seen > 0 {
		_, err = l.settle()
	}
	l.view.close()
	l.agent.Close()
	l.worlds.Close()
	return err
}

func (l *learner) explorer(ctx context.Context, episode int) (turn, error) {
	if err := l.catchUp(ctx, episode); err != nil {
		return turn{}, err
	}
	if first, due := l.retrial(slices.Collect(maps.Keys(l.tried))); due {
		return turn{l.tried[first], func() []float64 { return make([]float64, len(scoring(l.first).Low)) }, first + 1}, nil
	}
	sigmas, err := l.agent.Sigmas()
	for i, sigma := range sigmas {
		sigmas[i] = l.realNoise(sigma, episode)
	}
	// The noise drifts, since a system with inertia averages fresh noise away.
	policy, drift := l.latest, pink(l.random(noiseStream, episode), len(sigmas))
	policy.Sigma = 1
	return turn{policy: policy, noise: func() []float64 { return floats.MulTo(make([]float64, len(sigmas)), drift(), sigmas) }}, err
}

func (l *learner) outlook() (*outlook, error) {
	if l.seen == 0 {
		return nil, nil
	}
	return l.view, nil
}

func (l *learner) finish(ctx context.Context) (nets.Policy, error) {
	if policy, stored := l.policies[len(l.episodes)]; stored {
		return policy, nil
	}
	if err := l.catchUp(ctx, len(l.episodes)); err != nil {
		return nets.Policy{}, err
	}
	return l.settle()
}

// settle stores the best policy so far. One for each round would only swell the journal.
func (l *learner) settle() (nets.Policy, error) {
	if policy, stored := l.policies[l.seen]; stored {
		return policy, nil
	}
	policy, err := l.best(l.view, l.latest, l.tried, l.seen)
	if err != nil {
		return policy, err
	}
	return policy, l.store(policy, l.seen)
}

// catchUp learns from the first count episodes. A resumed run without a snapshot has many to go through.
func (l *learner) catchUp(ctx context.Context, count int) error {
	for l.seen < count {
		policy, err := l.round(ctx, l.episodes[:l.seen+1])
		if err != nil {
			return fmt.Errorf("planning after episode %d: %w", l.seen+1, err)
		}
		// A stored episode without a prediction was played by another learner, whose policy this is not.
		_, ours := l.predictions[l.seen]
		if _, again := l.retried[l.seen]; !again && (ours || l.seen == 0) {
			l.tried[l.seen] = l.latest
		}
		l.latest, l.seen = policy, l.seen+1
		kept := l.trials(l.seen).best(slices.Collect(maps.Keys(l.tried)))
		maps.DeleteFunc(l.tried, func(episode int, _ nets.Policy) bool { return !slices.Contains(kept, episode) })
		l.save()
	}
	return nil
}

// round fits the models and improves the policy, once the last of the episodes has been played.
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
		if err := l.agent.Rescale(l.view.Units, l.worlds.Units()); err != nil {
			return policy, err
		}
	}
	fit, err := l.worlds.Read()
	if err != nil {
		return policy, err
	}
	l.view.Fit = fit
	if known == nil {
		for _, steps := range replay.Episodes {
			known = append(known, steps[0].State)
		}
	}
	// Rollouts begin where episodes do as often as one covers an episode, but at most half the time.
	start := func() []float64 {
		if random.IntN(max(l.spec.Horizon, 2*l.Lookahead)) < l.Lookahead {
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
	count, steps := float64(len(episodes)), float64(stepsOf(episodes))*max(1, leastHorizon/float64(l.spec.Horizon))
	updates := firstUpdates + updatesPerEpisode*min(count, math.Sqrt(manyEpisodes*count)) + updatesPerStep*steps + updatesPerRootStep*math.Sqrt(steps)
	// An update's cost grows with an observation that is wider than the default nets, so there are fewer.
	return int(updates * min(1, math.Sqrt(deepWidth/float64(l.spec.ObservationDim))))
}
