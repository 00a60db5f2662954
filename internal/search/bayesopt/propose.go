package bayesopt

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/search/objective"
)

// Propose returns one point to try while others are pending, or nil if none is left.
func (s *Search) Propose(g Grid, pending [][]float64) []float64 {
	fresh := func(point []float64) bool { return !g.Seen(point) }
	s.Steps = len(g.Trials) + len(pending)
	if len(g.Trials) < g.Dim()+spareTrials && (s.Steps < g.Dim()+spareTrials || len(g.Trials) < spareTrials) {
		return g.farthest(pending, fresh)
	}
	m, ok := s.learn(g)
	if g.Excess != nil {
		m, ok = s.constrain(g, m, ok)
	}
	for i := 0; ok && i < min(len(pending), 2*mostPlanned); i++ {
		ok = m.believe(pending[len(pending)-1-i])
	}
	if ok {
		if point := m.plan(g, s.Steps%2 == 0, fresh); point != nil {
			return point
		}
	}
	return g.farthest(pending, fresh)
}

// constrain weighs the expected improvement by the chance of being feasible (Gardner and others,
// "Bayesian Optimization with Inequality Constraints", 2014). Until a trial is feasible, or while the
// cost is level, it returns the model of the excess instead.
func (s *Search) constrain(g Grid, m model, ok bool) (model, bool) {
	excess, o := g, *g.Objective
	excess.Objective, o.History = &o, &objective.History{}
	for i, t := range g.Trials {
		o.Add(objective.Trial{Point: t.Point, Cost: g.Excess[i]})
	}
	if s.Limit == nil {
		s.Limit = &Search{Afresh: s.Afresh}
	}
	limit, varies := s.Limit.learn(excess)
	switch {
	case !varies:
		return m, ok
	case !ok || o.Best.Cost > 0:
		return limit, true
	}
	edge, _ := limit.warp.apply([]float64{0})
	m.best = g.Best.Point
	m.chance = func(point []float64) float64 {
		mean, deviation := limit.predict(point)
		z := (mean - edge[0]) / deviation
		if z > 20 {
			return -z * z / 2
		}
		return math.Log(math.Erfc(z/math.Sqrt2) / 2)
	}
	return m, true
}

// farthest returns a fresh point that is far from all others, which spreads a design that is made one point at a time.
func (g Grid) farthest(pending [][]float64, fresh func([]float64) bool) (best []float64) {
	const tries = 4 // more would crowd the corners
	others, most := slices.Clone(pending), -1.0
	for _, t := range g.Trials {
		others = append(others, t.Point)
	}
	for range tries {
		point, least := g.anyFresh(fresh), math.Inf(1)
		if point == nil {
			break
		}
		for _, other := range others {
			var squares float64
			for i, x := range point {
				if gap := x - other[i]; g.Choices[i] == 0 {
					squares += gap * gap
				} else if gap != 0 {
					squares++
				}
			}
			least = min(least, squares)
		}
		if least > most {
			best, most = point, least
		}
	}
	return best
}
