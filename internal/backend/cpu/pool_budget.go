package cpu

import "time"

const (
	// longestSpin bounds a helper's wait for the next job. Waking one costs as much as a small step.
	longestSpin = 200 * time.Microsecond
	// longJob is the time after which a job wakes the helpers whatever the budget.
	longJob = 100 * time.Microsecond
	// Resting helpers return once the budget has wakingCredit, and it holds at most mostCredit.
	wakingCredit, mostCredit = 2 * time.Millisecond, 20 * time.Millisecond
)

// spinBudget lets helpers spin between jobs for at most half as long as they work in them. A program whose
// time goes mostly to other things then runs on one thread, and leaves the other cores to others.
type spinBudget struct {
	credit   time.Duration
	ended    time.Duration // when the latest job did
	patience time.Duration // what the helpers were allowed after it; 0 while they rest
}

// resting pays for the wait that ends now, and reports whether the helpers should stay asleep.
func (b *spinBudget) resting(now time.Duration) bool {
	if b.patience == 0 {
		return b.credit < wakingCredit
	}
	b.credit = max(b.credit-min(now-b.ended, b.patience), 0)
	return b.credit == 0
}

// earn credits each worker's share of a job that ends now, and returns how long helpers may wait for the next.
func (b *spinBudget) earn(now, share time.Duration, alone bool) time.Duration {
	b.ended, b.credit, b.patience = now, min(b.credit+share/2, mostCredit), 0
	if !alone {
		b.patience = min(b.credit, longestSpin)
	}
	return b.patience
}
