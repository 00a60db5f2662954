package violin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Reward evaluates an action, which it may keep or change. It returns NaN for an
// evaluation that failed, which the run records and avoids, or an error to end the
// run. It should return soon after its context ends.
type Reward func(ctx context.Context, action []float64) (float64, error)

// Maximize searches until the budget is spent, the search converges or the context
// ends. The result holds the best action so far even when there is an error.
func Maximize(ctx context.Context, reward Reward, s Settings) (Result, error) {
	if reward == nil {
		return emptyResult(Failed), errors.New("the reward function is nil")
	}
	return Solve(ctx, func(ctx context.Context, action []float64) (Reply, error) {
		value, err := reward(ctx, action)
		return Reply{Reward: value}, err
	}, s)
}

// Problem is a [Reward] whose replies may have residuals or constraints.
type Problem func(ctx context.Context, action []float64) (Reply, error)

// Solve is Maximize for a Problem. If no action met the constraints, the error is [ErrInfeasible].
func Solve(ctx context.Context, problem Problem, s Settings) (Result, error) {
	if problem == nil {
		return emptyResult(Failed), errors.New("the problem's function is nil")
	}
	o, err := New(s)
	if err != nil {
		return emptyResult(Failed), err
	}
	e := evaluator{o, ctx, problem}
	if err := e.confirm(); err != nil { // the stored results may be another reward's
		if ctx.Err() != nil {
			return emptyResult(Interrupted), errors.Join(ctx.Err(), o.Close())
		}
		return emptyResult(Failed), errors.Join(err, o.Close())
	}
	if err = e.search(); err == nil && s.Certify != nil {
		o.result.Certificate, err = e.certify()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		o.result.Stopped, err = Interrupted, ctx.Err()
	case err != nil:
		o.result.Stopped = Failed
	case o.best.Action == nil:
		o.result.Stopped, err = Failed, errors.New("every evaluation failed")
	case o.best.Infeasible:
		err = fmt.Errorf("%w: the least violation was %.3g", ErrInfeasible, o.best.Violation)
	}
	return o.Result(), errors.Join(err, o.Close())
}

// evaluator answers an optimizer's queries with a reward function.
type evaluator struct {
	*Optimizer
	ctx     context.Context
	problem Problem
}

func (e evaluator) search() error {
	budget := e.settings.Budget
	if e.settings.Certify != nil {
		budget -= e.settings.certificateCost()
	}
	return e.work(func() ([]Query, error) { return e.pending(e.ctx, budget) }, e.record)
}

// evaluate runs some queries, and passes each result to done.
func (e evaluator) evaluate(queries []Query, done func(Query, Reply) error) error {
	open := slices.Clone(queries)
	return e.work(func() ([]Query, error) { return open, nil }, func(q Query, reply Reply) error {
		open = slices.DeleteFunc(open, func(other Query) bool { return other.ID == q.ID })
		return done(q, reply)
	})
}

// work gives each free worker one of the open queries, which it looks up again after each
// result. After an error it starts no more, but keeps the results of those under way.
func (e evaluator) work(open func() ([]Query, error), done func(Query, Reply) error) error {
	type outcome struct {
		query Query
		reply Reply
		err   error
	}
	outcomes, workers, running := make(chan outcome, 1), max(e.settings.Workers, 1), map[int]bool{}
	work := func(q Query) {
		reply, err := e.call(q)
		outcomes <- outcome{q, reply, err}
	}
	var first error
	for {
		var queries []Query
		if first == nil {
			queries, first = open()
		}
		for _, q := range queries {
			if len(running) == workers || e.err != nil || e.ctx.Err() != nil {
				break
			} else if running[q.ID] {
				continue
			}
			if running[q.ID] = true; workers == 1 {
				work(q)
			} else {
				go work(q)
			}
		}
		if len(running) == 0 {
			break
		}
		result := <-outcomes
		if delete(running, result.query.ID); result.err == nil {
			result.err = done(result.query, result.reply)
		}
		if first == nil {
			first = result.err
		}
	}
	if first == nil {
		first = errors.Join(e.err, e.ctx.Err())
	}
	return first
}

// call turns a timeout into a failed evaluation. A failure that an interruption
// may have caused is not a result.
func (e evaluator) call(q Query) (Reply, error) {
	ctx := e.ctx
	if e.settings.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.settings.Timeout)
		defer cancel()
	}
	reply, err := e.problem(ctx, slices.Clone(q.Action))
	failure := Reply{Reward: math.NaN()}
	switch reply = reply.settled(); {
	case err == nil && !math.IsNaN(reply.Reward):
		return reply, nil
	case e.ctx.Err() != nil:
		return failure, e.ctx.Err()
	case ctx.Err() != nil:
		return failure, nil
	}
	return failure, err
}
