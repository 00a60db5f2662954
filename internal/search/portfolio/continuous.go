package portfolio

import (
	"errors"
	"math"
	"slices"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/quasinewton"
	"github.com/violin/violin/internal/search/replies"
)

const (
	// In up to mostHandedOver coordinates, the first climb ends after openingSteps, which
	// solve a linear or round reward outright, and a local model does better from there. In
	// more, that model needs too many trials, and takes over only where the climb stalls. A kink
	// doubles the steps, as line searches find it faster than a quadratic model does. A
	// climb that meets failures goes on, as it slides along them better.
	mostHandedOver, openingSteps = 12, 2
	// mostModelled is the most coordinates for any model but the sparse one.
	mostModelled = 100
	// realGain is the share of all that has been gained that a cycle must add, or be idle.
	realGain = 1e-6
	// mostLosses in a row in the race show that a trend is misled.
	mostLosses = 2
	// earlyPoll idle cycles call for a poll, which is repeated while it adds the share
	// worthPolling of all that has been gained. The share noGain, of that and of the value, is none.
	earlyPoll, worthPolling, noGain = 3, 1e-3, 1e-9
)

// phase is what a continuous search does next.
type phase int

const (
	starting phase = iota
	climbing
	modelling
	restarting
	polling
)

// continuousState is a search over real coordinates. It runs in cycles: a quasi-Newton
// climb, which finds the coordinates that matter; the model-based methods in those, if
// they are few enough; and a restart. Only a poll of every coordinate ends it.
type continuousState struct {
	Start  []float64 // an action
	Warm   bool      // its reward is known, if only to a few digits
	Nested bool      // it refines the real coordinates of a mixed search
	Units  []float64 // the factors on the unit steps, if the first ones did not suit

	Phase   phase
	Climber quasinewton.State
	Models  *modelsState
	Before  float64 // the best value when the cycle began
	Idle    int     // cycles in a row that gained nothing

	Inspected bool // this cycle need not look for ripples again
	Evolution *evolutionState
}

type continuous struct {
	*Search
	*continuousState
	plain, space *domain.Space // without and with those factors
}

func newContinuous(s *Search, plain *domain.Space, state *continuousState) *continuous {
	return &continuous{s, state, plain, plain.Rescaled(state.Units)}
}

func (c *continuous) climber() *quasinewton.Search {
	return &quasinewton.Search{
		State: &c.Climber, Space: c.space, Random: c.Random, Probes: c.Probes, Workers: c.Pool.Workers, Noisy: c.noisy(), Dense: !c.uses(Sparse),
		Oracle: func(points ...[]float64) ([]float64, error) { return c.rewards(c.space, points) }, Guess: c.corrected,
	}
}

// best returns the best point so far and its value.
func (c *continuous) best() ([]float64, float64) {
	if m := c.Models; m != nil && -m.Subspace.History.Best.Cost > c.Climber.Best.Value {
		return m.Subspace.extend(m.Subspace.History.Best.Point), -m.Subspace.History.Best.Cost
	}
	return c.Climber.Best.Point, c.Climber.Best.Value
}

func (c *continuous) step() (more bool, err error) {
	c.adoptStray()
	more = true
	if c.evolves() {
		err = c.evolve()
	} else {
		more, err = c.advance()
	}
	switch {
	case err != nil:
	case c.due():
		err = c.enter()
	case !c.Nested && c.Record.Action != nil && c.Replies.AuditDue(!more):
		err = c.screen().Check(c.Record.Action)
	}
	if point, _ := c.best(); errors.Is(err, replies.ErrReclassified) {
		if point != nil {
			c.Start = c.space.Action(point)
		}
		*c.continuousState = continuousState{Start: c.Start, Nested: c.Nested, Units: c.Units}
	}
	return more, err
}

// advance takes a step of the cycle.
func (c *continuous) advance() (more bool, err error) {
	asked := c.Replies.Asked
	_, before := c.best()
	switch c.Phase {
	case starting:
		return c.start()
	case polling:
		return c.poll()
	case climbing:
		err = c.climb()
	case modelling:
		err = c.model()
	case restarting:
		err = c.endCycle()
	}
	if err != nil {
		return true, err
	}
	return true, c.compare(asked, before)
}

// adoptStray takes up a record that a spare worker or the user's class has set.
func (c *continuous) adoptStray() {
	found := c.Found
	if c.Nested || c.Phase == starting || found.Action == nil || c.noisy() {
		return
	}
	if c.Found = (Estimate{}); c.Phase == modelling {
		c.collect(c.space, &c.Models.Subspace)
	}
	if _, value := c.best(); found.Value > value {
		c.moveTo(c.space.Point(found.Action), found.Value)
	}
}

// moveTo makes a point the best. The climb leaves its own for one that is better by more than its steps gain.
func (c *continuous) moveTo(point []float64, value float64) {
	const leap = 0.2 // of all that has been gained
	_, before := c.best()
	c.climber().Adopt(point, value, c.Phase == climbing && (c.Evolution != nil || value-before > leap*(value-c.Climber.Origin)))
}

// enter gives the race the trend's optimum, or else the best point. A trend that has stalled
// and keeps losing is averaging over several optima, and starts again about the leader.
func (c *continuous) enter() error {
	m := c.Models
	if m == nil || m.Trend == nil || m.Trend.Optimum == nil {
		point, _ := c.best()
		return c.confirm(c.space.Action(point))
	}
	plan := c.space.Action(m.Subspace.extend(m.Trend.Optimum))
	if err := c.confirm(plan); err != nil {
		return err
	}
	if m.Losses++; !c.Noise.Race.Trails(plan) {
		m.Losses = 0
	}
	if m.Losses >= mostLosses && m.Trend.Scale > realShrinking*m.Entered {
		m.Trend = m.Trend.Narrowed(m.Subspace.restrict(c.space.Point(c.Noise.Race.Best().Action)))
		m.Losses = 0
	}
	m.Entered = m.Trend.Scale
	return nil
}

// start evaluates the start twice, to tell whether the reward is noisy, and finds the
// size of the steps to take.
func (c *continuous) start() (more bool, err error) {
	climber := c.climber()
	if err := climber.Start(c.space.Point(c.Start), c.Warm); err != nil || len(climber.Free) == 0 {
		return false, err
	}
	if c.Phase, c.Before = climbing, climber.Origin; !c.Nested && c.Units == nil {
		if err := c.screen().Check(c.space.Action(climber.Best.Point)); err != nil {
			return false, err
		}
	}
	trend := c.noisy() && len(climber.Free) <= mostLocal && c.uses(Trend)
	climber.Impatient = !c.Nested && !c.Surveyed && !c.noisy() && c.uses(Survey) && surveyable(c.Domain)
	if !trend { // it takes no differences
		if err := climber.Calibrate(); err != nil {
			return false, err
		}
	}
	if climber.Precision.Level {
		c.beginSurvey()
		return true, nil
	}
	if c.Units == nil && slices.ContainsFunc(climber.Free, c.space.Unbounded) {
		if err := c.narrow(); err != nil || c.Phase == starting {
			return true, err
		}
		if climber.Flat() && !c.noisy() {
			return true, c.widen()
		}
	}
	// A climb's line searches leave workers idle, and a local model does not.
	if trend || c.Pool.Workers > 1 && len(climber.Free) <= mostHandedOver && c.uses(Local) {
		return true, c.beginModels(climber.Free)
	}
	return true, nil
}

func (c *continuous) climb() error {
	climber := c.climber()
	more, err := climber.Step()
	steps := openingSteps
	if climber.Climb.Kinked {
		steps *= 2
	}
	few := len(climber.Free) <= mostHandedOver && c.uses(Local) && !climber.Climb.Blocked()
	if err != nil || more && (!few || climber.Restarts != 0 || climber.Climb.Iteration < steps) {
		return err
	}
	if walls := climber.Climb.Met; len(walls) > 0 && !c.noisy() { // the climb stopped short of them
		if _, err := climber.Poll(walls); err != nil {
			return err
		}
	}
	coordinates := climber.Coordinates()
	if len(climber.Free) <= mostLocal {
		coordinates = climber.Free
	}
	if c.Phase = restarting; len(coordinates) == 0 || len(coordinates) > mostModelled {
		return nil
	}
	return c.beginModels(coordinates)
}

// beginModels goes on with the model-based methods, or starts them afresh if the climb
// has left their subspace.
func (c *continuous) beginModels(coordinates []int) error {
	point, value := c.best()
	if c.Phase = modelling; c.Models == nil || !slices.Equal(c.Models.Subspace.Coordinates, coordinates) || !c.Models.Subspace.holds(point) {
		c.Models = &modelsState{Subspace: subspace{Coordinates: coordinates, Base: point}, Origin: -c.Climber.Origin}
		v := &c.Models.Subspace
		for _, known := range c.Earlier[max(0, len(c.Earlier)-objective.Memory):] {
			// They teach the models, but are never the best: their rounding might not be matched.
			if p := c.space.Point(known.Action); !c.Nested && v.holds(p) {
				v.History.Trials = append(v.History.Trials, objective.Trial{Point: v.restrict(p), Cost: cost(c.space, p, known.Reward)})
			}
		}
	}
	if v := &c.Models.Subspace; v.History.Count == 0 || -value < v.History.Best.Cost {
		v.History.Add(objective.Trial{Point: v.restrict(point), Cost: -value})
	}
	return nil
}

func (c *continuous) model() error {
	v := &c.Models.Subspace
	more, err := models{c.Search, c.Models, c.objective(c.space, v)}.step()
	if err != nil {
		return err
	}
	if more {
		return nil
	}
	c.Phase = restarting
	if point, value := c.best(); value > c.Climber.Best.Value {
		return c.climber().Offer(point)
	}
	return nil
}

// endCycle calls for a poll once each kind of restart has been tried in vain, and after a few
// if no local model has searched between them.
func (c *continuous) endCycle() error {
	best := c.Climber.Best.Value
	if c.Idle++; best-c.Before > max(realGain*(best-c.Climber.Origin), 4*c.Climber.Precision.Noise) {
		c.Idle = 0
	}
	if c.Before, c.Inspected = best, false; !c.noisy() && (c.exhausted() || !c.local() && c.Idle == earlyPoll) {
		c.Phase = polling
		return nil
	}
	return c.restart()
}

// local reports whether few enough coordinates matter for all the model-based methods.
func (c *continuous) local() bool {
	return c.Models != nil && len(c.Models.Subspace.Coordinates) <= mostLocal
}

// exhausted reports whether each kind of restart has been tried in vain: three times, or
// once if the model-based methods have searched between them.
func (c *continuous) exhausted() bool {
	return c.Idle > 3*quasinewton.KindsOfRestart || c.local() && c.Idle > quasinewton.KindsOfRestart
}

// poll goes on while it pays. It reports false if the restarts are exhausted and no move of
// one coordinate gains.
func (c *continuous) poll() (more bool, err error) {
	climber := c.climber()
	climber.AdoptProbe() // the claim is about the best of all replies
	gain, err := climber.Poll(climber.Free)
	best := climber.Best.Value
	switch {
	case err != nil || gain > worthPolling*(best-climber.Origin):
		return true, err
	case c.exhausted() && gain <= noGain*min(best-climber.Origin, math.Abs(best)):
		return false, nil
	}
	return true, c.restart()
}

func (c *continuous) restart() error {
	left, err := c.climber().Restart()
	if c.Phase = restarting; left {
		c.Phase = climbing
	}
	return err
}
