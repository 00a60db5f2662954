// Package bayesopt minimises a cost of real, integer and categorical coordinates in few
// trials. It fits a Gaussian process, and tries the point of greatest expected improvement
// (Jones, Schonlau and Welch, "Efficient Global Optimization of Expensive Black-Box
// Functions", 1998). It never tries a point twice.
package bayesopt

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/objective"
)

const (
	// The first design has spareTrials more than the coordinates, just enough for a plane.
	spareTrials = 3
	// Every second plan counts only the share greedyDoubt of the model's deviation.
	greedyDoubt = 0.3
	// The warp's scale, as a share of the typical cost above the least, runs from nearly a
	// logarithm to nearly a line.
	leastWarp, mostWarp, warpRatio = 0.03, 100, 3
	// kernelSteps for each round suffice, as the kernel goes on from the last one's.
	kernelSteps, afreshSteps = 3, 16
	// The model takes the mostTrials/4 latest trials and the best of the rest, as its time
	// grows with their cube.
	mostTrials = 128
	// mostPlanned bounds the points of a round that get a model of their own.
	mostPlanned = 16
	// candidates are scored of each kind, uniform and near the best parents of the trials.
	// The best climbers of them then get rounds of so many mutations.
	candidates, parents, climbers, mutations = 80, 5, 3, 80
	// Rprop's steps on the kernel's logarithms (Riedmiller and Braun, 1993).
	leastStride, firstStride, mostStride, strideGrowth = 0.05, 0.2, 0.7, 1.3
)

// Search is the state of one search. The zero value is a new one.
type Search struct {
	Kernel  Kernel
	Strides []float64 // the last change in each of its parameters
	Steps   int
	Afresh  bool    // it is used once, so its kernel must be fitted in one go
	Limit   *Search // models the excess, under constraints
}

// Step makes one round of trials. It reports false if every point has been tried.
func (s *Search) Step(g Grid) (more bool, err error) {
	if g.Launch != nil {
		more = true
		err = g.Launch(func() []float64 {
			point := s.Propose(g, g.Pending())
			more = point != nil || len(g.Pending()) > 0
			return point
		})
		return more, err
	}
	var round [][]float64
	fresh := func(point []float64) bool {
		return !g.Seen(point) && !slices.ContainsFunc(round, func(other []float64) bool { return slices.Equal(point, other) })
	}
	if missing := g.Dim() + spareTrials - len(g.Trials); missing > 0 {
		for _, point := range g.latin(max(missing, g.Width)) {
			if fresh(point) {
				round = append(round, point)
			}
		}
	} else if m, ok := s.learn(g); ok {
		for range min(max(g.Width, 1), mostPlanned) {
			s.Steps++
			point := m.plan(g, s.Steps%2 == 0, fresh)
			if point == nil {
				break
			}
			if round = append(round, point); g.Width > len(round) && !m.believe(point) {
				break
			}
		}
	}
	for len(round) < max(g.Width, 1) {
		point := g.anyFresh(fresh)
		if point == nil {
			break
		}
		round = append(round, point)
	}
	if len(round) == 0 {
		return false, nil
	}
	_, err = g.Evaluate(round...)
	return true, err
}

// model is a process, with the warped costs that it was fitted to.
type model struct {
	*process
	values []float64
	warp   warp
	kernel Kernel
	best   []float64               // the point to improve on
	chance func([]float64) float64 // the logarithm of that of being feasible, or nil
}

// warp is the map log(1 + (cost - least) / scale). A small scale keeps a few very bad
// trials from hiding the differences among the good ones.
type warp struct{ least, scale float64 }

func (w warp) apply(costs []float64) (values []float64, logSlope float64) {
	for _, cost := range costs {
		v := math.Log1p((cost - w.least) / w.scale)
		values, logSlope = append(values, v), logSlope-v-math.Log(w.scale)
	}
	return values, logSlope
}

// chosen returns the points for a model, the best first, with their costs. A failure counts
// as the worst of the others.
func chosen(g Grid) (points [][]float64, costs []float64) {
	trials := slices.Clone(g.Trials)
	byCost := func(a, b objective.Trial) int { return cmp.Compare(a.Cost, b.Cost) }
	if !slices.ContainsFunc(trials, func(t objective.Trial) bool { return t.Cost <= g.Best.Cost }) {
		trials = append(trials, g.Best)
	}
	if older := len(trials) - mostTrials/4; len(trials) > mostTrials {
		slices.SortStableFunc(trials[:older], byCost)
		trials = slices.Delete(trials, mostTrials-mostTrials/4, older)
	}
	slices.SortStableFunc(trials, byCost)
	for i, t := range trials {
		if t.Failed() && i > 0 {
			t.Cost = costs[i-1]
		}
		points, costs = append(points, t.Point), append(costs, t.Cost)
	}
	return points, costs
}

// learn chooses the warp under which the costs are likeliest, and takes a few steps up the
// kernel's posterior. It reports false while the costs are all the same.
func (s *Search) learn(g Grid) (m model, ok bool) {
	points, costs := chosen(g)
	above := slices.IndexFunc(costs, func(c float64) bool { return c > costs[0] })
	if above < 0 {
		return m, false
	}
	typical, choice := costs[(above+len(costs))/2]-costs[0], g.unordered()
	mean, deviation := prior(choice)
	if s.Kernel == nil {
		s.Kernel, s.Strides = slices.Clone(mean), make([]float64, len(mean))
	}
	for step := 0; ; step++ {
		if m.process, ok = newProcess(s.Kernel, choice, points); !ok {
			s.Kernel = nil
			return m, false
		}
		likeliest := math.Inf(-1)
		for share := leastWarp; (step == 0 || step == afreshSteps/2) && share < mostWarp; share *= warpRatio {
			w := warp{costs[0], share * typical}
			values, logSlope := w.apply(costs)
			if likelihood := m.condition(values) + logSlope; likelihood > likeliest {
				likeliest, m.warp, m.values = likelihood, w, values
			}
		}
		if m.values == nil {
			return m, false
		}
		if m.condition(m.values); step == kernelSteps && !s.Afresh || step == afreshSteps {
			m.kernel, m.best = s.Kernel, points[0]
			return m, true
		}
		for i, slope := range m.gradient() {
			slope -= (s.Kernel[i] - mean[i]) / (deviation[i] * deviation[i])
			size := firstStride
			if agreement := slope * s.Strides[i]; agreement > 0 {
				size = min(strideGrowth*math.Abs(s.Strides[i]), mostStride)
			} else if agreement < 0 {
				size = max(math.Abs(s.Strides[i])/2, leastStride)
			}
			s.Strides[i] = math.Copysign(size, slope)
			s.Kernel[i] += s.Strides[i]
		}
	}
}

// believe takes the model's mean at a point for its cost, so that the rest of a round goes
// elsewhere (Ginsbourger, Le Riche and Carraro, "Kriging Is Well-Suited to Parallelize
// Optimization", 2010).
func (m *model) believe(point []float64) (ok bool) {
	mean, _ := m.predict(point)
	m.values = append(m.values, mean)
	if m.process, ok = newProcess(m.kernel, m.choice, append(m.points, point)); ok {
		m.condition(m.values)
	}
	return ok
}

// plan returns the fresh point of greatest expected improvement that it finds, or nil. A
// greedy plan trusts the mean more, and so refines the best point.
func (m model) plan(g Grid, isGreedy bool, fresh func([]float64) bool) []float64 {
	type candidate struct {
		point []float64
		score float64
	}
	doubt := 1.0
	if isGreedy {
		doubt = greedyDoubt
	}
	level, _ := m.predict(m.best)
	level = max(level, floats.Min(m.values))
	score := func(point []float64) candidate {
		if g.Settled != nil {
			point = g.Settled(point)
		}
		if !fresh(point) {
			return candidate{nil, math.Inf(-1)}
		}
		mean, deviation := m.predict(point)
		c := candidate{point, improvement(mean, doubt*deviation, level)}
		if m.chance != nil {
			c.score += m.chance(point)
		}
		return c
	}
	byScore := func(a, b candidate) int { return cmp.Compare(b.score, a.score) }
	var all []candidate
	for k := range candidates {
		uniform, parent := score(g.uniform()), m.points[g.Random.IntN(min(len(m.points), parents))]
		if k%2 == 0 {
			parent = m.best
		}
		all = append(all, uniform, score(g.mutated(parent)))
	}
	slices.SortStableFunc(all, byScore)
	for round := climbers; round > 0; round-- { // each round drops the worst climber
		for i := range all[:round] {
			for k := 0; k < mutations && all[i].point != nil; k++ {
				if next := score(g.mutated(all[i].point)); next.score > all[i].score {
					all[i] = next
				}
			}
		}
		slices.SortStableFunc(all[:round], byScore)
	}
	return all[0].point
}

// Optimum returns the trial's point whose mean cost the model puts lowest, or nil if there is
// no model yet.
func (s *Search) Optimum(g Grid) (best []float64) {
	m, ok := s.learn(g)
	if !ok {
		return nil
	}
	least := math.Inf(1)
	for _, point := range m.points {
		if mean, _ := m.predict(point); mean < least {
			least, best = mean, point
		}
	}
	return best
}
