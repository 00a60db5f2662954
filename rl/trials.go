package rl

import (
	"cmp"
	"maps"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// One good episode may be luck, and a later policy may lose what an earlier one had. So the best
// policies are kept, and one that the learner no longer matches plays again.
const (
	// shortlisted is the number of policies that rival the latest.
	shortlisted = 6
	// nearby is the number of episodes whose policies count as alike.
	nearby = 6
	// A policy plays at most mostTrials episodes, and all that play again take at most retrialShare of the steps.
	mostTrials, retrialShare = 3, 0.15
	// Models with more trust than this can rank the policies without real episodes.
	enoughTrust = 0.5
)

// trials holds the real returns of each policy, by the episode that it first played.
type trials map[int][]float64

// trials returns those among the first count episodes.
func (h *history) trials(count int) trials {
	all := trials{}
	for episode, e := range h.episodes[:count] {
		if first, again := h.retried[episode]; again {
			episode = first
		}
		all[episode] = append(all[episode], e.Return())
	}
	return all
}

func (t trials) mean(policy int) float64 { return stat.Mean(t[policy], nil) }

// best returns those of the policies that have the highest mean returns, in order. Among equals it prefers the later.
func (t trials) best(policies []int) []int {
	slices.SortFunc(policies, func(i, j int) int { return cmp.Or(cmp.Compare(t.mean(j), t.mean(i)), j-i) })
	return policies[:min(len(policies), shortlisted)]
}

// around returns the mean returns of the other policies that first played nearest to an episode.
func (t trials) around(episode int) (means []float64) {
	distance := func(policy int) int { return max(policy-episode, episode-policy) }
	for _, policy := range slices.SortedFunc(maps.Keys(t), func(i, j int) int { return cmp.Or(distance(i)-distance(j), j-i) }) {
		if policy != episode && len(means) < nearby {
			means = append(means, t.mean(policy))
		}
	}
	return means
}

// expected is the return of the policy that first played an episode, or that would. luck is what that episode's
// start added. A lone return was picked for being high, so it counts no more than those around it. Their upper
// quartile stands for them, since the others lose by their exploration.
func (t trials) expected(policy int, luck float64) float64 {
	own, others := t[policy], slices.Sorted(slices.Values(t.around(policy)))
	if len(own) > 1 || len(others) == 0 {
		return t.mean(policy) - luck/float64(len(own))
	}
	usual := stat.Quantile(0.75, stat.Empirical, others, nil)
	if len(own) == 0 {
		return usual
	}
	return (own[0] - luck + usual) / 2
}

// retrial returns the one of the kept policies that should play the next episode, if any. It takes a narrow one's turn.
func (h *history) retrial(kept []int) (policy int, due bool) {
	next := len(h.episodes)
	if next%2 == 0 || h.trust(next) > enoughTrust {
		return 0, false
	}
	var spent int
	for episode := range h.retried {
		spent += len(h.episodes[episode].Actions)
	}
	t := h.trials(next)
	policy = t.best(kept)[0]
	affordable := float64(spent+len(h.episodes[policy].Actions)) <= retrialShare*float64(stepsOf(h.episodes))
	return policy, affordable && len(t[policy]) < mostTrials && t.mean(policy) > slices.Max(t.around(next))
}
