package violin

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/portfolio"
	"github.com/violin/violin/internal/search/replies"
)

const (
	// The last one in settledShare of a search's results, and at least leastSettled, show where it had settled.
	settledShare, leastSettled = 10, 8
	// An inheritance lapses after so many queries, by when the new search has confirmed its own.
	inheritedFor = 100
)

// inheritance is what to recommend from the noisy results of another build's search.
type inheritance struct {
	portfolio.Estimate
	until int // the ID at which it lapses
}

// inherit returns nil unless some action has given different replies. The action is the
// middle one of the latest results. Its reply had no part in that choice, so it is no lucky
// one, and the scatter of those results bounds its error.
func (o *Optimizer) inherit(results []Observation, next int) *inheritance {
	results = slices.DeleteFunc(results, func(r Observation) bool { return math.IsNaN(r.Reward) })
	sorted, noisy := slices.SortedFunc(slices.Values(results), func(x, y Observation) int { return slices.Compare(x.Action, y.Action) }), false
	for i := 1; i < len(sorted); i++ {
		noisy = noisy || slices.Equal(sorted[i].Action, sorted[i-1].Action) && !replies.Same(sorted[i].Reward, sorted[i-1].Reward)
	}
	if !noisy || o.settings.Learner != nil || o.layout.inequalities+o.layout.equalities+len(o.domain.Linear) > 0 {
		return nil
	}
	latest := results[max(0, len(results)-max(leastSettled, len(results)/settledShare)):]
	space, middle, values := domain.New(o.domain, domain.Scaled), make([]float64, o.settings.Dim), make([]float64, len(latest))
	for i, r := range latest {
		floats.AddScaled(middle, 1/float64(len(latest)), space.Point(r.Action))
		values[i] = o.value(r)
	}
	chosen := slices.MinFunc(latest, func(x, y Observation) int {
		return cmp.Compare(floats.Distance(space.Point(x.Action), middle, 2), floats.Distance(space.Point(y.Action), middle, 2))
	})
	return &inheritance{portfolio.Estimate{Action: chosen.Action, Value: o.value(chosen), StandardError: stat.StdDev(values, nil)}, next + inheritedFor}
}

// recommendation returns the action to use. Its slice is shared.
func (o *Optimizer) recommendation() portfolio.Estimate {
	if h := o.inherited; h != nil && o.used < h.until {
		if own := o.method.portfolio.Recommended(); own.Action == nil || own.Value < h.Value-h.StandardError {
			return h.Estimate
		}
	}
	return o.method.recommendation(portfolio.Estimate{Action: o.best.Action, Value: o.bestValue})
}
