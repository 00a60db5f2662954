package race

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// Entries whose means lie within alike deviations are taken to be alike in their noise.
	alike = 3
	// A standard error is widened until covered of them span Student's interval for the
	// confidence that so many deviations of a normal variable have.
	covered = 3
)

// Entry is an action with the values of fresh replies, which are rewards less the penalty.
type Entry struct {
	Action   []float64
	Values   []float64 // in rising order
	Failures int
}

func (e *Entry) add(values []float64) {
	for _, v := range values {
		if math.IsNaN(v) {
			e.Failures++
		} else {
			e.Values = append(e.Values, v)
		}
	}
	slices.Sort(e.Values)
}

// usable reports whether the replies give a mean and its error, and mostly did not fail.
func (e *Entry) usable() bool { return len(e.Values) > max(1, e.Failures) }

func (e *Entry) mean() float64 { return stat.Mean(e.Values, nil) }

// ownVariance is that of an entry's replies. If most are equal, as replies of 0 or 1 can be by
// chance, it allows for one more that jumps by the least range that any entry has shown.
func (r *Race) ownVariance(e *Entry) float64 {
	n, variance := len(e.Values), stat.Variance(e.Values, nil)
	tied := false
	for i, v := range e.Values[n/2:] {
		tied = tied || v == e.Values[i]
	}
	if tied {
		variance += r.Jump * r.Jump / float64(n-1)
	}
	return variance
}

// variance returns that of one reply to an entry, and its degrees of freedom. A few replies
// often miss a long tail, so it is at least what the entries that are alike show together.
func (r *Race) variance(e *Entry) (variance, freedom float64) {
	own, mean := r.ownVariance(e), e.mean()
	for _, other := range r.Entries {
		if other.usable() && math.Abs(other.mean()-mean) <= alike*math.Sqrt(own) {
			n := float64(len(other.Values) - 1)
			variance, freedom = variance+n*r.ownVariance(other), freedom+n
		}
	}
	return max(own, variance/freedom), freedom
}

func (r *Race) standardError(e *Entry) float64 {
	variance, freedom := r.variance(e)
	widening := distuv.StudentsT{Sigma: 1, Nu: max(freedom, 1)}.Quantile(distuv.UnitNormal.CDF(covered)) / covered
	return widening * math.Sqrt(variance/float64(len(e.Values)))
}

// lead returns how far one entry's mean lies above another's, in standard errors of the difference.
func (r *Race) lead(a, b *Entry) float64 {
	switch {
	case !a.usable():
		return math.Inf(-1)
	case !b.usable():
		return math.Inf(1)
	case a.mean() == b.mean():
		return 0
	}
	first, _ := r.variance(a)
	second, _ := r.variance(b)
	return (a.mean() - b.mean()) / math.Sqrt(first/float64(len(a.Values))+second/float64(len(b.Values)))
}
