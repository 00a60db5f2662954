package violin

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/violin/violin/internal/numeric/finite"
)

// pending feeds the method every result that is known, and returns the queries
// that it then waits for, as far as the budget goes.
func (o *Optimizer) pending(ctx context.Context, budget int) ([]Query, error) {
	if !o.begun && o.journal != nil && o.result.Stopped == Running {
		o.restore()
	}
	for o.begun = true; o.result.Stopped == Running && ctx.Err() == nil; {
		if o.awaited == 0 {
			o.nextRound(budget)
		} else if place := o.arrived(); place >= 0 {
			observation := o.results[o.round[place].ID]
			o.round, o.awaited = slices.Delete(o.round, place, place+1), o.awaited-1
			o.method.place, o.method.replies = place, append(o.method.replies, o.settings.signed(observation))
			o.use(observation)
		} else if o.result.Queries >= budget {
			o.result.Stopped = OutOfBudget
		} else {
			open := slices.DeleteFunc(slices.Clone(o.round), func(q Query) bool { _, known := o.results[q.ID]; return known })
			return open[:min(len(open), budget-o.result.Queries)], nil
		}
	}
	return nil, o.err
}

// issued returns the ID of the method's latest query.
func (o *Optimizer) issued() int { return o.used + len(o.round) }

// arrived returns the place in the round of the result that the method takes next, or -1 if that
// is not known yet. A journal has the results in the order that they were told, so a replay agrees.
func (o *Optimizer) arrived() int {
	first, least := -1, math.MaxInt
	for i, q := range o.round {
		if order, told := o.arrivals[q.ID]; told && order < least {
			first, least = i, order
		}
		if !o.loose {
			break
		}
	}
	return first
}

func (o *Optimizer) use(observation Observation) {
	delete(o.results, observation.ID)
	delete(o.arrivals, observation.ID)
	o.used, o.result.Rounds = o.used+1, max(o.result.Rounds, observation.Round)
	if observation = o.judged(observation); o.first.Action == nil && finite.All(observation.Reward) {
		o.first = observation
	}
	if o.journal != nil {
		addTo(o.snapshots.digest, observation)
	}
	for _, list := range []*[]float64{&observation.Action, &observation.Residuals, &observation.Inequalities, &observation.Equalities} {
		*list = slices.Clone(*list)
	}
	o.settings.Observer(observation)
}

// nextRound decides whether to stop, which it does only when the method waits for nothing, so
// that the order in which a round's results arrive does not matter.
func (o *Optimizer) nextRound(budget int) {
	caughtUp := o.issued() >= o.lastID && len(o.results) == 0
	switch target := o.settings.StopAt; {
	case caughtUp && target != nil && o.best.Action != nil && !o.best.Infeasible && o.bestValue >= o.settings.sign()**target:
		o.result.Stopped = Reached
		return
	case caughtUp && o.result.Queries >= budget:
		o.result.Stopped = OutOfBudget
		return
	case o.restarts[o.used+1] && len(o.round) == 0:
		o.restart(o.used + 1)
	}
	if err := o.staff(caughtUp); err != nil {
		o.fail(err)
		return
	}
	o.snapshots.since = time.Now()
	next, more := o.method.next()
	o.snapshots.work += time.Since(o.snapshots.since)
	if !more && o.method.err != nil {
		o.fail(o.method.err)
		return
	}
	if o.method.replies, o.awaited, o.loose = nil, len(next.actions), next.loose; next.loose {
		o.awaited = 1
	}
	known := len(o.round)
	for _, action := range next.actions {
		o.round = append(o.round, Query{ID: o.issued() + 1, Round: o.result.Rounds + 1, Action: action})
	}
	switch fresh := o.round[known:]; {
	case !caughtUp && (!more || slices.ContainsFunc(fresh, o.contradicted)):
		o.skipAhead()
	case !more:
		o.result.Stopped = Converged
	case slices.ContainsFunc(fresh, func(q Query) bool { return !finite.All(sumOfMagnitudes(q.Action)) }):
		o.fail(errors.New("the actions have overflowed: the reward seems to grow without limit, so set bounds or a ridge"))
	}
}

// staff gives the method the workers that it had at this point of the journal, and beyond the
// journal's end those of the settings.
func (o *Optimizer) staff(caughtUp bool) error {
	had, wanted := 1, max(o.settings.Workers, 1)
	for _, r := range o.staffing {
		if r.ID <= o.used {
			had = r.Count
		}
	}
	if o.settings.Synchronous || o.settings.Learner != nil {
		wanted = 1
	}
	if o.method.pool.Workers = had; !caughtUp || wanted == had {
		return nil
	}
	change := record{Kind: kindWorkers, ID: o.used, Count: wanted}
	o.staffing, o.method.pool.Workers = append(o.staffing, change), wanted
	return o.journal.Append(change)
}

func sumOfMagnitudes(values []float64) (sum float64) {
	for _, v := range values {
		sum += math.Abs(v)
	}
	return sum
}
