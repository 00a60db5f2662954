package rl

import (
	"context"
	"errors"
	"fmt"

	"github.com/violin/violin/nets"
)

// Result is the state of a run.
type Result struct {
	// Policy is the one that all the evidence ranks first: the latest, which has learned from every episode,
	// or one that did better in a real episode than the models can be trusted to beat.
	Policy nets.Policy
	// Returns holds the return of each real episode, with its exploration noise.
	Returns []float64
	// Predictions holds, by the index of an episode, the return that the models gave its policy, start
	// and noise before they had seen it. The first episodes have none.
	Predictions map[int]float64
	// Steps counts the steps of those episodes.
	Steps int
}

// Learn finds a policy. Each round fits models to the episodes so far, improves the
// policy under them, and plays it. The result holds what was learned even when there is an error.
func Learn(ctx context.Context, env Environment, s Settings) (Result, error) {
	spec, err := specOf(env)
	if err != nil {
		return Result{}, err
	}
	u, err := s.setup(spec)
	if err != nil {
		return Result{}, err
	}
	if u.Policy != nil {
		if err := checkContinuous(*u.Policy); err != nil {
			return Result{}, err
		}
	}
	h, err := u.openHistory()
	if err != nil {
		return Result{}, err
	}
	r := &run{setup: u, env: env, history: h}
	if err := r.confirm(ctx); err != nil {
		return Result{}, errors.Join(err, h.journal.Close())
	}
	policy, err := r.learn(ctx)
	result := Result{Policy: policy, Returns: returnsOf(h.episodes), Predictions: h.predictions, Steps: stepsOf(h.episodes)}
	return result, errors.Join(err, h.journal.Close())
}

type run struct {
	*setup
	env Environment
	*history
}

// turn is the policy that plays an episode, and its noise.
type turn struct {
	policy nets.Policy
	noise  func() []float64
	// retries, unless it is 0, is the number from 1 of the episode whose policy plays again.
	retries int
}

// method is a way to turn episodes into policies.
type method interface {
	// explorer says how an episode is played.
	explorer(ctx context.Context, episode int) (turn, error)
	// outlook returns the models of the last round, or nil before the first.
	outlook() (*outlook, error)
	// finish returns the policy to hand back after all the episodes.
	finish(ctx context.Context) (nets.Policy, error)
	// close releases the back end's memory. If the run failed, it keeps the best policy so far in the history.
	close() error
}

func (r *run) learn(ctx context.Context) (policy nets.Policy, err error) {
	var m method = &replanner{run: r}
	if r.Policy == nil {
		if m, err = newLearner(r); err != nil {
			return r.policyAfter(len(r.episodes)), err
		}
	}
	for err == nil && len(r.episodes) < r.Episodes && stepsOf(r.episodes) < r.Steps {
		err = r.play(ctx, m)
	}
	if err == nil {
		policy, err = m.finish(ctx)
	}
	if err = errors.Join(err, m.close()); err != nil {
		policy = r.policyAfter(len(r.episodes))
	}
	return policy, err
}

// play adds one episode to the history.
func (r *run) play(ctx context.Context, m method) error {
	index := len(r.episodes)
	t, err := m.explorer(ctx, index)
	if err != nil {
		return err
	}
	p, err := newPlayer(r.env, t.policy)
	if err != nil {
		return err
	}
	p.spec.Horizon = min(p.spec.Horizon, r.Steps-stepsOf(r.episodes))
	draws := &recording{draw: t.noise}
	episode, err := p.play(ctx, r.resetSeed(index), draws.fromStart(1))
	if err != nil {
		return fmt.Errorf("episode %d, %w", index+1, err)
	}
	steps := p.spec.Horizon
	if !episode.Terminated {
		steps = len(episode.Actions)
	}
	entry := record{Episode: &episode, Retries: t.retries}
	o, err := m.outlook()
	if o != nil && err == nil {
		entry.Predicted, err = o.predict(t.policy, episode.Observations[0], draws.fromStart(t.policy.Sigma), steps)
	}
	if err := errors.Join(err, r.addEpisode(entry)); err != nil {
		return err
	}
	if r.Progress != nil {
		r.Progress(index+1, episode.Return())
	}
	return nil
}
