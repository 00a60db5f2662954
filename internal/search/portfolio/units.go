package portfolio

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// A flat start is left in steps that grow by widthGrowth, up to mostWidening units,
	// until the reward changes by the share clearChange, which shows in any digits.
	widthGrowth, mostWidening, clearChange = 10, 1e12, 1e-3
	// A unit is shortened only to less than the share short of itself, as a local model makes
	// up for a smaller error.
	short = 0.1
	// A coordinate's curvature is measured over the share gaugeShare of its start, or over
	// gaugeStep if it starts at 0, and must stand clearBend deviations clear of the noise.
	gaugeShare, gaugeStep, clearBend = 0.25, 1e-5, 10
)

// restartInUnits starts again with each unit step multiplied by a factor.
func (c *continuous) restartInUnits(factors []float64) {
	c.Units, c.Phase, c.space = factors, starting, c.plain.Rescaled(factors)
}

// widen starts again with a longer unit step in the unbounded coordinates, if one makes the
// reward change.
func (c *continuous) widen() error {
	start, direction := c.Climber.Best, domain.Gaussian(c.Random, c.space.Dim())
	factors := slices.Repeat([]float64{1}, len(direction))
	for width := float64(widthGrowth); width <= mostWidening; width *= widthGrowth {
		for i := range direction {
			if factors[i] = width; !c.space.Unbounded(i) {
				direction[i], factors[i] = 0, 1
			}
		}
		points := [][]float64{domain.Moved(start.Point, width, direction), domain.Moved(start.Point, -width, direction)}
		rewards, err := c.rewards(c.space, points)
		if err != nil || math.IsNaN(rewards[0]) && math.IsNaN(rewards[1]) {
			return err
		}
		if slices.ContainsFunc(rewards, func(r float64) bool { return math.Abs(r-start.Reward) > clearChange*math.Abs(start.Reward) }) {
			c.restartInUnits(factors)
			break
		}
	}
	return nil
}

// narrow starts again with a shorter unit step in each unbounded coordinate that starts near
// 0 and bends the reward well within a unit, as a rate in a fitted curve does. The unit
// becomes the distance to the top of the coordinate's parabola, or that over which the bend
// alone makes up the reward, or the start's own size, whichever is most.
func (c *continuous) narrow() error {
	start, action := c.Climber.Best, c.space.Action(c.Climber.Best.Point)
	length := func(slope, bend float64) float64 {
		return max(math.Abs(slope/bend), math.Sqrt(2*math.Abs(start.Reward/bend)))
	}
	// A reward too bent for the calibration's cubic looks flat too.
	stiff := c.Climber.Flat() || length(c.Climber.Precision.Slope, c.Climber.Precision.Curvature) < short
	small := slices.DeleteFunc(slices.Clone(c.Climber.Free), func(i int) bool {
		return !c.space.Unbounded(i) || math.Abs(action[i]) >= short || action[i] == 0 && !stiff
	})
	if len(small) == 0 || len(small) > mostLocal {
		return nil
	}
	var points [][]float64
	steps := make([]float64, len(small))
	for j, i := range small {
		if steps[j] = gaugeShare * math.Abs(action[i]); action[i] == 0 {
			steps[j] = gaugeStep
		}
		middle := c.space.Inside(start.Point, func(int) float64 { return steps[j] })[i]
		for _, side := range []float64{-1, 0, 1} {
			point := slices.Clone(start.Point)
			point[i] = middle + side*steps[j]
			points = append(points, point)
		}
	}
	rewards, err := c.rewards(c.space, points)
	if err != nil {
		return err
	}
	noise, factors := max(domain.RoundingError(rewards), c.Replies.Deviation), slices.Repeat([]float64{1}, len(action))
	for j, i := range small {
		r := rewards[3*j:]
		slope, bend := (r[2]-r[0])/2, r[0]-2*r[1]+r[2]
		if unit := max(steps[j]*length(slope, bend), math.Abs(action[i])); math.Abs(bend) > clearBend*noise && unit < short {
			factors[i] = unit
		}
	}
	if slices.Min(factors) < 1 {
		c.restartInUnits(factors)
	}
	return nil
}
