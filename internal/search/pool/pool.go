// Package pool gives a search's queries to its workers. With one worker, or in rounds, a
// search asks and waits. With several, each that falls free gets another query at once, and the
// search is then a function of its seed, the replies and the order in which they came.
package pool

import (
	"math"
	"slices"
)

// Reply is what an action gave.
type Reply struct {
	// Reward is to be maximised, and is NaN if the evaluation failed. With Residuals it is
	// minus their sum of squares.
	Reward                              float64
	Residuals, Inequalities, Equalities []float64
}

// Failed reports whether the evaluation did.
func (r Reply) Failed() bool { return math.IsNaN(r.Reward) }

// Constrained reports whether the reply has constraints.
func (r Reply) Constrained() bool { return len(r.Inequalities)+len(r.Equalities) > 0 }

// Job is an action, and the point that a method knows it as, if any.
type Job struct{ Action, Point []float64 }

// Result is a job with its reply.
type Result struct {
	Job
	Reply
}

// Pool is the workers of one search. An error from any of its functions ends the search.
type Pool struct {
	// Round evaluates actions while no others are under way.
	Round func(actions ...[]float64) ([]Reply, error)
	// Next starts actions, and waits for any one of those under way. It returns that one's place
	// among them, in the order that they were started. It is called only if Workers has exceeded 1.
	Next    func(start ...[]float64) (place int, reply Reply, err error)
	Workers int
	// Spare gives an action for a worker that would be idle, or nil.
	Spare func() []float64
	// Stray receives the results of those, and of Launch.
	Stray  func(Result)
	Streak Streak

	flying []flight
}

// flight is a job under way. Its reply goes to the given place, or else is a stray.
type flight struct {
	Job
	reply     *Reply
	overtaken int // the results that have come since it was started
	repeats   int // of it so far, or -1 if it is one
}

// A job that a method waits for is started again on a free worker once overdue results for each
// worker have overtaken it, and four times as many each further time. The first reply serves.
const overdue = 4

// Loose reports whether queries are made while others are under way.
func (p *Pool) Loose() bool { return p.Workers > 1 || len(p.flying) > 0 }

// Pending returns the jobs under way.
func (p *Pool) Pending() []Job {
	jobs := make([]Job, len(p.flying))
	for i, f := range p.flying {
		jobs[i] = f.Job
	}
	return jobs
}

// Ask returns the replies to some actions.
func (p *Pool) Ask(actions ...[]float64) ([]Reply, error) {
	replies, err := p.ask(actions)
	if err != nil {
		return nil, err
	}
	return replies, p.retry()
}

// Rewards is Ask as a domain.Oracle.
func (p *Pool) Rewards(actions ...[]float64) ([]float64, error) {
	replies, err := p.Ask(actions...)
	return Rewards(replies), err
}

// Rewards returns that of each reply.
func Rewards(replies []Reply) (rewards []float64) {
	for _, r := range replies {
		rewards = append(rewards, r.Reward)
	}
	return rewards
}

func (p *Pool) ask(actions [][]float64) ([]Reply, error) {
	if !p.Loose() {
		replies, err := p.Round(actions...)
		for i, r := range replies {
			p.Streak.note(actions[i], r)
		}
		return replies, err
	}
	replies, started := make([]Reply, len(actions)), 0
	for started < len(actions) || slices.ContainsFunc(p.flying, func(f flight) bool { return f.reply != nil }) {
		known := len(p.flying)
		for ; started < len(actions) && p.free(); started++ {
			p.flying = append(p.flying, flight{Job: Job{Action: actions[started]}, reply: &replies[started]})
		}
		if err := p.await(known, true); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

func (p *Pool) free() bool { return len(p.flying) < max(p.Workers, 1) }

// Launch starts the jobs that next gives while any worker is free, and then waits for one
// result, which is a stray. next returns no action once it has none.
func (p *Pool) Launch(next func() Job) error {
	known := len(p.flying)
	for p.free() {
		job := next()
		if job.Action == nil {
			break
		}
		p.flying = append(p.flying, flight{Job: job})
	}
	if len(p.flying) == 0 {
		return nil
	}
	if err := p.await(known, true); err != nil {
		return err
	}
	return p.retry()
}

// Drain waits for all the jobs under way.
func (p *Pool) Drain() (err error) {
	for len(p.flying) > 0 && err == nil {
		err = p.await(len(p.flying), false)
	}
	return err
}

// await starts the flights after the known ones, and waits for a result.
func (p *Pool) await(known int, fill bool) error {
	for i := 0; i < known && fill && p.free(); i++ {
		if f := &p.flying[i]; f.reply != nil && f.repeats >= 0 && f.overtaken >= overdue*p.Workers<<(2*f.repeats) {
			f.repeats++
			p.flying = append(p.flying, flight{Job: f.Job, reply: f.reply, repeats: -1})
		}
	}
	for fill && p.free() {
		action := p.Spare()
		if action == nil {
			break
		}
		p.flying = append(p.flying, flight{Job: Job{Action: action}})
	}
	var start [][]float64
	for _, f := range p.flying[known:] {
		start = append(start, f.Action)
	}
	place, reply, err := p.Next(start...)
	if err != nil {
		return err
	}
	f := p.flying[place]
	p.flying = slices.Delete(p.flying, place, place+1)
	for i := range p.flying {
		if p.flying[i].overtaken++; p.flying[i].reply == f.reply {
			p.flying[i].reply = nil
		}
	}
	if p.Streak.note(f.Action, reply); f.reply != nil {
		*f.reply = reply
	} else {
		p.Stray(Result{f.Job, reply})
	}
	return nil
}
