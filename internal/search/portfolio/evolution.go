package portfolio

import (
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/cmaes"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
)

const (
	// A reward is rugged if it turns leastTurns times, or inflects more often, along a line of 2*lineReach+1
	// points that are lineSpacing apart in each coordinate. A bend under the share faintBend of the slopes is none.
	leastTurns, lineReach, lineSpacing, faintBend = 2, 3, 0.07, 0.02
	// firstDeviation is a tenth of a box's width, and at leastDeviation a run starts again.
	firstDeviation, leastDeviation = 0.2, 1e-9
	// A turn of the evolution strategy has so many generations.
	generations = 8
	// The method that gains less gets a turn anyway once the queries have grown by this factor.
	retryGrowth = 4
	// The evolution's progress counts if it would catch up with the best point within mostBehind turns.
	mostBehind = 30
	// Its gains come by chance, so its rate falls by at most this factor in a turn. The climb's are
	// partly luck, so it must gain this many times as much.
	benefit = 2
)

// evolutionState is CMA-ES, on a rugged reward of too many coordinates for the local models. It
// and the climb take turns, and the one that last gained more for each query goes next.
type evolutionState struct {
	Subspace subspace
	Search   *cmaes.Search
	Level    float64    // the median cost of its latest generation
	Rates    [2]float64 // of the climb and of the evolution
	Last     [2]int     // the count of queries at the end of each one's last turn
}

// lookForRipples begins an evolution if the reward is rugged along a random line through the best point.
// If the line inflects at all, another follows once the climb has taken twice the steps.
func (c *continuous) lookForRipples(rate float64) error {
	coordinates := c.Climber.Coordinates()
	if len(coordinates) == 0 { // the climb is in a random subspace
		coordinates = c.Climber.Free
	}
	if c.Inspected = true; len(coordinates) <= mostLocal || c.noisy() || !c.uses(Evolution) {
		return nil
	}
	best, _ := c.best()
	e := &evolutionState{Subspace: subspace{Coordinates: coordinates, Base: best}, Rates: [2]float64{rate, math.Inf(1)}}
	o := c.objective(c.space, &e.Subspace)
	centre, direction := e.Subspace.restrict(best), domain.Gaussian(c.Random, len(coordinates))
	var points [][]float64
	for k := -lineReach; k <= lineReach; k++ {
		points = append(points, o.Clip(domain.Moved(centre, float64(k)*lineSpacing, direction)))
	}
	trials, err := o.Evaluate(points...)
	trials = slices.DeleteFunc(trials, objective.Trial.Failed)
	costs := make([]float64, len(trials))
	for k, t := range trials {
		costs[k] = t.Cost
	}
	slopes := differences(costs)
	inflections := signChanges(differences(slopes), faintBend*floats.Norm(slopes, math.Inf(1)))
	if c.Inspected = inflections == 0; signChanges(slopes, 0) >= leastTurns || inflections > leastTurns {
		e.Last = [2]int{c.Replies.Asked, c.Replies.Asked}
		c.Evolution = e
	}
	return err
}

func differences(values []float64) (d []float64) {
	for k := 1; k < len(values); k++ {
		d = append(d, values[k]-values[k-1])
	}
	return d
}

// signChanges counts those among the values that exceed a floor in size.
func signChanges(values []float64, floor float64) (count int) {
	var last float64
	for _, v := range values {
		if math.Abs(v) <= floor {
			continue
		}
		if v*last < 0 {
			count++
		}
		last = v
	}
	return count
}

// evolves reports whether the next turn is the evolution's.
func (c *continuous) evolves() bool {
	e := c.Evolution
	if e == nil || c.Phase == polling {
		return false
	}
	leader := 0
	if benefit*e.Rates[1] > e.Rates[0] {
		leader = 1
	}
	return (leader == 1) != (c.Replies.Asked >= retryGrowth*e.Last[1-leader])
}

// evolve measures its gain by the generations' medians, as it may take long to beat a point that has been polished.
func (c *continuous) evolve() error {
	e, asked := c.Evolution, c.Replies.Asked
	o := c.objective(c.space, &e.Subspace)
	best, before := c.best()
	if e.Search == nil || e.Search.Sigma < leastDeviation {
		e.Subspace.Base, e.Search = best, cmaes.New(e.Subspace.restrict(best), firstDeviation)
	}
	level := e.Level
	for range generations {
		median, err := e.Search.Step(o)
		if err != nil {
			return err
		}
		if e.Level = median; e.Search.Generations <= 1 {
			level = median
		}
	}
	gain := max(-o.Best.Cost-before, 0)
	if fall := level - e.Level; fall > gain && !math.IsInf(fall, 1) && e.Level+before < mostBehind*fall {
		gain = fall
	}
	rate := gain / float64(max(c.Replies.Asked-asked, 1))
	if !math.IsInf(e.Rates[1], 1) {
		rate = max(rate, e.Rates[1]/benefit)
	}
	if e.Rates[1], e.Last[1] = rate, c.Replies.Asked; rate*float64(c.Replies.Asked) < realGain*(before-c.Climber.Origin) {
		e.Rates[1] = 0
	}
	if -o.Best.Cost > before {
		c.moveTo(e.Subspace.extend(o.Best.Point), -o.Best.Cost)
	}
	o.Trials = nil
	return nil
}

// compare books a step of the climb, which began at a count of queries and a best value.
func (c *continuous) compare(asked int, before float64) error {
	_, value := c.best()
	if asked == c.Replies.Asked {
		return nil
	}
	rate := (value - before) / float64(c.Replies.Asked-asked)
	if e := c.Evolution; e != nil {
		e.Rates[0], e.Last[0] = rate, c.Replies.Asked
	} else if steps := c.Climber.Climb.Iteration; !c.Inspected && steps > 0 && (c.Phase == restarting || c.Phase == climbing && bits.OnesCount(uint(steps)) == 1) {
		return c.lookForRipples(rate)
	}
	return nil
}
