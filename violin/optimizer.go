package violin

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
)

// Optimizer is a run that its caller drives: Ask for queries, evaluate them in any
// order, and Tell the results. It is for one goroutine at a time.
type Optimizer struct {
	settings  Settings
	domain    domain.Domain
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
	probes   []Observation // of certificates
	lastID   int           // the highest in the journal

	round   []Query
	rewards []float64 // for the start of the round
	used    int       // the ID of the last result used

	result      Result
	best        Observation
	searchBest  Observation // leaves out the probes of certificates
	bestValue   float64
	firstValue  float64
	failedInRow int
	err         error
}

// New starts a run, or resumes the one in the settings' journal. Close it afterwards.
func New(s Settings) (*Optimizer, error) {
	domain, err := s.domain()
	if err != nil {
		return nil, err
	}
	s.Observer, s.Notice = orIgnore(s.Observer), once(orIgnore(s.Notice))
	o := &Optimizer{
		settings: s, domain: domain, results: map[int]Observation{}, asked: map[int]Query{}, restarts: map[int]bool{},
		result: emptyResult(Running), bestValue: math.Inf(-1), firstValue: math.Inf(-1),
	}
	var records []record
	for _, e := range s.Earlier {
		records = append(records, newRecord(kindEarlier, Query{Action: slices.Clone(e.Action)}, e.Reward))
	}
	if s.Journal != "" {
		if o.journal, records, err = journal.Open(s.Journal, journal.Header{Format: journalFormat, Settings: s.fingerprint()}, records...); err != nil {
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
	o.method, o.snapshots.digest = newMethod(&o.settings, domain, o.earlier, 0, o.betweenSteps), o.newDigest()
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

// consider keeps the best result. A tie goes to the earlier query, whichever ended first.
func (o *Optimizer) consider(observation Observation) {
	if o.beats(observation, o.best) {
		o.best, o.bestValue = observation, o.value(observation)
	}
	isProbe := observation.Round == 0 && observation.ID > 0
	if !isProbe && o.beats(observation, o.searchBest) {
		o.searchBest = observation
	}
}

func (o *Optimizer) beats(x, y Observation) bool {
	if y.Action == nil {
		return finite.All(o.value(x))
	}
	return o.value(x) > o.value(y) || o.value(x) == o.value(y) && x.ID < y.ID
}

// Ask returns the queries that await a result, which may be evaluated at once. It
// returns the same ones until they are told, and none when the run has stopped.
func (o *Optimizer) Ask() ([]Query, error) {
	if o.doubt != nil && o.err == nil {
		return []Query{o.doubt.query()}, nil
	}
	queries, err := o.pending(context.Background(), o.settings.Budget)
	var fresh []record
	for i, q := range queries {
		if _, known := o.asked[q.ID]; !known {
			fresh = append(fresh, newRecord(kindAsked, q, math.NaN()))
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
func (o *Optimizer) Tell(id int, reward float64) error {
	if o.doubt != nil && id == o.doubt.query().ID {
		return o.settle(o.doubt.query(), reward)
	}
	if q, waiting := o.asked[id]; waiting {
		return o.record(q, reward)
	}
	if _, told := o.results[id]; told || id >= 1 && id <= o.used || id < 0 && len(o.settings.Objective) > 0 {
		return nil
	}
	return fmt.Errorf("query %d has not been asked", id)
}

// record makes a result durable, and only then counts it.
func (o *Optimizer) record(q Query, reward float64) error {
	r := newRecord(kindResult, q, reward)
	if err := o.journal.Append(r); err != nil {
		return err
	}
	delete(o.asked, q.ID)
	observation := o.settings.screened(r.observation())
	o.results[q.ID] = observation
	o.count(observation)
	if o.failedInRow++; !math.IsNaN(observation.Reward) {
		o.failedInRow = 0
	}
	if o.failedInRow >= maxFailures && o.method.streak.conclusive() {
		o.fail(fmt.Errorf("%d evaluations in a row failed", o.failedInRow))
	}
	return nil
}

func (o *Optimizer) fail(err error) { o.result.Stopped, o.err = Failed, err }

// pending feeds the method every result that is known, and returns the queries
// that it then waits for, as far as the budget goes.
func (o *Optimizer) pending(ctx context.Context, budget int) ([]Query, error) {
	if !o.begun && o.journal != nil && o.result.Stopped == Running {
		o.restore()
	}
	for o.begun = true; o.result.Stopped == Running && ctx.Err() == nil; {
		for len(o.rewards) < len(o.round) {
			observation, known := o.results[o.used+1]
			if !known {
				break
			}
			o.use(observation)
		}
		if len(o.rewards) == len(o.round) {
			o.nextRound(budget)
			continue
		}
		open := slices.DeleteFunc(slices.Clone(o.round[len(o.rewards):]), func(q Query) bool { _, known := o.results[q.ID]; return known })
		if o.result.Queries >= budget {
			o.result.Stopped = OutOfBudget
			break
		}
		return open[:min(len(open), budget-o.result.Queries)], nil
	}
	return nil, o.err
}

func (o *Optimizer) use(observation Observation) {
	delete(o.results, observation.ID)
	o.used, o.result.Rounds = observation.ID, max(o.result.Rounds, observation.Round)
	o.rewards = append(o.rewards, o.settings.sign()*observation.Reward)
	if o.firstValue == math.Inf(-1) && finite.All(observation.Reward) {
		o.firstValue = o.value(observation)
	}
	if o.journal != nil {
		addTo(o.snapshots.digest, observation)
	}
	observation.Action = slices.Clone(observation.Action)
	o.settings.Observer(observation)
}

// nextRound decides whether to stop, which it does only between rounds so that the
// order in which results arrive does not matter.
func (o *Optimizer) nextRound(budget int) {
	caughtUp := o.used >= o.lastID
	switch target := o.settings.StopAt; {
	case caughtUp && target != nil && o.best.Action != nil && o.bestValue >= o.settings.sign()**target:
		o.result.Stopped = Reached
		return
	case caughtUp && o.result.Queries >= budget:
		o.result.Stopped = OutOfBudget
		return
	case o.restarts[o.used+1]:
		o.restart(o.used + 1)
	}
	o.method.rewards, o.snapshots.since = o.rewards, time.Now()
	actions, more := o.method.next()
	o.snapshots.work += time.Since(o.snapshots.since)
	if !more && o.method.err != nil {
		o.fail(o.method.err)
		return
	}
	o.round, o.rewards = make([]Query, len(actions)), nil
	for i, action := range actions {
		o.round[i] = Query{ID: o.used + 1 + i, Round: o.result.Rounds + 1, Action: action}
	}
	switch {
	case !caughtUp && (!more || slices.ContainsFunc(o.round, o.contradicted)):
		o.skipAhead()
	case !more:
		o.result.Stopped = Converged
	case slices.ContainsFunc(o.round, func(q Query) bool { return !finite.All(sumOfMagnitudes(q.Action)) }):
		o.fail(fmt.Errorf("the actions have overflowed: the reward seems to grow without limit, so set bounds or a ridge"))
	}
}

func sumOfMagnitudes(values []float64) (sum float64) {
	for _, v := range values {
		sum += math.Abs(v)
	}
	return sum
}

// Result returns the state of the run.
func (o *Optimizer) Result() Result {
	result := o.result
	if o.best.Action != nil {
		result.BestAction, result.BestReward = slices.Clone(o.best.Action), o.settings.sign()*o.bestValue+0
		r := o.recommendation()
		result.RecommendedAction, result.RecommendedReward, result.StandardError = slices.Clone(r.Action), o.settings.sign()*r.Value+0, r.StandardError
		result.Improved = o.bestValue > o.firstValue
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
