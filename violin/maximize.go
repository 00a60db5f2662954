package violin

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/violin/violin/internal/numeric/finite"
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
	o, err := New(s)
	if err != nil {
		return emptyResult(Failed), err
	}
	e := evaluator{o, ctx, reward}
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
	}
	return o.Result(), errors.Join(err, o.Close())
}

// evaluator answers an optimizer's queries with a reward function.
type evaluator struct {
	*Optimizer
	ctx    context.Context
	reward Reward
}

func (e evaluator) search() error {
	budget := e.settings.Budget
	if e.settings.Certify != nil {
		budget -= e.settings.certificateCost()
	}
	for {
		queries, err := e.pending(e.ctx, budget)
		if len(queries) == 0 {
			return errors.Join(err, e.ctx.Err())
		}
		if err := e.evaluate(queries, e.record); err != nil {
			return err
		}
	}
}

// evaluate runs the queries on the workers, and passes each result to done. After
// an error it starts no more, but keeps the results of those under way.
func (e evaluator) evaluate(queries []Query, done func(Query, float64) error) error {
	type outcome struct {
		query  Query
		reward float64
		err    error
	}
	outcomes, workers := make(chan outcome, 1), max(e.settings.Workers, 1)
	work := func(q Query) {
		reward, err := e.call(q)
		outcomes <- outcome{q, reward, err}
	}
	var first error
	for running := 0; ; running-- {
		for ; running < workers && len(queries) > 0 && first == nil && e.err == nil && e.ctx.Err() == nil; running++ {
			if workers == 1 {
				work(queries[0])
			} else {
				go work(queries[0])
			}
			queries = queries[1:]
		}
		if running == 0 {
			break
		}
		result := <-outcomes
		if result.err == nil {
			result.err = done(result.query, result.reward)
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
func (e evaluator) call(q Query) (float64, error) {
	ctx := e.ctx
	if e.settings.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.settings.Timeout)
		defer cancel()
	}
	reward, err := e.reward(ctx, slices.Clone(q.Action))
	switch {
	case err == nil && finite.All(reward):
		return reward, nil
	case e.ctx.Err() != nil:
		return math.NaN(), e.ctx.Err()
	case ctx.Err() != nil:
		return math.NaN(), nil
	}
	return math.NaN(), err
}
