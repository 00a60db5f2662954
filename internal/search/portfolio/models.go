package portfolio

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/additive"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/surface"
	"github.com/violin/violin/internal/search/trustregion"
)

const (
	// The first radius of a descent: from the best point; from a random one, which should
	// look further; and, as a share of the design's, from the trend, within one ripple.
	polishRadius, startRadius, trendRadius = 0.2, 0.4, 0.08
	// A descent is judged after window times the trials of a linear model. One that lags
	// must close the share catchUp of its distance from the best cost.
	window, catchUp = 2, 0.3
	// One that leads is crawling if it gains less than firstTolerance of all that has been
	// gained, unless that is under the share fast of the window before: it will soon be done.
	firstTolerance, fast = 0.02, 0.2
	// firstScale spreads the trend's first design over most of a box.
	firstScale = 0.35
	// The trend has trendPatience times the trials of a linear model, in the first cycle, to
	// shrink by the factor realShrinking.
	trendPatience, realShrinking = 8, 0.8
	// After leastTrendSteps, a centre within the share agreement of its radius from a local
	// minimum has nothing new to show.
	leastTrendSteps, agreement = 3, 0.4
	// A design below smoothScale that a quadratic fits within smoothMisfit has left all ripples.
	smoothScale, smoothMisfit = 0.05, 0.05
	// Random starts get multistartPerCoordinate trials for each coordinate in the first cycle,
	// about as many as the trend, and each is the best of startsPerCoordinate for each.
	multistartPerCoordinate, startsPerCoordinate = 20, 2
	// mostLocal is the most coordinates for the trust region, whose model has a term for
	// each pair of them.
	mostLocal = 24
	// tightening is what each cycle multiplies the tolerance of a rugged cost's descent by.
	tightening = 1e-3
	// faintNoise is a deviation, as a share of the cost's variation, that still lets a
	// local model make good progress.
	faintNoise = 1e-3
	// rayPoints lie along a ray, the first at rayStart in each coordinate, and each rayRatio times as far as
	// the last. They are close enough for ripples of a fifth of the cost to show.
	rayPoints, rayStart, rayRatio = 6, 0.1, 1.15
	// collapsed is a design's size at which only a local model has more to gain.
	collapsed = 1e-6
)

// stage is what the model-based methods do next.
type stage int

const (
	testing stage = iota
	scanning
	polishing
	following
	multistarting
)

// modelsState is the model-based methods in a subspace. After a first test of the additive
// model, each cycle polishes the best point with a local model, follows the trend of the
// whole box, and descends from random starts.
type modelsState struct {
	Subspace subspace
	Origin   float64 // the cost that gains are measured from
	Stage    stage
	Cycles   int
	Deadline int // the count of trials at which the stage ends

	Scan    *additive.Search
	Trend   *surface.Search
	Least   float64           // the trend's least scale
	Losses  int               // of its optimum in the race, in a row
	Entered float64           // its scale when that was last entered
	Starts  []objective.Trial // random points, the best first
	// Descent is under way, and interrupts the stage. Paused holds the best point, and may go on.
	Descent, Paused *descent
	Polished        objective.Trial // a best point that no descent can improve
	Tested, Rugged  bool
}

// descent is a trust-region search, and its progress over windows of trials.
type descent struct {
	Search     *trustregion.Search
	Mark       int     // the count of trials at which this window began
	Cost, Gain float64 // the cost then, and what the window before gained
}

type models struct {
	*Search
	*modelsState
	o *objective.Objective
}

// step reports false at the end of a cycle.
func (m models) step() (more bool, err error) {
	if m.Descent != nil {
		return true, m.descend()
	}
	switch m.Stage {
	case testing:
		err = m.test()
	case scanning:
		if more, err = m.Scan.Step(m.o); !more {
			m.Scan, m.Stage = nil, polishing
		}
	case polishing:
		if m.o.Dim() > mostLocal && !m.noisy() {
			return false, nil
		}
		m.polish()
		m.Stage, m.Deadline = following, 0
	case following:
		err = m.follow()
	case multistarting:
		return m.multistart()
	}
	return true, err
}

// test tries the additive model on the best point and a random one. Under noise that only
// shows whether the noise is faint enough for a descent.
func (m models) test() error {
	best := m.o.Best
	trials, err := m.o.Evaluate(m.o.Uniform())
	if err != nil {
		return err
	}
	m.Stage = polishing
	switch {
	case m.noisy():
		if m.o.Dim() > mostLocal || m.o.Noise > faintNoise*math.Abs(trials[0].Cost-best.Cost) {
			m.Stage = following
		}
	case m.uses(Additive) && !trials[0].Failed():
		holds, err := additive.Holds(m.o, best, trials[0])
		if holds {
			m.Scan, m.Stage = additive.New(m.o), scanning
		}
		return err
	}
	return nil
}

// polish goes on descending from the best point, unless that is known to be in vain.
func (m models) polish() {
	switch best := m.o.Best; {
	case m.Paused != nil && m.Paused.Search.Centre.Cost == best.Cost:
		m.Descent, m.Paused = m.Paused, nil
		m.Descent.Mark = m.o.Count
	case !slices.Equal(best.Point, m.Polished.Point):
		m.begin(best, polishRadius*m.o.Extent(), objective.NewMetric(m.o.Dim()))
	}
}

func (m models) begin(from objective.Trial, radius float64, metric objective.Metric) {
	if m.uses(Local) && !from.Failed() {
		m.Descent = &descent{trustregion.New(m.o, from, radius, metric), m.o.Count, from.Cost, math.Inf(1)}
	}
}

// descend takes a step of the descent. After each window of trials, it drops one that will
// not catch up with the best point, and pauses one that crawls over a rugged cost.
func (m models) descend() error {
	d, o := m.Descent, m.o
	more, err := d.Search.Step(o)
	if err != nil {
		return err
	}
	centre := d.Search.Centre
	if !more {
		if m.Descent = nil; centre.Cost == o.Best.Cost {
			m.Polished = o.Best
		}
		return nil
	}
	if o.Count-d.Mark < window*(o.Dim()+2)*max(1, o.Width/2) {
		return nil
	}
	gain, before := d.Cost-centre.Cost, d.Gain
	d.Mark, d.Cost, d.Gain = o.Count, centre.Cost, gain
	if behind := centre.Cost - o.Best.Cost; behind > 0 {
		// One from the trend starts among ripples, and gets a second window to find its scale.
		if gain < catchUp*behind && (before < catchUp*behind || m.Trend == nil) || floats.Distance(centre.Point, o.Best.Point, 2) < d.Search.Radius {
			m.Descent = nil
		}
		return nil
	}
	tolerance := firstTolerance * math.Pow(tightening, float64(m.Cycles))
	if m.noisy() || gain > tolerance*(m.Origin-centre.Cost) || gain < fast*before && gain > 0 {
		return nil
	}
	if !m.Tested {
		m.Tested = true
		m.Rugged, err = m.rugged(centre)
	}
	if m.Rugged {
		m.Descent, m.Paused = nil, d
	}
	return err
}

// rugged reports whether the cost falls again along a ray that leads away from a low point.
func (m models) rugged(low objective.Trial) (bool, error) {
	direction := m.o.Directions(1)[0]
	points := make([][]float64, rayPoints)
	for i, x := range low.Point { // toward the room
		if x+direction[i] < m.o.Lower[i] || x+direction[i] > m.o.Upper[i] {
			direction[i] = -direction[i]
		}
	}
	for k := range points {
		points[k] = m.o.Clip(domain.Moved(low.Point, rayStart*math.Sqrt(float64(len(direction)))*math.Pow(rayRatio, float64(k)), direction))
	}
	trials, err := m.o.Evaluate(points...)
	trials = slices.DeleteFunc(trials, objective.Trial.Failed)
	return !slices.IsSortedFunc(trials, byCost), err
}

func byCost(a, b objective.Trial) int { return cmp.Compare(a.Cost, b.Cost) }

// follow takes a step along the trend. The stage lasts while the design keeps shrinking,
// and for ever under noise. A descent then starts from its centre.
func (m models) follow() error {
	o := m.o
	if !m.uses(Trend) {
		m.beginMultistart()
		return nil
	}
	if m.Trend == nil {
		m.Trend, m.Least = m.newTrend(), math.Inf(1)
	}
	t := m.Trend
	if t.Scale < realShrinking*m.Least || m.Deadline == 0 {
		m.Least, m.Deadline = min(t.Scale, m.Least), o.Count+trendPatience*(o.Dim()+2)*max(1, o.Width/(2*o.Dim()))*(1+m.Cycles)
	}
	if err := t.Step(o); err != nil || m.noisy() {
		return err
	}
	if p := m.Polished; m.Cycles == 0 && p.Point != nil && p.Cost == o.Best.Cost && t.Steps >= leastTrendSteps && floats.Distance(t.Centre, p.Point, 2) < agreement*t.Radius() {
		m.beginMultistart() // the trend only leads back to the best point
		return nil
	}
	done := t.Misfit < smoothMisfit && t.Scale < smoothScale || t.Scale*t.Metric.Reach() < collapsed
	if !done && o.Count < m.Deadline {
		return nil
	}
	centre, err := o.Evaluate(t.Centre)
	if err != nil {
		return err
	}
	m.begin(centre[0], trendRadius*t.Radius(), t.Metric)
	if m.beginMultistart(); done {
		m.Trend = nil
	}
	return nil
}

func (m models) newTrend() *surface.Search {
	o := m.o
	if p := m.Polished; m.noisy() && p.Point != nil {
		return surface.New(p.Point, math.Sqrt(faintNoise)*o.Extent(), objective.NewMetric(o.Dim()))
	}
	centre := o.Best.Point
	if m.Cycles > 0 && !m.noisy() {
		centre = o.Uniform()
	}
	trend := surface.New(centre, firstScale*o.Extent(), objective.NewMetric(o.Dim()))
	for _, t := range o.Trials {
		if m.noisy() && len(m.Earlier) > 0 && !t.Failed() {
			trend.Samples = append(trend.Samples, surface.Sample{Trial: t})
		}
	}
	return trend
}

func (m models) beginMultistart() {
	m.Stage, m.Deadline = multistarting, m.o.Count+multistartPerCoordinate*m.o.Dim()*(1+m.Cycles)
}

// multistart descends from the best random point that has not yet been a start.
func (m models) multistart() (more bool, err error) {
	o := m.o
	if o.Count >= m.Deadline || !m.uses(Local) {
		m.Stage = polishing
		m.Cycles++
		if m.Paused == nil {
			return false, nil
		}
		m.polish()
		return true, nil
	}
	points := make([][]float64, max(startsPerCoordinate*o.Dim(), o.Width))
	for i := range points {
		points[i] = o.Uniform()
	}
	trials, err := o.Evaluate(points...)
	if err != nil {
		return false, err
	}
	m.Starts = slices.SortedStableFunc(slices.Values(append(m.Starts, trials...)), byCost)
	m.begin(m.Starts[0], startRadius*o.Extent(), objective.NewMetric(o.Dim()))
	m.Starts = m.Starts[1:len(points)]
	return true, nil
}
