package rl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/nets"
)

const journalFormat = "violin rl journal"

// record is a line of the journal. It holds an episode or a policy.
type record struct {
	Episode *Episode `json:"episode,omitempty"`
	// Predicted is the episode's entry in Result.Predictions.
	Predicted *float64 `json:"predicted,omitempty"`
	// Retries is as in a turn.
	Retries int `json:"retries,omitempty"`
	// Policy holds the parameters that came of the first After episodes.
	Policy [][]float64 `json:"policy,omitempty"`
	After  int         `json:"after,omitempty"`
}

// history is all that a run remembers.
type history struct {
	journal     *journal.Journal[record]
	episodes    []Episode
	predictions map[int]float64
	retried     map[int]int         // for an episode whose policy had played before, the first that it played
	policies    map[int]nets.Policy // by the number of episodes that each learned from
}

func (u *setup) openHistory() (*history, error) {
	h := &history{policies: map[int]nets.Policy{0: u.first}, predictions: map[int]float64{}, retried: map[int]int{}}
	if u.Journal == "" {
		return h, nil
	}
	const sizes = "policy sizes"
	header := journal.Header{Format: journalFormat, Settings: map[string]string{
		"environment": u.Name, "seed": fmt.Sprint(u.Seed), "observation_dim": fmt.Sprint(u.spec.ObservationDim),
		"action_low": fmt.Sprint(u.spec.ActionLow), "action_high": fmt.Sprint(u.spec.ActionHigh), sizes: fmt.Sprint(lengths(u.first.Values)),
	}}
	kinds := []nets.Policy{u.first}
	if !u.spec.actions().Continuous() {
		header.Settings["discrete"] = fmt.Sprint(u.spec.Discrete)
	} else if stored, err := journal.ReadHeader(u.Journal); err == nil && u.Policy == nil {
		// A journal whose default policy has one hidden layer keeps its header and its policies.
		if shallow, err := u.shallowPolicy(); err == nil && stored.Settings[sizes] == fmt.Sprint(lengths(shallow.Values)) {
			header.Settings[sizes], kinds = stored.Settings[sizes], append(kinds, shallow)
		}
	}
	var records []record
	var err error
	if h.journal, records, err = journal.Open[record](u.Journal, header); err != nil {
		return nil, err
	}
	for i, r := range records {
		if err := h.restore(r, u.spec, kinds); err != nil {
			return nil, errors.Join(&journal.ConflictError{Path: u.Journal, Cause: fmt.Sprintf("record %d is damaged: %v", i+1, err)}, h.journal.Close())
		}
	}
	return h, nil
}

// restore reads a record. A policy is of the first kind, unless another has its number of parameters.
func (h *history) restore(r record, spec Spec, kinds []nets.Policy) error {
	if r.Episode == nil {
		if r.After < 1 || r.After > len(h.episodes) {
			return errors.New("it holds neither an episode nor a policy from the episodes before it")
		}
		policy := kinds[max(slices.IndexFunc(kinds, func(p nets.Policy) bool { return len(p.Values) == len(r.Policy) }), 0)]
		policy.Values = r.Policy
		h.policies[r.After] = policy
		return spec.Accepts(policy)
	}
	e := *r.Episode
	lengthIsNot := func(length int) func([]float64) bool { return func(v []float64) bool { return len(v) != length } }
	if len(e.Actions) == 0 || len(e.Rewards) != len(e.Actions) || len(e.Observations) != len(e.Actions)+1 ||
		slices.ContainsFunc(e.Observations, lengthIsNot(spec.ObservationDim)) || slices.ContainsFunc(e.Actions, lengthIsNot(len(spec.ActionLow))) {
		return errors.New("the lengths of its observations, actions and rewards do not agree")
	}
	if _, chained := h.retried[r.Retries-1]; chained || r.Retries < 0 || r.Retries > len(h.episodes) {
		return errors.New("it retries no policy of the episodes before it")
	}
	h.remember(r)
	return nil
}

func (h *history) remember(r record) {
	if r.Predicted != nil {
		h.predictions[len(h.episodes)] = *r.Predicted
	}
	if r.Retries > 0 {
		h.retried[len(h.episodes)] = r.Retries - 1
	}
	h.episodes = append(h.episodes, *r.Episode)
}

func (h *history) addEpisode(r record) error {
	h.remember(r)
	return h.journal.Append(r)
}

// store keeps the policy that came of so many episodes.
func (h *history) store(policy nets.Policy, after int) error {
	h.policies[after] = policy
	return h.journal.Append(record{Policy: policy.Values, After: after})
}

// policyAfter returns the latest policy that learned from no more than count episodes.
func (h *history) policyAfter(count int) nets.Policy {
	for ; ; count-- {
		if policy, planned := h.policies[count]; planned {
			return policy
		}
	}
}
