// Package replies stands between a search and the reward. It finds out whether an
// action always gives the same reply, and asks for one again only with that cause.
package replies

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/search/domain"
)

// Kind says how the replies to one action vary.
type Kind int

// The kinds. A reward is Exact until it is seen not to be.
const (
	Exact Kind = iota
	// Outliers are wrong replies among exact ones. An action is then asked until its
	// replies agree.
	Outliers
	// Noisy replies all differ. They are passed on, for a regression to average.
	Noisy
)

// ErrReclassified says that the Kind has changed, so that what a search has concluded
// from earlier replies is in doubt.
var ErrReclassified = errors.New("the reward is not what it seemed")

const (
	// witnesses is how many replies to one action tell outliers from noise.
	witnesses = 7
	// firstSlopes is how many slopes between successive actions set the usual one, and
	// surprise is the multiple of it that is cause to ask again.
	firstSlopes, surprise = 7, 300
	// A reward stands once it has lead more replies than all others together. If it would be
	// the best so far, an error would last, and it needs recordLead. mostVotes ends a dispute.
	lead, recordLead, mostVotes = 2, 4, 12
	// mostDisputed is the share of actions whose first two replies may differ, once
	// leastVoted have been asked, before that counts as noise with few values.
	mostDisputed, leastVoted = 0.6, 20
	// Replies of few values, such as 0 or 1, can agree by chance. They are suspected while at most
	// mostLevels have been seen, each tiesPerLevel times on average. The first firstDoubts changes
	// among them are then asked again, and after that every one whose number is a power of 2.
	mostLevels, tiesPerLevel, firstDoubts = 32, 2, 4
	// Noise may vanish at the start. So an audit is due after firstAudit actions, and again
	// whenever they have grown by the factor auditGrowth.
	firstAudit, auditGrowth = 64, 4
	// aside is a move that changes a reward of many values.
	aside = 0.01
)

// State is all that a Screen knows.
type State struct {
	Kind Kind
	// Deviation is that of the replies to one action, unless they are Exact.
	Deviation float64
	Asked     int                // the actions, not counting those asked again
	Known     map[uint64]float64 // the reward of each action, by its hash

	Last            []float64 // the latest action that did not fail
	LastReward      float64
	Slopes          []float64 // the first few between successive actions
	Usual           float64   // their median, or the steepest that has been confirmed
	Voted, Disputed int
	Record          float64   // the best reward that a vote has settled on
	Levels          []float64 // the first distinct rewards
	Succeeded       int       // the actions that have shown them
	Doubts          int       // changes among few levels
	Audited         int       // the actions at the last audit
	Witness         Witness
}

// Witness is an action whose replies have been seen to differ.
type Witness struct{ Action, Rewards []float64 }

// AuditDue reports whether the best action should now be checked, as it should at last.
func (s *State) AuditDue(last bool) bool {
	due := last && s.Asked > 1 || s.Asked >= max(firstAudit, auditGrowth*s.Audited)
	if due {
		s.Audited = s.Asked
	}
	return due
}

// Screen answers a search's questions about actions.
type Screen struct {
	*State
	Oracle domain.Oracle // of actions
	Space  *domain.Space // gives the distance between two
}

func hash(action []float64) uint64 {
	h, word := fnv.New64a(), make([]byte, 8)
	for _, a := range action {
		binary.LittleEndian.PutUint64(word, math.Float64bits(a+0))
		_, _ = h.Write(word) // a hash cannot fail
	}
	return h.Sum64()
}

// Seen reports whether an action has been evaluated.
func (s *State) Seen(action []float64) bool {
	_, seen := s.Known[hash(action)]
	return seen
}

// Reward returns that of an action, and whether it has been evaluated.
func (s *State) Reward(action []float64) (reward float64, seen bool) {
	reward, seen = s.Known[hash(action)]
	return reward, seen
}

// Remember records a reward, so that its action is not evaluated again.
func (s *State) Remember(action []float64, reward float64) {
	if s.Known == nil {
		s.Known = map[uint64]float64{}
	}
	s.Known[hash(action)] = reward
}

// Rewards is an Oracle of actions. It may return ErrReclassified.
func (s Screen) Rewards(actions ...[]float64) ([]float64, error) {
	var fresh [][]float64
	keys, asked := make([]uint64, len(actions)), map[uint64]bool{}
	for i, action := range actions {
		keys[i] = hash(action)
		if _, known := s.Known[keys[i]]; s.Kind == Noisy || !known && !asked[keys[i]] {
			fresh, asked[keys[i]] = append(fresh, action), true
		}
	}
	rewards, err := s.ask(fresh)
	if err != nil {
		return nil, err
	}
	s.Asked += len(fresh)
	for i, action := range fresh {
		s.Remember(action, rewards[i])
	}
	if s.Kind == Noisy {
		return rewards, nil
	}
	for i := 0; s.Kind == Exact && i < len(fresh); i++ {
		if err := s.watch(fresh[i], rewards[i]); err != nil {
			return nil, err
		}
	}
	rewards = make([]float64, len(actions))
	for i, key := range keys {
		rewards[i] = s.Known[key]
	}
	return rewards, nil
}

func (s Screen) ask(actions [][]float64) ([]float64, error) {
	switch {
	case len(actions) == 0:
		return nil, nil
	case s.Kind == Outliers:
		return s.vote(actions)
	}
	return s.Oracle(actions...)
}

// watch checks a pair of replies that differ far more than their actions' distance
// explains. A true cliff passes, and raises the bar for the next.
func (s Screen) watch(action []float64, reward float64) error {
	if math.IsNaN(reward) {
		return nil
	}
	if s.Succeeded++; len(s.Levels) <= mostLevels && !slices.Contains(s.Levels, reward) {
		s.Levels = append(s.Levels, reward)
	}
	last, lastReward := s.Last, s.LastReward
	if s.Last, s.LastReward = action, reward; last == nil || reward == lastReward {
		return nil
	}
	if s.Succeeded >= tiesPerLevel*len(s.Levels) && len(s.Levels) <= mostLevels {
		if s.Doubts++; s.Doubts == 1 { // no other may follow
			return s.Check(append(slices.Repeat([][]float64{action}, witnesses-1), last)...)
		}
		if s.Doubts <= firstDoubts || bits.OnesCount(uint(s.Doubts)) == 1 {
			return s.Check(last, action)
		}
	}
	change := math.Abs(reward - lastReward)
	switch slope := change / floats.Distance(s.Space.Point(action), s.Space.Point(last), 2); {
	case len(s.Slopes) < firstSlopes:
		s.Slopes = append(s.Slopes, slope)
		s.Usual = slices.Sorted(slices.Values(s.Slopes))[len(s.Slopes)/2]
	case slope > surprise*s.Usual && !Same(reward, lastReward):
		s.Usual = slope
		return s.Check(last, action)
	}
	return nil
}

// Same reports whether two replies are equal. It allows for the rounding of a sum that is taken in another order.
func Same(x, y float64) bool { return math.Abs(x-y) <= 1e-13*math.Abs(x) }

// Check asks again for actions that have been evaluated, and returns
// ErrReclassified if a reply differs.
func (s Screen) Check(actions ...[]float64) error {
	if s.Kind != Exact {
		return nil
	}
	again, err := s.Oracle(actions...)
	if err != nil {
		return err
	}
	for i, action := range actions {
		first := s.Known[hash(action)]
		if math.IsNaN(first+again[i]) || Same(first, again[i]) {
			continue
		}
		more, err := s.Oracle(slices.Repeat([][]float64{action}, witnesses-2)...)
		if err != nil {
			return err
		}
		all := slices.DeleteFunc(append([]float64{first, again[i]}, more...), math.IsNaN)
		return s.classify(Witness{action, all})
	}
	return nil
}

// classify tells outliers from noise. Most replies agree among outliers, but they also do
// where noise has few values, and then an action nearby gives those same values.
func (s Screen) classify(w Witness) error {
	kind := Noisy
	if _, votes := commonest(w.Rewards); 2*votes > witnesses {
		point := s.Space.Inside(s.Space.Point(w.Action), func(int) float64 { return 2 * aside })
		for i := range point {
			point[i] += aside * math.Sin(float64(i+1))
		}
		nearby, err := s.Oracle(slices.Repeat([][]float64{s.Space.Action(point)}, recordLead)...)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(nearby, func(r float64) bool { return slices.Contains(w.Rewards, r) }) {
			kind, s.Known, s.Record = Outliers, nil, math.Inf(-1)
		}
	}
	s.Kind, s.Witness, s.Deviation = kind, w, stat.StdDev(w.Rewards, nil)
	return ErrReclassified
}

func commonest(values []float64) (value float64, votes int) {
	for _, v := range values {
		var count int
		for _, other := range values {
			if Same(v, other) || math.IsNaN(v) && math.IsNaN(other) {
				count++
			}
		}
		if count > votes {
			value, votes = v, count
		}
	}
	return value, votes
}

// vote asks for each action until one reward has a clear lead.
func (s Screen) vote(actions [][]float64) ([]float64, error) {
	all, rewards := make([][]float64, len(actions)), make([]float64, len(actions))
	var open []int
	for i := range actions {
		open = append(open, i, i)
	}
	for len(open) > 0 {
		round := make([][]float64, len(open))
		for j, i := range open {
			round[j] = actions[i]
		}
		replies, err := s.Oracle(round...)
		if err != nil {
			return nil, err
		}
		for j, i := range open {
			all[i] = append(all[i], replies[j])
		}
		open = slices.DeleteFunc(slices.Compact(open), func(i int) bool {
			var votes int
			rewards[i], votes = commonest(all[i])
			ahead := 2*votes - len(all[i])
			return ahead >= recordLead || ahead >= lead && !(rewards[i] > s.Record) || len(all[i]) == mostVotes
		})
	}
	for i, replies := range all {
		if _, votes := commonest(replies[:2]); votes < 2 {
			s.Disputed++
		}
		if s.Voted++; rewards[i] > s.Record {
			s.Record = rewards[i]
		}
	}
	if s.Voted >= leastVoted && float64(s.Disputed) > mostDisputed*float64(s.Voted) {
		s.Kind = Noisy
		return nil, ErrReclassified
	}
	return rewards, nil
}
