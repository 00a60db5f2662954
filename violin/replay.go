package violin

import (
	"fmt"
	"maps"
	"slices"
)

// load takes in the records of a journal.
func (o *Optimizer) load(records []record) error {
	for i, r := range records {
		switch r.Kind {
		case kindRestart:
			o.restarts[r.ID] = true
			continue
		case kindWorkers:
			if r.Count < 1 || r.Count > maxProbes {
				return fmt.Errorf("record %d has %d workers", i+1, r.Count)
			}
			o.staffing = append(o.staffing, r)
			continue
		}
		if err := feasible(&o.domain, r.Action); err != nil {
			return fmt.Errorf("the action in record %d: %w", i+1, err)
		}
		observation := o.settings.screened(r.observation())
		if r.Kind == kindResult {
			if err := o.admit(observation.reply()); err != nil {
				return fmt.Errorf("record %d: %w", i+1, err)
			}
		}
		switch r.Kind {
		case kindEarlier:
			o.earlier = append(o.earlier, observation)
			o.consider(observation)
			continue
		case kindCertificate:
			o.probes = append(o.probes, observation)
			o.count(observation)
			continue
		case kindAsked:
			o.asked[r.ID] = observation.Query
		case kindResult:
			if _, repeated := o.results[r.ID]; repeated {
				return fmt.Errorf("record %d repeats query %d", i+1, r.ID)
			}
			o.keep(observation)
		default:
			return fmt.Errorf("record %d is of the unknown kind %q", i+1, r.Kind)
		}
		if r.ID < 1 || r.ID > 1<<40 {
			return fmt.Errorf("record %d has the ID %d", i+1, r.ID)
		}
		o.lastID = max(o.lastID, r.ID)
	}
	if len(o.settings.Earlier) > 0 && len(o.earlier) == 0 {
		return fmt.Errorf("it was started without earlier results; use another folder")
	}
	return nil
}

// contradicted reports whether the journal went another way at this query.
func (o *Optimizer) contradicted(q Query) bool {
	stored, known := o.asked[q.ID]
	if observation, told := o.results[q.ID]; told {
		stored, known = observation.Query, true
	}
	return o.restarts[q.ID] && q.ID > o.used+1 || known && !slices.Equal(stored.Action, q.Action)
}

// skipAhead handles a journal that another build or device wrote. Its results are
// kept, up to the next restart, and a new search goes on from the best of them.
func (o *Optimizer) skipAhead() {
	first := o.lastID + 1
	for id := range o.restarts {
		if id > o.used+1 {
			first = min(first, id)
		}
	}
	if !o.restarts[first] {
		if err := o.journal.Append(record{Kind: kindRestart, ID: first}); err != nil {
			o.fail(err)
			return
		}
		o.settings.Notice("another build or device wrote the journal: its results are kept, and the search goes on from the best")
	}
	var skipped []Observation
	for _, id := range slices.Sorted(maps.Keys(o.results)) {
		if id < first {
			skipped = append(skipped, o.results[id])
			o.use(o.results[id])
		}
	}
	o.inherited = o.inherit(skipped, first)
	o.restarts[first], o.used, o.round, o.awaited = true, first-1, nil, 0
}

// restart begins a new search that knows the results before an ID.
func (o *Optimizer) restart(id int) {
	known, err := ReadJournal(o.settings.Journal)
	if err != nil {
		o.fail(err)
	}
	o.method.close()
	known = slices.DeleteFunc(known, func(k Observation) bool { return k.ID >= id || k.Round == 0 && k.ID > 0 })
	for i := range known {
		known[i] = o.settings.screened(known[i])
	}
	old := o.method
	if o.method = o.newMethod(known, id); old.portfolio != nil {
		o.method.portfolio.First = old.portfolio.First // a recommendation must still beat that
	}
}
