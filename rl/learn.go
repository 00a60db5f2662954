package rl

import (
	"context"
	"errors"
	"fmt"

	"github.com/violin/violin/nets"
)

// Result is the state of a run.
type Result struct {
	// Policy is the latest policy. When a run succeeds, it has learned from every episode.
	Policy nets.Policy
	// Returns holds the return of each real episode, with its exploration noise.
	Returns []float64
	// Steps counts the steps of those episodes.
	Steps int
}

// Learn runs Algorithm 2. Each round fits models to the episodes so far, improves the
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
	err = r.learn(ctx)
	result := Result{Policy: h.policyAfter(len(h.episodes)), Returns: returnsOf(h.episodes), Steps: stepsOf(h.episodes)}
	return result, errors.Join(err, h.journal.Close())
}

type run struct {
	*setup
	env Environment
	*history
}

// method is a form of Algorithm 2.
type method interface {
	// policy returns the policy that the first count episodes give, and adds it to the history.
	policy(ctx context.Context, count int) (nets.Policy, error)
	// explorer returns the policy that plays an episode, and its noise.
	explorer(ctx context.Context, episode int) (nets.Policy, func() []float64, error)
}

func (r *run) learn(ctx context.Context) error {
	if r.Policy != nil {
		return r.play(ctx, replanner{r})
	}
	l, err := newLearner(r)
	if err != nil {
		return err
	}
	return errors.Join(r.play(ctx, l), l.close())
}

func (r *run) play(ctx context.Context, m method) error {
	for index := len(r.episodes); index < r.Episodes && stepsOf(r.episodes) < r.Steps; index++ {
		policy, noise, err := m.explorer(ctx, index)
		if err != nil {
			return err
		}
		p, err := newPlayer(r.env, policy)
		if err != nil {
			return err
		}
		p.spec.Horizon = min(p.spec.Horizon, r.Steps-stepsOf(r.episodes))
		episode, err := p.play(ctx, r.resetSeed(index), noise)
		if err != nil {
			return fmt.Errorf("episode %d, %w", index+1, err)
		}
		if err := r.addEpisode(episode); err != nil {
			return err
		}
		if r.Progress != nil {
			r.Progress(index+1, episode.Return())
		}
	}
	_, err := m.policy(ctx, len(r.episodes))
	return err
}
