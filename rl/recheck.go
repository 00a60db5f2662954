package rl

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/recheck"
)

// confirm makes sure that the journal's episodes are those of this environment.
func (r *run) confirm(ctx context.Context) error {
	if r.Journal == "" {
		return nil
	}
	objective, err := identity.OrSelf(r.Journal, r.Objective)
	if err != nil {
		return err
	}
	if len(r.episodes) > 0 {
		cause := identity.Doubt(r.Journal, objective)
		if cause == "" {
			return nil
		}
		// The best episode is the likeliest to have met a reward that is rare.
		if err := r.recheck(ctx, floats.MaxIdx(returnsOf(r.episodes)), cause); err != nil {
			return err
		}
	}
	return objective.Save(r.Journal + identity.Suffix)
}

// recheck plays the actions of a stored episode again, and refuses an environment that answers otherwise.
func (r *run) recheck(ctx context.Context, index int, cause string) error {
	first, err := r.repeat(ctx, index)
	if err != nil || alike(first, r.episodes[index]) {
		return err
	}
	again, err := r.repeat(ctx, index)
	if err != nil {
		return err
	}
	if !alike(first, again) {
		// The seed does not fix this environment, so only returns can be compared. Those of the first episode
		// depend least on a policy that reacted to what it saw.
		index = 0
		check, verdict := recheck.Check{Stored: r.episodes[0].Return()}, recheck.Open
		for verdict == recheck.Open {
			if again, err = r.repeat(ctx, 0); err != nil {
				return err
			}
			verdict = check.Add(again.Return())
		}
		if verdict == recheck.Same {
			return nil
		}
	}
	difference := "lead to other steps"
	if was := r.episodes[index].Return(); again.Return() != was {
		difference = fmt.Sprintf("return %v, not %v", again.Return(), was)
	}
	return &journal.ConflictError{Path: r.Journal, Cause: fmt.Sprintf(
		"it holds the episodes of another environment: %s, and the actions of episode %d now %s; use another folder", cause, index+1, difference)}
}

// repeat plays a stored episode's seed and actions.
func (r *run) repeat(ctx context.Context, index int) (e Episode, err error) {
	p, actions := &player{env: r.env, spec: r.spec}, r.episodes[index].Actions
	e, err = p.reset(ctx, r.resetSeed(index))
	for over := false; err == nil && !over && len(e.Actions) < min(len(actions), r.spec.Horizon); {
		over, err = p.step(ctx, &e, actions[len(e.Actions)])
	}
	if err != nil {
		err = fmt.Errorf("checking episode %d again: %w", index+1, err)
	}
	return e, err
}

// alike allows for the rounding of an environment that computes in float32.
func alike(a, b Episode) bool {
	const rounding = 1e-5
	near := func(x, y []float64) bool {
		return len(x) == len(y) && floats.Distance(x, y, math.Inf(1)) <= rounding*floats.Norm(y, math.Inf(1))
	}
	return a.Terminated == b.Terminated && near(a.Rewards, b.Rewards) && near(slices.Concat(a.Observations...), slices.Concat(b.Observations...))
}
