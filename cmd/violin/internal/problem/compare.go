package problem

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Rival is a baseline's run on a problem.
type Rival struct {
	Method string
	// Best holds, after each query, the greatest true value that it has tried.
	Best   []float64
	Solved bool
}

// Compare runs the baselines until they meet the goal, or have made 100 times dim
// queries (and at least the budget).
func (p *Problem) Compare(ctx context.Context, seed uint64) []Rival {
	budget := max(p.Settings.Budget, min(100*p.Settings.Dim, 4*p.Settings.Dim+100_000))
	run := func(name string, method func(task)) Rival {
		r, queries := Rival{Method: name}, 0
		method(task{
			Start: p.Settings.Start,
			Done:  func() bool { return r.Solved || queries >= budget || ctx.Err() != nil },
			Reward: func(point []float64) float64 {
				value := p.Value(p.nearest(point))
				queries++
				r.add(value, p.Goal())
				return value + p.NoiseAt(seed, queries)
			},
		})
		return r
	}
	rivals := []Rival{
		run("L-BFGS", lbfgs),
		run("SPSA", func(t task) { spsa(t, rand.New(rand.NewPCG(seed, 0x73707361))) }),
	}
	if p.Optimist != nil {
		r := Rival{Method: "UCB"}
		for _, value := range p.Optimist(ctx, p.Goal()) {
			r.add(value, p.Goal())
		}
		rivals = append(rivals, r)
	}
	return rivals
}

func (r *Rival) add(value, goal float64) {
	if last := len(r.Best) - 1; last >= 0 && !(value > r.Best[last]) {
		value = r.Best[last]
	}
	r.Best, r.Solved = append(r.Best, value), value >= goal
}

// nearest returns the feasible action closest to a baseline's point.
func (p *Problem) nearest(point []float64) []float64 {
	s := &p.Settings
	if s.Lower == nil && s.Ball+s.Sphere == 0 {
		return point
	}
	action := slices.Clone(point)
	for i := range s.Lower {
		action[i] = min(max(action[i], s.Lower[i]), s.Upper[i])
	}
	if norm := floats.Norm(action, 2); s.Sphere > 0 || s.Ball > 0 && norm > s.Ball {
		floats.Scale((s.Ball+s.Sphere)/max(norm, math.SmallestNonzeroFloat32), action)
	}
	return action
}

// NoiseAt returns the noise on a query. It depends on the query's number alone, so
// that a resumed run meets the same noise.
func (p *Problem) NoiseAt(seed uint64, query int) float64 {
	if p.Noise == 0 {
		return 0
	}
	return p.Noise * rand.New(rand.NewPCG(seed, uint64(query)*0x9e3779b97f4a7c15)).NormFloat64()
}
