package violin

import (
	"cmp"
	"encoding/gob"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/portfolio"
	"github.com/violin/violin/internal/search/replies"
)

var errClosed = errors.New("the optimizer is closed")

// method runs a search as a coroutine, so that each of its steps can be written as a plain
// sequence of questions while its caller decides when they are answered.
type method struct {
	*coroutine[[][]float64] // of actions
	source                  *rand.PCG
	rewards                 []float64 // the answers to the round that next last gave
	err                     error     // why the search ended, if it did not converge

	portfolio *portfolio.Search // one of these is set
	rounds    *rounds
	streak    streak
}

// newMethod starts a search from the best of the known results, if there are any. Each
// stream has its own random numbers. between is called between two steps, where the
// method can be saved.
func newMethod(s *Settings, set domain.Domain, known []Observation, stream int, between func()) *method {
	m := &method{source: rand.NewPCG(s.Seed, uint64(stream))}
	var oracle domain.Oracle
	ask := func(actions ...[]float64) ([]float64, error) { return oracle(actions...) }
	var step func() (bool, error)
	if s.Learner != nil {
		m.rounds = newRounds(s, set, known, ask, rand.New(m.source))
		step = m.rounds.step
	} else {
		m.portfolio = &portfolio.Search{Domain: set, Oracle: ask, Random: rand.New(m.source), Probes: s.Probes, Notice: s.Notice, Earlier: ranked(s, set, known)}
		step = m.portfolio.Step
	}
	m.coroutine = newCoroutine(func(yield func([][]float64) bool) {
		oracle = m.streak.guard(func(actions ...[]float64) ([]float64, error) {
			if !yield(actions) {
				return nil, errClosed
			}
			return m.rewards, nil
		})
		var more bool
		for more, m.err = step(); more && m.err == nil; more, m.err = step() {
			between()
		}
	})
	return m
}

// ranked returns results from the worst to the best. Of equal ones, the first counts as better.
func ranked(s *Settings, set domain.Domain, results []Observation) (known []portfolio.Known) {
	for _, o := range slices.Backward(results) {
		known = append(known, portfolio.Known{Action: o.Action, Reward: s.sign() * o.Reward})
	}
	slices.SortStableFunc(known, func(a, b portfolio.Known) int {
		return cmp.Compare(a.Reward-set.Penalty(a.Action), b.Reward-set.Penalty(b.Action))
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
	if err := errors.Join(e.Encode(m.source), e.Encode(m.streak)); err != nil {
		return err
	}
	if m.rounds != nil {
		return m.rounds.save(e)
	}
	return e.Encode(&m.portfolio.State)
}

// load reads that into a method that has not yet run.
func (m *method) load(d *gob.Decoder) error {
	if err := errors.Join(d.Decode(m.source), d.Decode(&m.streak)); err != nil {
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
		o.Reward = math.NaN()
	}
	return o
}
