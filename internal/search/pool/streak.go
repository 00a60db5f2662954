package pool

// A run ends once MostFailures evaluations in a row have failed, of which the last retries
// were of an action that had worked, if any had.
const MostFailures, retries = 30, 3

// Streak tells a reward that has broken from a search that keeps probing where it fails.
type Streak struct {
	Worked   []float64 // the latest action that did not fail
	Failures int       // since then

	lastTry bool // the last retry awaits its result
}

func (s *Streak) note(action []float64, reply Reply) {
	if s.Failures++; !reply.Failed() {
		s.Worked, s.Failures = action, 0
	}
}

// Conclusive reports whether a failure of the query under way cannot be put down to its action.
func (s *Streak) Conclusive() bool { return s.Worked == nil || s.lastTry }

// retry follows a long streak of failures with the retries.
func (p *Pool) retry() error {
	s := &p.Streak
	if s.Worked == nil || s.Failures < MostFailures-retries {
		return nil
	}
	defer func() { s.Failures, s.lastTry = 0, false }()
	for try := range retries {
		s.lastTry = try == retries-1
		if again, err := p.ask([][]float64{s.Worked}); err != nil || !again[0].Failed() {
			return err
		}
	}
	return nil
}
