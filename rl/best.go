package rl

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// recentEpisodes are those that show how much the returns now vary.
	recentEpisodes = 8
	// errorMemory is the weight of a prediction's error, beside that of the next. The models improve quickly.
	errorMemory = 0.75
	// Two errors in a row that are this many times smaller show that the earlier ones are past.
	outgrown = 10
)

// trust returns the share of the variance of the recent returns that the models predicted, among the first count episodes.
// Without a prediction there is nothing to hold against them.
func (h *history) trust(count int) float64 {
	var squares, weights float64
	lastTwo := []float64{math.Inf(1), math.Inf(1)}
	for i := range count {
		if prediction, made := h.predictions[i]; made {
			miss := h.episodes[i].Return() - prediction
			squares, weights = errorMemory*squares+miss*miss, errorMemory*weights+1
			lastTwo[0], lastTwo[1] = lastTwo[1], math.Abs(miss)
		}
	}
	if weights == 0 {
		return 1
	}
	miss := min(math.Sqrt(squares/weights), outgrown*slices.Max(lastTwo))
	if miss == 0 {
		return 1
	}
	return max(1-miss*miss/stat.Variance(returnsOf(h.episodes[max(count-recentEpisodes, 0):count]), nil), 0)
}

// best chooses between the latest policy and those that were tried in some of the first count episodes.
//
// Each has two measures: its return under the models, on the same starts, and what its real trials lead one
// to expect. The first counts as far as the models are trusted, and the second for the rest. The models alone
// cannot bring an old policy back, since they may have no data where it fails.
func (r *run) best(o *outlook, latest nets.Policy, tried map[int]nets.Policy, count int) (_ nets.Policy, err error) {
	var starts [][]float64
	for _, e := range r.episodes[max(count-rollout.ForecastRollouts, 0):count] {
		starts = append(starts, e.Observations[0])
	}
	modelled := func(policy nets.Policy, starts ...[]float64) float64 {
		returns, failure := o.returns(policy, starts, nil, r.spec.Horizon)
		err = cmp.Or(err, failure)
		return stat.Mean(returns, nil)
	}
	trust, played := r.trust(count), r.trials(count)
	present := played.expected(count, 0)
	best, highest := latest, trust*modelled(latest, starts...)+(1-trust)*present
	for _, episode := range slices.Backward(slices.Sorted(maps.Keys(tried))) {
		usual := modelled(tried[episode], starts...)
		expected := played.expected(episode, modelled(tried[episode], r.episodes[episode].Observations[0])-usual)
		if score := trust*usual + (1-trust)*expected; finite.All(score) && !(score <= highest) && expected >= present {
			best, highest = tried[episode], score
		}
	}
	return best, err
}
