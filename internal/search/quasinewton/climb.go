package quasinewton

import (
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// lineRounds bounds the refinements of a line search, of which few are ever needed.
	lineRounds = 6
	// settled is the iterations after which a climb's gains say how far it will get.
	settled = 2
	// A climb is given up if it lies below the best by lowerHill of all that has been
	// gained, and would take more than hopeless steps like its last to catch up.
	lowerHill, hopeless = 0.01, 300
	// A step's gain, as a share of all that has been gained, shows that the climb has
	// slowed, that it still makes real progress, or that it is lost in rounding.
	slowGain, realGain, noGain = 0.005, 1e-4, 1e-14
	// At its top, a parabola has gained half of what its first slope promised, and a straight
	// line all. Above the share straight, a line counts as that.
	straight = 0.85
	// firstDiagonal is the first iteration to measure curvatures. Later ones double, so
	// that they take an ever smaller share of the queries.
	firstDiagonal = 6
	// outsideRatio is how much more gradient must lie outside the basis than in it to
	// pay for a new sketch.
	outsideRatio = 20
)

// climbState is an ascent to a local maximum.
type climbState struct {
	Here         spot
	Slopes       []float64 // the reward's gradient here, or nil before the first step
	Next         spot      // where the last step ended, if the gradient is still to be measured there
	Model        lbfgs
	Iteration    int
	BlockedInRow int
	Walls        []int // coordinates that would lead where evaluations fail
	Met          []int // all that have been among them
	Kinked       bool  // a line search has ended at a kink, which no quadratic fits
	Sharpened    bool  // precision has been measured again since the last real gain
}

// Blocked reports whether failed evaluations stand in the climb's way.
func (c *climbState) Blocked() bool { return c.BlockedInRow > 0 || len(c.Met) > 0 }

type climb struct {
	*Search
	*climbState
}

// Calibrate prepares a climb from the point that Start or Restart has reached.
func (s *Search) Calibrate() error {
	s.Precision.Central = false
	return s.calibrate(s.Climb.Here)
}

// Step measures a gradient and searches along a line. It reports whether another step
// is worth its queries.
func (s *Search) Step() (more bool, err error) {
	c := climb{s, &s.Climb}
	switch {
	case c.Slopes == nil:
		err = c.remeasure()
	case c.Next.Point != nil:
		err = c.moveTo(c.Next)
	}
	if c.Next = (spot{}); err != nil {
		return false, err
	}
	more, err = c.advance()
	c.Iteration++
	return more, err
}

// remeasure measures the gradient afresh, by a sketch if any lies outside the basis.
func (c climb) remeasure() error {
	if c.Basis.size(0) == 0 {
		return c.resketch()
	}
	outside, err := c.outside(c.Here, 2)
	if err != nil {
		return err
	}
	if outside > 0 {
		return c.resketch()
	}
	c.Slopes, err = c.Basis.measure(c.Search, c.Here, nil)
	return err
}

func (c climb) resketch() (err error) {
	c.Model = lbfgs{}
	c.Slopes, err = c.sketch(c.Here)
	return err
}

// held returns the coordinates that the gradient presses against a bound.
func (c climb) held(gradient []float64) (held []int) {
	for i, x := range c.Here.Point {
		if g := gradient[i]; g > 0 && x >= c.Space.Upper[i]-2*c.Precision.Step || g < 0 && x <= c.Space.Lower[i]+2*c.Precision.Step {
			held = append(held, i)
		}
	}
	return held
}

// advance takes one step, and reports whether another is worth its queries.
func (c climb) advance() (bool, error) {
	gradient := c.total(c.Basis, c.Slopes, c.Here.Point)
	held := c.held(gradient)
	direction, sized := c.Model.step(gradient, slices.Concat(held, c.Walls))
	length := floats.Norm(direction, math.Inf(1))
	step := firstReach / length
	if sized {
		step = min(1, c.trust(c.Here.Point)/length)
	}
	for _, i := range held { // close what gap there is
		direction[i] = (min(max(c.Here.Point[i]+math.Copysign(1, gradient[i]), c.Space.Lower[i]), c.Space.Upper[i]) - c.Here.Point[i]) / step
	}
	next, err := c.lineSearch(c.Here, gradient, direction, step, lineRounds)
	if err != nil {
		return false, err
	}
	if promised := floats.Dot(gradient, domain.Moved(next.Point, -1, c.Here.Point)); promised > 0 && next.Value-c.Here.Value > straight*promised {
		c.Kinked = true
	}
	if next, err = c.guess(gradient, next); err != nil {
		return false, err
	}
	if found, err := c.findWalls(next); found || err != nil {
		if err == nil && next.Value > c.Here.Value {
			c.Next = next
		}
		return true, err
	}
	gain, behind := next.Value-c.Here.Value, c.Best.Value-next.Value
	if behind > lowerHill*(c.Best.Value-c.Origin) && c.Iteration > settled && gain < behind/hopeless {
		return false, nil
	}
	if gain <= max(c.Precision.Noise, noGain*(next.Value-c.Origin)) {
		c.Here = next
		return c.stalled()
	}
	if !c.Smoothed && c.Iteration >= settled && gain < slowGain*(next.Value-c.Origin) {
		if jumped, err := c.jump(next); jumped || err != nil {
			return true, err
		}
	}
	if gain > realGain*(next.Value-c.Origin) {
		c.Sharpened = false
	}
	c.Next = next
	return true, nil
}

// guess returns the better of a line search's result and the best spot toward a model's guess.
func (c climb) guess(gradient []float64, next spot) (spot, error) {
	const mostMisled = 2
	if c.Guess == nil || c.Misled >= mostMisled || c.Basis.Directions != nil {
		return next, nil
	}
	point, err := c.Guess(c.Here.Point, gradient)
	if point == nil || err != nil {
		return next, err
	}
	blocked := c.blocked
	guessed, err := c.lineSearch(c.Here, gradient, domain.Moved(point, -1, c.Here.Point), 1, 2)
	if guessed.Value > next.Value {
		c.Misled = 0
		return guessed, err
	}
	c.Misled, c.blocked = c.Misled+1, blocked
	return next, err
}

// findWalls follows a line search that a failure cut short. It tries that failure's
// move one coordinate at a time, and holds those that fail, so that the climb slides
// along the edge of what can be evaluated and does not keep running into it.
func (c climb) findWalls(next spot) (found bool, err error) {
	if c.BlockedInRow++; c.blocked == nil {
		c.BlockedInRow = 0
	}
	if c.BlockedInRow < 2 {
		return false, nil
	}
	moved := slices.DeleteFunc(slices.Clone(c.Basis.Coordinates), func(i int) bool { return c.blocked[i] == next.Point[i] })
	rewards, err := c.probe(len(moved), func(j int) []float64 {
		return nudged(next.Point, moved[j], 2*(c.blocked[moved[j]]-next.Point[moved[j]]))
	})
	for j, reward := range rewards {
		if math.IsNaN(reward) && !slices.Contains(c.Walls, moved[j]) {
			c.Walls, found = append(c.Walls, moved[j]), true
			if !slices.Contains(c.Met, moved[j]) {
				c.Met = append(c.Met, moved[j])
			}
		}
	}
	return found, err
}

// jump looks for a higher hill, with a wide stencil, when the first climb slows,
// before any queries go to polishing this one.
func (c climb) jump(next spot) (jumped bool, err error) {
	c.Smoothed = true
	least := lowerHill * (next.Value - c.Origin)
	far, err := c.smooth(next, firstStencil, least)
	if err != nil || far.Value <= next.Value+least {
		return false, err
	}
	c.Here, c.Model = far, lbfgs{}
	return true, c.remeasure()
}

// moveTo measures the gradient at the next spot, and learns from its change.
func (c climb) moveTo(next spot) error {
	gradient := c.total(c.Basis, c.Slopes, c.Here.Point)
	var curvatures []float64
	// A long climb may be badly scaled, which curvatures show at a small extra cost.
	if n := c.Iteration / firstDiagonal; c.Iteration%firstDiagonal == 0 && bits.OnesCount(uint(n)) == 1 && c.Basis.Coordinates != nil {
		curvatures = make([]float64, len(next.Point))
	}
	slopes, err := c.Basis.measure(c.Search, next, curvatures)
	if err != nil {
		return err
	}
	c.Basis.prune(slopes)
	after := c.total(c.Basis, slopes, next.Point)
	c.Model.learn(domain.Moved(next.Point, -1, c.Here.Point), domain.Moved(gradient, -1, after))
	if wide := c.Precision.wideStep(); curvatures != nil {
		c.Model.offer(curvatures, 4*c.Precision.Noise/(wide*wide))
	}
	c.Here, c.Slopes = next, slopes
	for _, i := range c.held(after) {
		after[i] = 0
	}
	outside, err := c.outside(next, 1)
	if err != nil || outside <= outsideRatio*floats.Norm(after, 2) || c.Basis.Directions != nil {
		return err
	}
	return c.resketch()
}

// stalled looks for a reason to go on: gradient outside the basis, or
// differences that have become too coarse.
func (c climb) stalled() (bool, error) {
	if c.Sharpened || c.Basis.size(0) == 0 || c.Here.Value < c.Best.Value-4*c.Precision.Noise {
		return false, nil
	}
	c.Sharpened = true
	if err := c.calibrate(c.Here); err != nil {
		return false, err
	}
	c.Model, c.Walls, c.Precision.Central = lbfgs{}, nil, true
	return true, c.remeasure()
}
