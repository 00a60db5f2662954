package violin

import (
	"cmp"
	"encoding/gob"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/portfolio"
	"github.com/violin/violin/internal/search/replies"
)

var errClosed = errors.New("the optimizer is closed")

// request is what a method waits for: the results of all its actions, or if it is loose, the
// next result of any action that it has started.
type request struct {
	actions [][]float64
	loose   bool
}

// method runs a search as a coroutine, so that each of its steps can be written as a plain
// sequence of questions while its caller decides when they are answered.
type method struct {
	*coroutine[request]
	source  *rand.PCG
	pool    pool.Pool
	replies []pool.Reply // the answers to the request that next last gave
	place   int          // of the last of those, among the actions under way
	err     error        // why the search ended, if it did not converge

	portfolio *portfolio.Search // one of these is set
	rounds    *rounds
}

// newMethod starts a search from the best of the known results, if there are any. Each
// stream has its own random numbers.
func (o *Optimizer) newMethod(known []Observation, stream int) *method {
	s := &o.settings
	m := &method{source: rand.NewPCG(s.Seed, uint64(stream))}
	var step func() (bool, error)
	if s.Learner != nil {
		m.rounds = newRounds(s, o.domain, known, m.pool.Rewards, rand.New(m.source))
		step = m.rounds.step
	} else {
		m.portfolio = &portfolio.Search{
			Domain: o.domain, Pool: &m.pool, Random: rand.New(m.source), Probes: s.Probes, Notice: s.Notice, Earlier: o.ranked(known),
			Class: o.class, Sign: s.sign(), Explore: s.Explore, Small: o.small,
		}
		step = m.portfolio.Step
	}
	m.coroutine = newCoroutine(func(yield func(request) bool) {
		m.pool.Round = func(actions ...[]float64) ([]pool.Reply, error) {
			if !yield(request{actions, false}) {
				return nil, errClosed
			}
			return m.replies, nil
		}
		m.pool.Next = func(start ...[]float64) (int, pool.Reply, error) {
			if !yield(request{start, true}) {
				return 0, pool.Reply{}, errClosed
			}
			return m.place, m.replies[0], nil
		}
		var more bool
		for more, m.err = step(); more && m.err == nil; more, m.err = step() {
			o.betweenSteps()
		}
	})
	return m
}

// ranked returns results from the worst to the best. Of equal ones, the first counts as better.
func (o *Optimizer) ranked(results []Observation) (known []pool.Result) {
	for _, r := range slices.Backward(results) {
		known = append(known, pool.Result{Job: pool.Job{Action: r.Action}, Reply: o.settings.signed(r)})
	}
	slices.SortStableFunc(known, func(a, b pool.Result) int {
		return cmp.Compare(a.Reward-o.domain.Penalty(a.Action), b.Reward-o.domain.Penalty(b.Action))
	})
	return known
}

// close ends the search, and releases its learner.
func (m *method) close() {
	if m.stop(); m.rounds != nil {
		m.rounds.close()
	}
}

// save writes all that the method knows between two steps.
func (m *method) save(e *gob.Encoder) error {
	if err := errors.Join(e.Encode(m.source), e.Encode(m.pool.Streak)); err != nil {
		return err
	}
	if m.rounds != nil {
		return m.rounds.save(e)
	}
	return e.Encode(&m.portfolio.State)
}

// load reads that into a method that has not yet run.
func (m *method) load(d *gob.Decoder) error {
	if err := errors.Join(d.Decode(m.source), d.Decode(&m.pool.Streak)); err != nil {
		return err
	}
	if m.rounds != nil {
		return m.rounds.load(d)
	}
	return d.Decode(&m.portfolio.State)
}

// recommendation returns the action to use, given the best single result. Its slice is shared.
func (m *method) recommendation(best portfolio.Estimate) portfolio.Estimate {
	switch p := m.portfolio; {
	case m.rounds != nil:
		return m.rounds.recommendation(best)
	case p.Recommended().Action != nil:
		return p.Recommended()
	case p.Replies.Kind != replies.Exact:
		best.StandardError = p.Replies.Deviation
	}
	return best
}

// sign turns the user's reward into one to maximise, and back.
func (s *Settings) sign() float64 {
	if s.Minimize {
		return -1
	}
	return 1
}

// hopeless is a loss whose square all but overflows. Programs give such a penalty to
// mark an action that failed.
const hopeless = 1e150

// screened returns a result with such a penalty as the failure that it stands for.
func (s *Settings) screened(o Observation) Observation {
	if s.sign()*o.Reward <= -hopeless {
		return Observation{Query: o.Query, Reward: math.NaN()}
	}
	return o
}
