// Package recheck decides whether a stored reply came from the function that gives some fresh ones,
// from as few of those as it can.
package recheck

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Verdict is the state of a check.
type Verdict int

// The verdicts.
const (
	Open Verdict = iota // another fresh reply is needed
	Same
	Different
)

const (
	// rounding is the relative change that doing the same sums in another order can make.
	rounding = 1e-12
	// A noisy reply passes as soon as it lies within so many standard deviations of the fresh ones, and
	// fails if it has not after mostReplies. Under Gaussian noise about one check in 2,000 fails wrongly.
	deviations, mostReplies = 5, 10
	// mostFailures is how often a query that once succeeded may fail.
	mostFailures = 3
)

// Check compares one stored reply with fresh replies to the same query.
type Check struct {
	Stored float64
	// Scale is a usual size of replies, for judging the rounding of one that is near 0.
	Scale float64
	// Noise is the replies' standard deviation, as far as it is known. It serves where the fresh ones tie.
	Noise float64

	Fresh    []float64
	failures int
}

// Add takes in a fresh reply, which is NaN if the query failed.
func (c *Check) Add(reply float64) Verdict {
	if math.IsNaN(reply) || math.IsInf(reply, 0) {
		if c.failures++; c.failures >= mostFailures {
			return Different
		}
		return Open
	}
	if c.Fresh = append(c.Fresh, reply); math.Abs(reply-c.Stored) <= rounding*(math.Abs(c.Stored)+math.Abs(c.Scale)/100) {
		return Same
	} else if len(c.Fresh) == 1 {
		return Open
	}
	mean, deviation := stat.MeanStdDev(c.Fresh, nil)
	if !c.Varies() {
		deviation = c.Noise
	}
	switch {
	case math.Abs(mean-c.Stored) <= deviations*deviation:
		return Same
	case deviation == 0 || len(c.Fresh) >= mostReplies:
		return Different
	}
	return Open
}

// Varies reports whether the fresh replies differ among themselves.
func (c *Check) Varies() bool { return len(slices.Compact(slices.Clone(c.Fresh))) > 1 }
