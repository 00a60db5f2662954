package violin

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/violin/internal/userclass"
)

// The kinds of record.
const (
	kindResult      = "result"      // the reward for a query
	kindAsked       = "asked"       // a query that Ask has handed out
	kindEarlier     = "earlier"     // a result from before the run
	kindCertificate = "certificate" // the reward for a certificate's probe
	kindRestart     = "restart"     // the method starts afresh at this ID
	kindWorkers     = "workers"     // the method has Count workers once it has used ID results
)

// record is a line of the journal. A result with no reward failed.
type record struct {
	Kind   string    `json:"kind"`
	ID     int       `json:"id"`
	Round  int       `json:"round,omitempty"`
	Reward *float64  `json:"reward,omitempty"`
	Action []float64 `json:"action,omitempty"`

	Residuals    []float64 `json:"residuals,omitempty"`
	Inequalities []float64 `json:"inequalities,omitempty"`
	Equalities   []float64 `json:"equalities,omitempty"`
	Count        int       `json:"count,omitempty"`
}

func newRecord(kind string, q Query, reply Reply) record {
	reply = reply.settled()
	r := record{Kind: kind, ID: q.ID, Round: q.Round, Action: q.Action, Residuals: reply.Residuals, Inequalities: reply.Inequalities, Equalities: reply.Equalities}
	if finite.All(reply.Reward) {
		r.Reward = &reply.Reward
	}
	return r
}

func (r record) observation() Observation {
	o := Observation{Query: Query{r.ID, r.Round, r.Action}, Reward: math.NaN(), Residuals: r.Residuals, Inequalities: r.Inequalities, Equalities: r.Equalities}
	if r.Reward != nil {
		o.Reward = *r.Reward
	}
	return o
}

// fingerprint returns the settings that decide which queries are made.
func (s *Settings) fingerprint() map[string]string {
	all := map[string]string{
		"dim": fmt.Sprint(s.Dim), "start": summary(s.Start), "lower bounds": summary(s.Lower), "upper bounds": summary(s.Upper),
		"log scales": summary(s.Log), "ball": fmt.Sprint(s.Ball), "sphere": fmt.Sprint(s.Sphere), "ridge": fmt.Sprint(s.Ridge),
		"minimize": fmt.Sprint(s.Minimize), "seed": fmt.Sprint(s.Seed), "probes": fmt.Sprint(max(s.Probes, 1)),
		"own learner": fmt.Sprint(s.Learner != nil), "rescale": fmt.Sprint(s.Rescale), "step": fmt.Sprint(s.Step),
		"repeats": fmt.Sprint(max(s.Repeats, 1)), "restart": fmt.Sprint(s.Restart),
		"integers": summaryOfSet(s.Integer), "choices": summaryOfSet(s.Choices),
		"tolerance": fmt.Sprint(cmp.Or(s.Tolerance, defaultViolation)), "explore": fmt.Sprint(s.Explore), "model class": userclass.Digest(s.Class),
	}
	var linear []float64
	for _, l := range s.Linear {
		linear = append(append(linear, l.Row...), l.Lower, l.Upper)
	}
	all["linear constraints"] = summary(linear)
	if len(s.Earlier) > 0 {
		var values []float64
		for _, o := range s.Earlier {
			values = append(append(values, o.Action...), o.Reward)
			values = append(values, slices.Concat(o.Residuals, o.Inequalities, o.Equalities)...)
		}
		all["earlier results"] = summary(values)
	}
	maps.Copy(all, s.Labels)
	return all
}

// summary writes a list in full if that is short, and as a digest if not.
func summary[T bool | int | float64](values []T) string {
	text := fmt.Sprint(values)
	switch {
	case len(values) == 0:
		return "none"
	case len(slices.Compact(slices.Clone(values))) == 1:
		return fmt.Sprint("all ", values[0])
	case len(text) > 100:
		return fmt.Sprintf("%d values with digest %.8x", len(values), sha256.Sum256([]byte(text)))
	}
	return text
}

// summaryOfSet is summary for a list whose zero values mean the same as no list.
func summaryOfSet[T bool | int](values []T) string {
	var zero T
	if !slices.ContainsFunc(values, func(v T) bool { return v != zero }) {
		return "none"
	}
	return summary(values)
}

// ReadJournal returns every result in a journal, in the order of the queries.
// Results from before the run come first, with an ID and a round of 0, and the
// probes of certificates come last.
func ReadJournal(path string) ([]Observation, error) {
	_, records, err := journal.Read[record](path, journal.Search)
	order := map[string]int{kindEarlier: 1, kindResult: 2, kindCertificate: 3}
	records = slices.DeleteFunc(records, func(r record) bool { return order[r.Kind] == 0 })
	slices.SortStableFunc(records, func(x, y record) int { return cmp.Or(order[x.Kind]-order[y.Kind], x.ID-y.ID) })
	observations := make([]Observation, len(records))
	for i, r := range records {
		observations[i] = r.observation()
	}
	return observations, err
}

// TellJournal is Optimizer.Tell for a caller that has only the journal. It returns
// the reward that stands, which is the earlier one if the query already has one.
func TellJournal(path string, id int, reward float64) (stands float64, err error) {
	return TellJournalReply(path, id, Reply{Reward: reward})
}

// TellJournalReply is TellJournal for a reply with residuals or constraints.
func TellJournalReply(path string, id int, reply Reply) (stands float64, err error) {
	header, err := journal.ReadHeader(path)
	if err != nil {
		return 0, err
	}
	j, records, err := journal.Open[record](path, journal.Header{Format: journal.Search})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	find := func(kind string) int {
		return slices.IndexFunc(records, func(r record) bool { return r.Kind == kind && r.ID == id })
	}
	if told := find(kindResult); told >= 0 {
		return records[told].observation().Reward, nil
	}
	asked := find(kindAsked)
	if asked < 0 {
		return 0, &journal.ConflictError{Path: path, Cause: fmt.Sprintf("query %d has not been asked", id)}
	}
	result := newRecord(kindResult, records[asked].observation().Query, reply)
	var l layout
	if first := slices.IndexFunc(records, func(r record) bool { return r.Kind == kindResult && r.Reward != nil }); first >= 0 {
		l = layoutOf(records[first].observation().reply())
	}
	if err := l.admit(reply.settled(), header.Settings["minimize"] == "true", header.Settings["own learner"] == "true"); err != nil {
		return 0, &journal.ConflictError{Path: path, Cause: err.Error()}
	}
	return result.observation().Reward, j.Append(result)
}
