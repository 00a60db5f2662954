package certify

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// The step is chosen on a ladder of rungs, each rungRatio times shorter than the last. The
	// top is topShare of the shortest unit, and at least leastShare of the point's size, so
	// that the lowest rung still moves every coordinate.
	rungs, rungRatio, topShare, leastShare = 11, 6, 0.1, 1e-7
	// An error that has risen by pastLeast from its least will fall again only because longer
	// steps pass over the reward's features.
	pastLeast = 100
	// So many probes are made again with twice the step. That changes a difference by about its
	// rounding error, and by three times its truncation error. caution allows for their being few.
	doubled, caution = 8, 2.5
)

// discrepancy is a size of the errors in slopes, and of those in curvatures.
type discrepancy struct{ slope, curvature float64 }

// probe returns the probe at the point whose directions a key gives.
func (c *Check) probe(key uint64, step float64) domain.Probe {
	return c.Space.NewProbe(c.Point, step, rand.New(rand.NewPCG(key, 0)), false)
}

func (c *Check) evaluate(probes []domain.Probe) ([]float64, error) {
	var corners [][]float64
	for _, p := range probes {
		corners = append(corners, p.Corners()...)
	}
	return c.Oracle(corners...)
}

// compare returns how two probes along the same directions differ. Rounding can make them
// agree by chance, so it adds what the rewards' digits do to the short one.
func compare(long, short domain.Probe, longRewards, shortRewards []float64) discrepancy {
	longU, longV, longBend := long.Labels(longRewards)
	u, v, bend := short.Labels(shortRewards)
	rounding := domain.RoundingError(slices.Concat(longRewards[:4], shortRewards[:4])) / (2 * short.Step())
	return discrepancy{math.Hypot(longU-u, longV-v)/math.Sqrt2 + rounding, math.Abs(longBend-bend) + rounding/short.Step()}
}

// ChooseStep sets the step between the two rungs whose differences agree best, as measured
// against the tolerances. unit is the shortest unit of any coordinate.
func (c *Check) ChooseStep(unit, gradientTolerance, curvatureTolerance float64) error {
	key, step := c.Random.Uint64(), max(topShare*unit, leastShare*floats.Norm(c.Point, math.Inf(1)))
	ladder := make([]domain.Probe, rungs)
	for k := range ladder {
		ladder[k] = c.probe(key, step)
		step = ladder[k].Step() / rungRatio
	}
	rewards, err := c.evaluate(ladder)
	if err != nil {
		return err
	}
	c.Step = ladder[0].Step() / 2
	least := math.Inf(1)
	for k := rungs - 1; k > 0; k-- {
		corners := rewards[4*k:][:4]
		if slices.Min(corners) == slices.Max(corners) { // the step does not show in the reward's digits
			continue
		}
		d := compare(ladder[k-1], ladder[k], rewards[4*(k-1):], corners)
		if size := max(d.slope/gradientTolerance, d.curvature/curvatureTolerance); size < least {
			least, c.Step = size, ladder[k].Step()*math.Sqrt(rungRatio)
		} else if size > pastLeast*least {
			break
		}
	}
	return nil
}

// draw returns the probes, and after them the first few with twice their step.
func (c *Check) draw() []domain.Probe {
	probes := make([]domain.Probe, Probes+doubled)
	for i := range Probes {
		key := c.Random.Uint64()
		long := c.probe(key, 2*c.Step) // the bounds may shorten it
		if probes[i] = c.probe(key, long.Step()/2); i < doubled {
			probes[Probes+i] = long
		}
	}
	return probes
}

// ownError estimates the root mean square error of the probes' differences.
func ownError(probes []domain.Probe, rewards []float64) (own discrepancy) {
	for i := range doubled {
		d := compare(probes[Probes+i], probes[i], rewards[4*(Probes+i):], rewards[4*i:])
		own = discrepancy{math.Hypot(own.slope, d.slope), math.Hypot(own.curvature, d.curvature)}
	}
	scale := caution / math.Sqrt(doubled)
	return discrepancy{scale * own.slope, scale * own.curvature}
}
