package auto

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/space"
)

// climb is an ascent to a local maximum.
type climb struct {
	*Search
	here      spot
	slopes    []float64 // the reward's gradient here
	model     quadratic
	iteration int
	sharpened bool // precision has been measured again since the last real gain
}

func (s *Search) climb(here spot) error {
	c := &climb{Search: s, here: here}
	s.precision.central = false
	if err := s.calibrate(here); err != nil {
		return err
	}
	if err := c.restart(); err != nil {
		return err
	}
	for more := true; more; c.iteration++ {
		var err error
		if more, err = c.advance(); err != nil {
			return err
		}
	}
	return nil
}

// restart measures the gradient afresh, by a survey if any lies outside the basis.
func (c *climb) restart() error {
	if c.basis.size(0) == 0 {
		return c.resurvey()
	}
	outside, err := c.outside(c.here, 2)
	if err != nil {
		return err
	}
	if outside > 0 {
		return c.resurvey()
	}
	c.slopes, err = c.basis.measure(c.Search, c.here, nil)
	return err
}

func (c *climb) resurvey() (err error) {
	c.model = quadratic{}
	c.slopes, err = c.survey(c.here)
	return err
}

// held returns the coordinates that the gradient presses against a bound.
func (c *climb) held(gradient []float64) (held []int) {
	for i, x := range c.here.point {
		if g := gradient[i]; g > 0 && x >= c.Space.Upper[i]-2*c.precision.step || g < 0 && x <= c.Space.Lower[i]+2*c.precision.step {
			held = append(held, i)
		}
	}
	return held
}

// advance takes one step, and reports whether another is worth its queries.
func (c *climb) advance() (bool, error) {
	gradient := c.total(c.basis, c.slopes, c.here.point)
	held := c.held(gradient)
	direction, sized := c.model.step(gradient, held)
	length := floats.Norm(direction, math.Inf(1))
	step := firstReach / length
	if sized {
		step = min(1, c.trust(c.here.point)/length)
	}
	for _, i := range held { // close what gap there is
		direction[i] = (min(max(c.here.point[i]+math.Copysign(1, gradient[i]), c.Space.Lower[i]), c.Space.Upper[i]) - c.here.point[i]) / step
	}
	next, err := c.lineSearch(c.here, gradient, direction, step, 6)
	if err != nil {
		return false, err
	}
	if next, err = c.consultNet(next); err != nil {
		return false, err
	}
	gain, behind := next.value-c.here.value, c.best.value-next.value
	if behind > 0 && c.iteration > 2 && gain < behind/300 { // a lower hill is not worth finishing
		return false, nil
	}
	if gain <= max(c.precision.noise, 1e-12*(next.value-c.origin)) {
		c.here = next
		return c.stalled()
	}
	if gain > 1e-4*(next.value-c.origin) {
		c.sharpened = false
	}
	return true, c.moveTo(next, gradient)
}

// moveTo measures the gradient at the next spot, and learns from its change.
func (c *climb) moveTo(next spot, gradient []float64) error {
	var curvatures []float64
	// A long climb may be badly scaled, which curvatures show at a small extra cost.
	if n := c.iteration + 1; n >= 6 && n%6 == 0 && (n/6)&(n/6-1) == 0 && c.basis.coordinates != nil {
		curvatures = make([]float64, len(next.point))
	}
	slopes, err := c.basis.measure(c.Search, next, curvatures)
	if err != nil {
		return err
	}
	after := c.total(c.basis, slopes, next.point)
	c.model.learn(space.Moved(next.point, -1, c.here.point), space.Moved(gradient, -1, after))
	if wide := c.precision.wideStep(); curvatures != nil {
		c.model.offer(curvatures, 4*c.precision.noise/(wide*wide))
	}
	if err := c.teachNet(next, slopes); err != nil {
		return err
	}
	c.here, c.slopes = next, slopes
	for _, i := range c.held(after) {
		after[i] = 0
	}
	outside, err := c.outside(next, 1)
	if err != nil || outside <= 20*floats.Norm(after, 2) || c.basis.directions != nil {
		return err
	}
	return c.resurvey()
}

// stalled looks for a reason to go on: gradient outside the basis, or
// differences that have become too coarse.
func (c *climb) stalled() (bool, error) {
	if c.sharpened || c.basis.size(0) == 0 || c.here.value < c.best.value-4*c.precision.noise {
		return false, nil
	}
	c.sharpened = true
	if err := c.calibrate(c.here); err != nil {
		return false, err
	}
	c.model, c.precision.central = quadratic{}, true
	return true, c.restart()
}

// smooth steps by parabolas fitted over a wide stencil, for as long as that
// gains, and then climbs from where it got to.
func (s *Search) smooth(width float64) error {
	if s.basis.coordinates == nil {
		return nil
	}
	start := s.best
	here := start
	for {
		curvatures := make([]float64, len(here.point))
		slopes, err := s.stencil(here, s.basis.coordinates, width, curvatures)
		if err != nil {
			return err
		}
		// One curvature serves all, as ripples make each unreliable.
		gradient := s.total(s.basis, slopes, here.point)
		step := width / floats.Norm(gradient, math.Inf(1))
		if bend := -floats.Sum(curvatures) / float64(len(s.basis.coordinates)); bend > 0 {
			step = min(max(1/bend, step), 8*step)
		}
		next, err := s.scan(here, gradient, step)
		if err != nil {
			return err
		}
		if !(next.value > here.value+s.precision.noise) {
			if next.value > math.Inf(-1) && slices.Equal(here.point, start.point) {
				here = next
			}
			break
		}
		here = next
	}
	if floats.Distance(here.point, start.point, math.Inf(1)) < width/50 {
		return nil
	}
	return s.climb(here)
}

// scan returns the best of several steps along a direction, even if it is no gain.
func (s *Search) scan(here spot, direction []float64, step float64) (spot, error) {
	best := spot{value: math.Inf(-1)}
	if math.IsInf(step, 0) || math.IsNaN(step) {
		return best, nil
	}
	var points [][]float64
	for _, t := range widen(step, max(9, s.Probes)) {
		point := space.Moved(here.point, t, direction)
		s.Space.Project(point)
		points = append(points, point)
	}
	spots, err := s.visitAll(points...)
	for _, candidate := range spots {
		if candidate.value > best.value {
			best = candidate
		}
	}
	return best, err
}
