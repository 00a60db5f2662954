// Package guide searches under a class of models that the user has given. It fits the class to
// all the replies, asks where the fitted model is best, and asks nearby where that teaches it
// most. So its queries follow the number of unknowns, and not the dimension.
package guide

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/quasinewton"
)

// Class is a function of an action and some unknowns, theta.
type Class interface {
	// Outputs is the length of its value.
	Outputs() int
	// Start returns the user's own unknowns, and Scales the size of each.
	Start(*rand.Rand) []float64
	Scales() []float64
	// Predict returns the outputs at each action in turn, and Jacobian a row for each of those.
	Predict(theta []float64, actions [][]float64) ([]float64, error)
	Jacobian(theta []float64, actions [][]float64) ([]float64, error)
	// Gradient returns the sum of linear*y + square*y^2 over the outputs y, and its gradient in the action.
	Gradient(theta, action []float64, linear, square float64) (float64, []float64, error)
	// Online reports whether Learn takes the place of Jacobian. Learn returns theta after some steps on the squared errors.
	Online() bool
	Learn(theta []float64, actions [][]float64, targets []float64) ([]float64, error)
}

const (
	// A class is identified, whether or not that gains on the way, if it has at most mostIdentified
	// unknowns, and no more than a gradient and its line search take queries.
	mostIdentified, lineQueries = 64, 10
	// A misfit above refuted shows that the class does not hold the reward, and one above wrong that it is not near it.
	refuted, wrong = 1e-3, 0.3
	// A turn ends after shortPatience queries without a real gain, or longPatience if the class may
	// still be right. A real gain is the share realGain of all so far.
	shortPatience, longPatience, realGain = 2, 6, 0.01
	// A plan is worth a query if it promises the share worthwhile of all that has been gained.
	worthwhile = 1e-5
	// A prediction is accurate if it misses by under this share of the change.
	accurate = 0.05
	// firstReach is a box's width. A plan that misses is followed by one that reaches the share shrinkage as far.
	firstReach, shrinkage = 2, 0.6
	// A point within apart of the last in every coordinate, as a finite difference is, adds nothing to a fit.
	apart = 1e-4
	// The fit keeps between leastKept and mostKept results, and mostNumbers of their outputs.
	leastKept, mostKept, mostNumbers = 64, 256, 1 << 15
)

// Trial is a point with what the class should predict there, and its reward less the penalty.
type Trial struct {
	Point, Outputs []float64
	Value          float64
}

// State is all that a search knows. The zero value is a new one.
type State struct {
	Vector       bool // the outputs are residuals
	Trials       []Trial
	Best, First  Trial
	Told, Fitted int // the trials in all, and when the model was last fitted

	Prior, Theta []float64
	Misfit       float64
	Reach        float64 // the most that a plan moves a coordinate

	Open     []Guess // its queries that await a reply
	Missed   bool    // the last was a plan that did not gain
	Accurate bool    // the last was predicted
	Settled  bool    // and the model sees nothing better
	Idle     int     // its queries since a real gain
	Mark     float64 // the best value then
	Turns    int
}

// Guess is a query with the change from the best value that the model expected.
type Guess struct {
	Point              []float64
	From, Change, Step float64
	Plan               bool
}

// Search is one run. Its space has Free coordinates.
type Search struct {
	*State
	Class  Class
	Sign   float64 // turns a scalar output into a reward
	Space  *domain.Space
	Random *rand.Rand
}

// Observe takes a result of its own or of another method. A failed one has no outputs.
func (s *Search) Observe(t Trial) {
	own := slices.IndexFunc(s.Open, func(g Guess) bool { return slices.Equal(g.Point, t.Point) })
	if own >= 0 {
		s.judge(s.Open[own], t)
		s.Open = slices.Delete(s.Open, own, own+1)
	}
	if t.Outputs == nil {
		return
	}
	if s.Told == 0 {
		s.First, s.Best, s.Mark, s.Reach = t, t, t.Value, firstReach
		s.Prior = s.Class.Start(s.Random)
		s.Theta = s.Prior
	} else if own < 0 && floats.Distance(t.Point, s.Trials[len(s.Trials)-1].Point, math.Inf(1)) < apart {
		return
	}
	if s.Trials, s.Told = append(s.Trials, t), s.Told+1; t.Value > s.Best.Value {
		s.Best = t
	}
	if s.Best.Value-s.Mark > realGain*(s.Best.Value-s.First.Value) {
		s.Idle, s.Mark = 0, s.Best.Value
	}
	if len(s.Trials) > max(min(max(4*len(s.Prior), leastKept), mostKept, mostNumbers/len(t.Outputs)), 2) {
		older := s.Trials[:len(s.Trials)/2]
		worst := slices.MinFunc(older, func(a, b Trial) int { return cmp.Compare(a.Value, b.Value) })
		at := slices.IndexFunc(older, func(t Trial) bool { return t.Value == worst.Value })
		s.Trials = slices.Delete(s.Trials, at, at+1)
	}
}

// judge holds a reply against its prediction.
func (s *Search) judge(g Guess, t Trial) {
	change := t.Value - g.From
	s.Accurate = t.Outputs != nil && math.Abs(change-g.Change) < accurate*math.Abs(change)
	s.Missed = g.Plan && (t.Outputs == nil || change <= 0)
	switch s.Idle++; {
	case s.Accurate:
		s.Reach = max(s.Reach, firstReach, 10*g.Step)
	case s.Missed:
		s.Reach = shrinkage * g.Step
	case g.Plan:
		s.Reach = max(s.Reach, 2*g.Step)
	}
}

// Wake begins a later turn, which lasts only while it gains.
func (s *Search) Wake() {
	s.Turns++
	s.Idle, s.Mark, s.Missed, s.Settled = 0, s.Best.Value, false, false
}

// Believed reports whether the class has fitted the replies at least roughly.
func (s *Search) Believed() bool { return s.Fitted > 0 && s.Misfit < wrong }

// patient reports whether the turn goes on.
func (s *Search) patient() bool {
	unknowns := len(s.Prior)
	needed := (unknowns + s.Class.Outputs() - 1) / s.Class.Outputs()
	affordable := unknowns <= mostIdentified*s.Class.Outputs() && needed <= len(s.Space.Free())+lineQueries && s.Turns == 0
	switch {
	case s.Settled:
		return false
	case s.Misfit > wrong, s.Turns > 0:
		return s.Idle < shortPatience
	case affordable && s.Misfit < refuted:
		return s.Idle < 2*needed+longPatience
	case affordable && s.Told < 3*needed/2:
		return s.Idle < 2*needed
	}
	return s.Idle < longPatience
}

// Next returns a point to ask for, or nil at the end of the turn. It needs a trial that did not fail.
func (s *Search) Next() (point []float64, err error) {
	if s.Fitted < s.Told {
		if err := s.fit(); err != nil {
			return nil, err
		}
	}
	if !s.patient() {
		return nil, nil
	}
	here := s.Best.Point
	point, promise, err := s.plan(here, nil)
	if err != nil {
		return nil, err
	}
	worth := promise > worthwhile*(s.Best.Value-s.First.Value)
	if !worth && (s.Turns > 0 || s.Accurate && s.Misfit < refuted && s.Told*s.Class.Outputs() > len(s.Prior)+1) {
		s.Settled = true
		return nil, nil
	}
	repeats := slices.ContainsFunc(s.Open, func(g Guess) bool {
		return floats.Distance(g.Point, point, 2) < floats.Distance(here, point, 2)/4
	})
	g := Guess{Point: point, From: s.Best.Value, Change: promise, Plan: worth && !repeats && (!s.Missed || s.Turns > 0)}
	if !g.Plan {
		if g.Point, g.Change, err = s.probe(); err != nil {
			return nil, err
		}
	}
	g.Step = floats.Distance(g.Point, here, math.Inf(1))
	s.Open = append(s.Open, g)
	return g.Point, nil
}

// value returns a model's reward less the penalty at a point, with its gradient.
func (s *Search) value(theta, point []float64) (float64, []float64, error) {
	linear, square := s.Sign, 0.0
	if s.Vector {
		linear, square = 0, -1
	}
	value, gradient, err := s.Class.Gradient(theta, s.Space.Action(point), linear, square)
	if err != nil {
		return 0, nil, err
	}
	s.Space.Pull(gradient, point)
	s.Space.Penalize(gradient, point)
	return value - s.Space.Penalty(point), gradient, nil
}

// plan returns the best point within reach of another that it finds, and what it gains. A tilt adds a slope to the model.
func (s *Search) plan(here, tilt []float64) (best []float64, gain float64, err error) {
	lower, upper := slices.Clone(here), slices.Clone(here)
	floats.AddConst(-s.Reach, lower)
	floats.AddConst(s.Reach, upper)
	s.Space.Project(lower)
	s.Space.Project(upper)
	f := func(point []float64) (float64, []float64, error) {
		value, gradient, err := s.value(s.Theta, point)
		if err == nil && tilt != nil {
			value += floats.Dot(tilt, point)
			floats.Add(gradient, tilt)
		}
		return value, gradient, err
	}
	level, _, err := f(here)
	starts := [][]float64{here}
	for _, share := range []float64{0.1, 0.5, 1} {
		if tilt != nil {
			break
		}
		start := slices.Clone(here)
		for i, x := range here {
			start[i] += share * (lower[i] + (upper[i]-lower[i])*s.Random.Float64() - x)
		}
		starts = append(starts, start)
	}
	best = here
	for i := 0; err == nil && i < len(starts); i++ {
		var top []float64
		var value float64
		if top, value, err = quasinewton.Ascend(f, starts[i], lower, upper); value-level > (1+realGain)*gain {
			best, gain = top, value-level
		}
	}
	return best, gain, err
}

// probe returns a point near the best, along the direction in which the model's slope is least
// sure, and the change that it expects there. A random direction would show only the share
// 1/sqrt(dim) of that, and any flaw of the class would hide it.
func (s *Search) probe() (point []float64, change float64, err error) {
	const nudge, scatter = 1e-2, 0.2
	here := s.Best.Point
	move, err := s.doubtful()
	if err != nil {
		return nil, 0, err
	}
	level, gradient, err := s.value(s.Theta, here)
	if err != nil {
		return nil, 0, err
	}
	_, direction, err := s.value(domain.Moved(s.Theta, nudge, move), here)
	if err != nil {
		return nil, 0, err
	}
	floats.Sub(direction, gradient)
	random := domain.Gaussian(s.Random, len(here))
	if size := floats.Norm(direction, 2); size > 0 && finite.All(size) {
		floats.AddScaled(direction, scatter*size/floats.Norm(random, 2), random)
	} else {
		direction = random
	}
	length := cmp.Or(floats.Distance(here, s.First.Point, 2), 1) * (0.15 + 0.3*s.Random.Float64())
	length = min(length/floats.Norm(direction, 2), s.Reach/floats.Norm(direction, math.Inf(1)))
	point, back := domain.Moved(here, length, direction), domain.Moved(here, -length, direction)
	s.Space.Project(point)
	if s.Space.Project(back); floats.Distance(back, here, 2) > 2*floats.Distance(point, here, 2) {
		point = back
	}
	value, _, err := s.value(s.Theta, point)
	return point, value - level, err
}

// Correct returns the model's best point once its gradient at a point has been made the measured
// one. A class that is nearly right still knows the curvature (Alexandrov, Dennis, Lewis and Torczon, 1998).
func (s *Search) Correct(here, gradient []float64) ([]float64, error) {
	_, own, err := s.value(s.Theta, here)
	if err != nil {
		return nil, err
	}
	reach := s.Reach
	defer func() { s.Reach = reach }()
	s.Reach = max(reach, firstReach)
	point, _, err := s.plan(here, domain.Moved(gradient, -1, own))
	return point, err
}
