// Package race decides which action to recommend under noise. A model's optimum or a
// lucky reply only enters an action. It leads once fresh replies to that very action hold
// their own against those to its rivals, and they alone give its value and standard error.
// Close contests get more replies (Maron and Moore, "Hoeffding Races", 1993).
package race

import (
	"math"
	"slices"
)

const (
	// In standard errors, an entry must lead the start by overStart. A model's optimum has the
	// model's trials behind it, so it need only not trail another entry by clear. Any other
	// action must lead the leader by that much.
	overStart, clear = 1.5, 2.5
	// An entry that falls short by less than undecided gets more replies, up to extensions times.
	undecided, extensions = 1.5, 2
	// A first part of an entry's replies, of at least leastHeat, weeds out one that is clearly worse.
	heatShare, leastHeat = 3, 3
	// mostEntries bounds the rivals that are kept.
	mostEntries = 12
)

// Race is all that is known of the entries. The zero value has none.
type Race struct {
	Entries []*Entry // the start, and then the others from the oldest
	Leader  int
	Jump    float64 // the least range of an entry's values, of those that have one
}

// Sampler returns the values of so many fresh replies to an action, with NaN for a failure.
type Sampler func(action []float64, count int) ([]float64, error)

// Estimate is the mean value at an action.
type Estimate struct {
	Action               []float64
	Value, StandardError float64
}

// New returns a race that the start leads.
func New(start []float64) *Race { return &Race{Entries: []*Entry{{Action: start}}} }

// Add records replies to an action.
func (r *Race) Add(action, values []float64) {
	e := r.entry(action)
	if e.add(values); len(e.Values) > 0 {
		if width := e.Values[len(e.Values)-1] - e.Values[0]; width > 0 && (r.Jump == 0 || width < r.Jump) {
			r.Jump = width
		}
	}
	if !r.leader().usable() {
		r.Leader = slices.Index(r.Entries, e)
	}
}

func (r *Race) leader() *Entry { return r.Entries[r.Leader] }

// entry finds an action's, or makes it in place of the oldest that neither started nor leads.
func (r *Race) entry(action []float64) *Entry {
	if i := slices.IndexFunc(r.Entries, func(e *Entry) bool { return slices.Equal(e.Action, action) }); i >= 0 {
		return r.Entries[i]
	}
	if leader, oldest := r.leader(), 1; len(r.Entries) == mostEntries {
		if r.Leader == oldest {
			oldest++
		}
		r.Entries = slices.Delete(r.Entries, oldest, oldest+1)
		r.Leader = slices.Index(r.Entries, leader)
	}
	r.Entries = append(r.Entries, &Entry{Action: action})
	return r.Entries[len(r.Entries)-1]
}

// Best returns the leader's estimate, which has no action while its replies are too few.
func (r *Race) Best() Estimate {
	e := r.leader()
	if !e.usable() {
		return Estimate{}
	}
	return Estimate{e.Action, e.mean(), r.standardError(e)}
}

// Deviation returns that of one reply to the leader, or 0 if it has too few.
func (r *Race) Deviation() float64 {
	if !r.leader().usable() {
		return 0
	}
	variance, _ := r.variance(r.leader())
	return math.Sqrt(variance)
}

// Trails reports whether an entered action is clearly worse than the leader.
func (r *Race) Trails(action []float64) bool { return r.lead(r.entry(action), r.leader()) < -clear }

// Challenge gives an action about count replies, and the lead if it earns that. planned says
// that the action is a model's optimum.
func (r *Race) Challenge(sample Sampler, action []float64, count int, planned bool) error {
	fill := func(e *Entry, count int) error {
		missing := count - len(e.Values) - e.Failures
		if missing <= 0 {
			return nil
		}
		values, err := sample(e.Action, missing)
		r.Add(e.Action, values)
		return err
	}
	if err := fill(r.Entries[0], leastHeat); err != nil {
		return err
	}
	defer r.settle()
	e := r.entry(action)
	before := len(e.Values) + e.Failures
	if err := fill(e, before+max(count/heatShare, leastHeat)); err != nil || r.Trails(action) {
		return err
	}
	for k := 1; ; k++ {
		if err := fill(e, before+k*count); err != nil {
			return err
		}
		rival, shortfall := r.hardest(e, planned)
		if shortfall > 0 && shortfall < undecided && k <= extensions {
			if err := fill(rival, (k+1)*count); err != nil {
				return err
			}
			continue
		}
		if shortfall <= 0 {
			r.Leader = slices.Index(r.Entries, e)
		}
		return nil
	}
}

// hardest returns the rival against which an entry falls furthest short of the lead that it needs.
func (r *Race) hardest(e *Entry, planned bool) (rival *Entry, shortfall float64) {
	shortfall = math.Inf(-1)
	for i, other := range r.Entries {
		needed := -clear
		switch {
		case other == e:
			continue
		case i == r.Leader && !planned:
			needed = clear
		case i == 0:
			needed = overStart
		}
		if short := needed - r.lead(e, other); short > shortfall {
			rival, shortfall = other, short
		}
	}
	return rival, shortfall
}

// settle takes the lead from an entry that later replies have put behind the start, or
// clearly behind another.
func (r *Race) settle() {
	if r.lead(r.Entries[0], r.leader()) > 0 {
		r.Leader = 0
	}
	for i, e := range r.Entries {
		if _, shortfall := r.hardest(e, false); i != r.Leader && shortfall <= 0 {
			r.Leader = i
		}
	}
}
