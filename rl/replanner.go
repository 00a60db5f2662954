package rl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/policyopt"
)

const (
	// roundEpisodes is the number of episodes in a round of Algorithm 2.
	roundEpisodes = 2
	// poolSize is the number of visited states from which rollouts may begin. Picking each
	// costs a pass over all the states.
	poolSize = 256
	// A fit takes baseUpdates, and one more for each step up to mostExtraUpdates.
	baseUpdates, mostExtraUpdates = 3000, 20000
	// mostWork bounds the parameters times the updates of one fit, so that wide models stay affordable.
	mostWork, leastUpdates = 4e7, 500
)

// replanner is the method for a policy that the user gives, as the paper states it. Each round
// fits models afresh, finds the best policy under them by whole rollouts, and plays one
// episode with that policy and one with the policy before it.
type replanner struct {
	*run
	model  *dynamics.Model
	fitted int // the episodes that it was fitted to
	view   *outlook
}

// learnedFrom returns the number of episodes behind the policy that plays one.
func learnedFrom(episode int) int {
	if episode%roundEpisodes == 1 {
		return max(episode-1-roundEpisodes, 0)
	}
	return episode
}

func (r *replanner) explorer(ctx context.Context, episode int) (turn, error) {
	policy, err := r.policy(ctx, learnedFrom(episode))
	if err == nil {
		err = r.fit(ctx, episode/roundEpisodes*roundEpisodes)
	}
	return turn{policy: policy, noise: white(r.random(noiseStream, episode), len(r.spec.ActionLow))}, err
}

func (r *replanner) outlook() (_ *outlook, err error) {
	if r.view == nil && r.model != nil {
		if r.view, err = r.newOutlook(r.model.Step, &r.model.Units); err == nil {
			r.view.Fit = r.model.Fit
		}
	}
	return r.view, err
}

func (r *replanner) finish(ctx context.Context) (nets.Policy, error) {
	latest, err := r.policy(ctx, len(r.episodes))
	if err != nil || len(r.predictions) == 0 {
		return latest, err
	}
	if err := r.fit(ctx, len(r.episodes)); err != nil {
		return latest, err
	}
	tried := map[int]nets.Policy{}
	played := r.trials(len(r.episodes))
	for _, episode := range played.best(slices.Collect(maps.Keys(played))) {
		tried[episode] = r.policyAfter(learnedFrom(episode))
	}
	o, err := r.outlook()
	if err != nil {
		return latest, err
	}
	return r.best(o, latest, tried, len(r.episodes))
}

func (r *replanner) close() error {
	r.view.close()
	r.view = nil
	return nil
}

// policy returns the one that the first count episodes give, and adds it to the history.
func (r *replanner) policy(ctx context.Context, count int) (nets.Policy, error) {
	if policy, planned := r.policies[count]; planned {
		return policy, nil
	}
	// Climbing starts from the last whole round, so that a run which once stopped
	// within a round goes on as one that never did.
	policy, err := r.replan(ctx, r.policyAfter((count-1)/roundEpisodes*roundEpisodes), r.episodes[:count])
	if err != nil {
		return policy, fmt.Errorf("planning after episode %d: %w", count, err)
	}
	return policy, r.store(policy, count)
}

// replan is lines 3 and 4 of Algorithm 2.
func (r *replanner) replan(ctx context.Context, policy nets.Policy, episodes []Episode) (nets.Policy, error) {
	random := r.random(planStream, len(episodes))
	known, err := r.knownStarts(random)
	if err = cmp.Or(err, r.fit(ctx, len(episodes))); err != nil {
		return policy, err
	}
	// Rollouts also begin along the episodes if they are shorter than an episode, or if a
	// handful of first observations is all that is known of the start.
	firsts, visited := startingStates(episodes, r.replay(episodes).Episodes)
	pools := [][][]float64{known}
	if known == nil {
		pools[0] = firsts
	}
	if known == nil || min(r.Lookahead, policyopt.ShortHorizon) < r.spec.Horizon {
		pools = append(pools, spreadOut(visited, r.model.Units, random))
	}
	return r.improve(ctx, policy, r.model, pools, random)
}

// fit makes the model that of the first count episodes.
func (r *replanner) fit(ctx context.Context, count int) error {
	if count == r.fitted {
		return nil
	}
	random := r.random(learnerStream, count)
	known, err := r.knownStarts(random)
	if err != nil {
		return err
	}
	model, err := r.fitAfresh(ctx, r.replay(r.episodes[:count]), known, random)
	if err != nil {
		return err
	}
	r.model, r.fitted = model, count
	return r.close()
}

func (u *setup) fitAfresh(ctx context.Context, replay dynamics.Replay, starts [][]float64, random *rand.Rand) (*dynamics.Model, error) {
	worlds, err := dynamics.NewEnsemble(u.modelSettings([]int{u.Width}), random)
	if err != nil {
		return nil, err
	}
	defer worlds.Close()
	updates := min(baseUpdates+min(len(slices.Concat(replay.Episodes...)), mostExtraUpdates), max(mostWork/worlds.Size(), leastUpdates))
	if err := worlds.Fit(ctx, replay, starts, updates, random.Uint64()); err != nil {
		return nil, err
	}
	return worlds.Model()
}

// startingStates returns the first state of each episode, and the states that a good
// policy is likely to meet: the early ones, and all those of the latest round and of
// the better half of the episodes.
func startingStates(episodes []Episode, trajectories [][]dynamics.Step) (firsts, visited [][]float64) {
	returns := returnsOf(episodes)
	median := slices.Sorted(slices.Values(returns))[len(returns)/2]
	for i, steps := range trajectories {
		if firsts = append(firsts, steps[0].State); returns[i] < median && i < len(episodes)-roundEpisodes {
			steps = steps[:min(len(steps), policyopt.ShortHorizon)]
		}
		for _, step := range steps {
			visited = append(visited, step.State)
		}
	}
	return firsts, visited
}

// spreadOut picks states with a chance that grows with their distance from those
// already picked, as k-means++ does (Arthur and Vassilvitskii, 2007). Most steps of a
// good policy are spent in one place.
func spreadOut(states [][]float64, units scaling.Map, random *rand.Rand) (picked [][]float64) {
	standard := make([][]float64, len(states))
	for i, state := range states {
		standard[i] = units.Standard(state)
	}
	distances := slices.Repeat([]float64{math.Inf(1)}, len(states))
	for next := random.IntN(len(states)); len(picked) < poolSize; {
		picked = append(picked, states[next])
		for i, state := range standard {
			distances[i] = min(distances[i], floats.Distance(state, standard[next], 1))
		}
		cumulative := floats.CumSum(make([]float64, len(states)), distances)
		total := cumulative[len(states)-1]
		if !(total > 0) {
			break
		}
		next, _ = slices.BinarySearch(cumulative, total*random.Float64())
	}
	return picked
}
