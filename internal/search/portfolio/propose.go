package portfolio

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/search/bayesopt"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
)

// Condition says that a coordinate has no effect while its parent, an earlier one, has one of some values.
type Condition struct {
	Coordinate, Parent int
	Unless             []float64
}

// Propose returns the action that a Gaussian process would try after some results, while others are
// pending, or nil if none is left. It keeps nothing, so it serves a caller whose trials come from many sources.
func Propose(d domain.Domain, results []pool.Result, pending [][]float64, conditions []Condition, random *rand.Rand) []float64 {
	s := &Search{Domain: d, Random: random, Pool: &pool.Pool{}, whole: domain.New(d, domain.Free)}
	return s.propose(&bayesopt.Search{Afresh: true}, results, pending, conditions)
}

func (s *Search) propose(model *bayesopt.Search, results []pool.Result, pending [][]float64, conditions []Condition) []float64 {
	space := s.whole
	v := &subspace{Coordinates: space.Free(), Base: space.Start}
	// A coordinate that has no effect stays at its start, so that the process sees one point for each experiment.
	settled := func(action []float64) []float64 {
		action = slices.Clone(action)
		for _, c := range conditions {
			if slices.Contains(c.Unless, action[c.Parent]) {
				action[c.Coordinate] = s.Domain.Start[c.Coordinate]
			}
		}
		return action
	}
	partOf := func(action []float64) []float64 { return v.restrict(space.Point(settled(action))) }
	v.History.Best = objective.Trial{Point: v.restrict(space.Start), Cost: math.Inf(1)}
	g := s.grid(space, v)
	var best *pool.Result
	for i, r := range results {
		t := objective.Trial{Point: partOf(r.Action)}
		t.Cost = cost(space, v.extend(t.Point), r.Reward)
		if g.Trials = append(g.Trials, t); !r.Failed() && (best == nil || s.beats(r, *best)) {
			best, g.Best = &results[i], t
		}
	}
	g.Excess = s.excesses(results)
	var taken replies.State
	for _, r := range results {
		taken.Remember(settled(r.Action), 0)
	}
	var parts [][]float64
	for _, action := range pending {
		taken.Remember(settled(action), 0)
		parts = append(parts, partOf(action))
	}
	g.Seen = func(part []float64) bool { return taken.Seen(settled(space.Action(v.extend(part)))) }
	if conditions != nil {
		g.Settled = func(part []float64) []float64 { return partOf(space.Action(v.extend(part))) }
	}
	if part := model.Propose(g, parts); part != nil {
		return settled(space.Action(v.extend(part)))
	}
	return nil
}

// excesses returns each result's worst constraint, as a multiple of that constraint's usual size, or nil if there are none.
func (s *Search) excesses(results []pool.Result) []float64 {
	var columns [][]float64
	for k, r := range results {
		values, equalities := s.Domain.Sides(r.Action, r.Inequalities, r.Equalities)
		for _, c := range equalities {
			values = append(values, math.Abs(c))
		}
		for j := 0; j < len(values) && !r.Failed(); j++ {
			if j == len(columns) {
				columns = append(columns, make([]float64, len(results)))
			}
			columns[j][k] = values[j] - s.Domain.Tolerance
		}
	}
	if columns == nil {
		return nil
	}
	worst := slices.Repeat([]float64{math.Inf(-1)}, len(results))
	for _, column := range columns {
		var sizes []float64
		for _, c := range column {
			if c != 0 {
				sizes = append(sizes, math.Abs(c))
			}
		}
		slices.Sort(sizes)
		for k, c := range column {
			if results[k].Failed() {
				worst[k] = math.Inf(1)
			} else if sizes != nil {
				worst[k] = max(worst[k], c/sizes[3*len(sizes)/4])
			} else {
				worst[k] = max(worst[k], 0)
			}
		}
	}
	return worst
}
