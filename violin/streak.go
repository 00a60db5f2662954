package violin

import (
	"math"

	"github.com/violin/violin/internal/search/domain"
)

// A run ends once maxFailures evaluations in a row have failed, of which the last retries
// were of an action that had worked, if any had.
const maxFailures, retries = 30, 3

// streak tells a reward that has broken from a search that keeps probing where it fails.
type streak struct {
	Worked   []float64 // the latest action that did not fail
	Failures int       // since then

	lastTry bool // the last retry awaits its result
}

// guard returns an oracle that follows a long streak of failures with the retries.
func (s *streak) guard(oracle domain.Oracle) domain.Oracle {
	return func(actions ...[]float64) ([]float64, error) {
		rewards, err := oracle(actions...)
		for i, reward := range rewards {
			if s.Failures++; !math.IsNaN(reward) {
				s.Worked, s.Failures = actions[i], 0
			}
		}
		if err != nil || s.Worked == nil || s.Failures < maxFailures-retries {
			return rewards, err
		}
		defer func() { s.Failures, s.lastTry = 0, false }()
		for try := range retries {
			s.lastTry = try == retries-1
			if again, err := oracle(s.Worked); err != nil || !math.IsNaN(again[0]) {
				return rewards, err
			}
		}
		return rewards, nil
	}
}

// conclusive reports whether a failure of the query under way cannot be put down to its action.
func (s *streak) conclusive() bool { return s.Worked == nil || s.lastTry }
