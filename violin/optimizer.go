package violin

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/guide"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/portfolio"
	"github.com/violin/violin/violin/internal/userclass"
)

// Optimizer is a run that its caller drives: Ask for queries, evaluate them in any
// order, and Tell the results. It is for one goroutine at a time.
type Optimizer struct {
	settings  Settings
	domain    domain.Domain
	class     guide.Class
	journal   *journal.Journal[record]
	method    *method
	inherited *inheritance
	snapshots snapshots
	begun     bool // the snapshot has been looked for
	doubt     *doubt

	results  map[int]Observation // those told or read from the journal, and not yet used
	asked    map[int]Query       // in the journal, and awaiting a result
	restarts map[int]bool
	earlier  []Observation
	arrivals map[int]int // the place of each of those results in the order that they were told
	staffing []record    // the changes in the number of workers
	small    bool        // the run began with a small budget
	layout   layout
	probes   []Observation // of certificates
	lastID   int           // the highest in the journal

	round   []Query // those that the method has made, and whose results it has not used
	awaited int     // how many of their results it waits for
	loose   bool    // it takes the first to arrive, and not the first that it made
	used    int     // the results used, and the IDs that a restart passed over

	result      Result
	best        Observation
	searchBest  Observation // leaves out the probes of certificates
	bestValue   float64
	first       Observation // that did not fail
	failedInRow int
	err         error
}

// New starts a run, or resumes the one in the settings' journal. Close it afterwards.
func New(s Settings) (*Optimizer, error) {
	domain, err := s.domain()
	if err != nil {
		return nil, err
	}
	var class guide.Class
	if s.Class != nil {
		if class, err = userclass.New(s.Class); err != nil {
			return nil, err
		}
	}
	s.Observer, s.Notice = orIgnore(s.Observer), once(orIgnore(s.Notice))
	o := &Optimizer{
		settings: s, domain: domain, class: class, results: map[int]Observation{}, asked: map[int]Query{}, restarts: map[int]bool{}, arrivals: map[int]int{},
		result: emptyResult(Running), bestValue: math.Inf(-1),
	}
	var records []record
	for _, e := range s.Earlier {
		records = append(records, newRecord(kindEarlier, Query{Action: slices.Clone(e.Action)}, e.reply()))
	}
	if o.small = s.Learner == nil && portfolio.Small(s.Budget, domain); s.Journal != "" {
		const key = "began with a small budget" // so a run keeps its opening when its budget changes
		if stored, err := journal.ReadHeader(s.Journal); err == nil {
			o.small = stored.Settings[key] == "true"
		}
		settings := s.fingerprint()
		settings[key] = fmt.Sprint(o.small)
		if o.journal, records, err = journal.Open(s.Journal, journal.Header{Format: journal.Search, Settings: settings}, records...); err != nil {
			return nil, err
		}
	}
	if err := o.load(records); err != nil {
		_ = o.journal.Close()
		return nil, &journal.ConflictError{Path: s.Journal, Cause: err.Error()}
	}
	if err := o.meet(s.Objective); err != nil {
		_ = o.journal.Close()
		return nil, err
	}
	o.method, o.snapshots.digest = o.newMethod(o.earlier, 0), o.newDigest()
	return o, nil
}

func orIgnore[T Observation | string](f func(T)) func(T) {
	if f == nil {
		return func(T) {}
	}
	return f
}

// once passes on only the first of the notices that begin alike.
func once(notice func(string)) func(string) {
	seen := map[string]bool{}
	return func(text string) {
		if key := text[:min(len(text), 20)]; !seen[key] {
			seen[key] = true
			notice(text)
		}
	}
}

// count books a query that has been paid for.
func (o *Optimizer) count(observation Observation) {
	if o.result.Queries++; math.IsNaN(observation.Reward) {
		o.result.Failures++
	}
	o.consider(observation)
}

// value returns the reward to maximise, with its penalty.
func (o *Optimizer) value(observation Observation) float64 {
	return o.settings.sign()*observation.Reward - o.domain.Penalty(observation.Action)
}

// consider keeps the best result: a feasible one, or else that with the least violation. A tie goes to the earlier query, whichever ended first.
func (o *Optimizer) consider(observation Observation) {
	if observation = o.judged(observation); o.beats(observation, o.best) {
		o.best, o.bestValue = observation, o.value(observation)
	}
	isProbe := observation.Round == 0 && observation.ID > 0
	if !isProbe && o.beats(observation, o.searchBest) {
		o.searchBest = observation
	}
}

func (o *Optimizer) beats(x, y Observation) bool {
	switch {
	case !finite.All(o.value(x)):
		return false
	case y.Action == nil:
		return true
	case (x.Infeasible || y.Infeasible) && x.Violation != y.Violation:
		return x.Violation < y.Violation
	}
	return o.value(x) > o.value(y) || o.value(x) == o.value(y) && x.ID < y.ID
}

// Ask returns the queries that await a result, which may be evaluated at once. It
// returns the same ones until they are told, and none when the run has stopped. With several
// Workers, each result that is told brings a new query.
func (o *Optimizer) Ask() ([]Query, error) {
	if o.doubt != nil && o.err == nil {
		return []Query{o.doubt.query()}, nil
	}
	queries, err := o.pending(context.Background(), o.settings.Budget)
	var fresh []record
	for i, q := range queries {
		if _, known := o.asked[q.ID]; !known {
			fresh = append(fresh, newRecord(kindAsked, q, Reply{Reward: math.NaN()}))
		}
		queries[i].Action = slices.Clone(q.Action)
	}
	if err := o.journal.Append(fresh...); err != nil {
		return nil, err
	}
	for _, r := range fresh {
		o.asked[r.ID] = r.observation().Query
	}
	return queries, err
}

// Tell gives the reward for a query that Ask has returned, in this process or an
// earlier one. NaN or an infinity marks a failure. A query's first result stands,
// so telling it again does no harm.
func (o *Optimizer) Tell(id int, reward float64) error { return o.TellReply(id, Reply{Reward: reward}) }

// TellReply is Tell for a reply with residuals or constraints.
func (o *Optimizer) TellReply(id int, reply Reply) error {
	if o.doubt != nil && id == o.doubt.query().ID {
		return o.settle(o.doubt.query(), reply)
	}
	if q, waiting := o.asked[id]; waiting {
		return o.record(q, reply)
	}
	if _, told := o.results[id]; told || id >= 1 && id <= o.issued() && !slices.ContainsFunc(o.round, func(q Query) bool { return q.ID == id }) || id < 0 && len(o.settings.Objective) > 0 {
		return nil
	}
	return fmt.Errorf("query %d has not been asked", id)
}

// record makes a result durable, and only then counts it.
func (o *Optimizer) record(q Query, reply Reply) error {
	r := newRecord(kindResult, q, reply)
	observation := o.settings.screened(r.observation())
	if err := o.admit(observation.reply()); err != nil {
		return fmt.Errorf("query %d: %w", q.ID, err)
	}
	if err := o.journal.Append(r); err != nil {
		return err
	}
	o.keep(observation)
	if o.failedInRow++; !math.IsNaN(observation.Reward) {
		o.failedInRow = 0
	}
	if o.failedInRow >= pool.MostFailures && o.method.pool.Streak.Conclusive() {
		o.fail(fmt.Errorf("%d evaluations in a row failed", o.failedInRow))
	}
	return nil
}

// keep holds a result until the method uses it.
func (o *Optimizer) keep(observation Observation) {
	delete(o.asked, observation.ID)
	o.results[observation.ID], o.arrivals[observation.ID] = observation, o.result.Queries
	o.count(observation)
}

func (o *Optimizer) fail(err error) { o.result.Stopped, o.err = Failed, err }

// Result returns the state of the run.
func (o *Optimizer) Result() Result {
	result := o.result
	if o.best.Action != nil {
		result.BestAction, result.BestReward = slices.Clone(o.best.Action), o.settings.sign()*o.bestValue+0
		result.BestReply, result.Violation, result.Infeasible = o.best.reply().settled(), o.best.Violation, o.best.Infeasible
		r := o.recommendation()
		result.RecommendedAction, result.RecommendedReward, result.StandardError = slices.Clone(r.Action), o.settings.sign()*r.Value+0, r.StandardError
		result.Improved = !o.best.Infeasible && (o.first.Action == nil || o.first.Infeasible || o.bestValue > o.value(o.first))
		if p := o.method.portfolio; p != nil && p.Noise != nil { // some reply is bound to beat the first
			result.Improved = !slices.Equal(r.Action, p.First)
		}
	}
	if r := o.method.rounds; r != nil {
		if model := r.mean(); model.Class != nil {
			result.Model = &model
		}
	}
	return result
}

// Close releases the journal and the learner. Result still works afterwards.
func (o *Optimizer) Close() error {
	o.method.close()
	if o.result.Stopped == Running {
		o.result.Stopped, o.err = Interrupted, errClosed
	}
	return o.journal.Close()
}
