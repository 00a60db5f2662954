package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/taylor"
)

// The results change little within a factor of 2 of any of these.
const (
	// The radius starts at firstRadius and stays below mostRadius, both times the root of the dimension.
	firstRadius, mostRadius, leastRadius = 0.3, 3, 1e-12
	// A step has missed if it gains less than the share poor of its promise. One that gains the
	// share good lets the next be growth times as long.
	poor, good, growth = 0.1, 0.6, 2
	// The radius shrinks by these: when a step did not need it, and after a miss by models that were sure, or unsure.
	shrinkUnused, shrinkSure, shrinkUnsure = 0.7, 0.5, 0.7
	// The risk is the doubt in a plan's gain, over that gain. Above the first two, probes come
	// first, and above the third every direction may get one.
	riskAfterGain, riskAfterMiss, riskOfIgnorance = 30.0, 3.0, 200
	// Otherwise there are at most mostProbes for each coordinate. Each has the share probeShare of the plan's
	// length, or leastProbe, and must divide a slope's variance by probeWorth.
	mostProbes, probeShare, leastProbe, probeWorth = 0.3, 0.1, 1e-7, 4
	// A constraint's weight in the merit keeps at least this share from plan to plan.
	weightMemory = 0.2
	// A descent stalls after mostStuck plans, and two more for each coordinate, that do not move
	// the front. A violation moves it if it falls to the share frontShare.
	mostStuck, frontShare = 25, 0.99
	// A reply is wild at so many times the size that the steepest slope so far explains.
	wildness = 50
)

// descentState is the way from one start to a local minimum.
type descentState struct {
	Centre  Trial
	Trials  []Trial // those near enough to matter
	Radius  float64
	Resumed bool // it goes on from one that stalled

	Sizes  []float64 // of the coordinates, at the start
	Floors []float64 // under their sizes now
	Logs   []bool    // marks those that move by factors
	Shapes [parts]taylor.Shape
	Noise  noiseState

	Multipliers []float64 // of the constraints, in the last plan
	Weights     []float64 // of the constraints, in the merit
	Front       []mark    // the centres so far that no other beats in both total and violation
	First       float64   // the total at the start
	Halved      float64   // the total when it last halved
	Steepest    []float64 // the greatest slope so far of the cost, of the residuals, and of each constraint

	Openings int  // rounds of first differences
	Since    int  // the fits at which the total last halved
	Fits     int  // of the models
	Misses   int  // plans in a row
	Stuck    int  // plans since the front moved
	Checks   int  // rounds at this centre
	Tiny     bool // the last plan was shorter than noStep
	Probed   bool // since the last plan
}

type mark struct{ Total, Violation float64 }

type descent struct {
	*Search
	*descentState
	flat  bool // it ended where some direction does not matter
	exact bool // it ended where the residuals are as good as 0
}

func (s *Search) newDescent(start Trial, sizes []float64) *descentState {
	dim := len(s.region().free())
	d := &descentState{
		Centre: start, Trials: []Trial{start}, Sizes: sizes, Logs: make([]bool, len(sizes)), Shapes: newShapes(dim), Halved: start.Total(), Floors: scaled(sizeFloor, sizes), First: start.Total(),
		Radius: firstRadius * math.Sqrt(float64(dim)), Weights: make([]float64, len(start.part(constraints))),
	}
	d.Steepest = make([]float64, constraints+len(d.Weights))
	return d
}

func newShapes(dim int) (shapes [parts]taylor.Shape) {
	for p := range shapes {
		shapes[p] = taylor.NewShape(dim)
	}
	return shapes
}

// try makes a round of trials that are not steps.
func (d *descent) try(m *models, points [][]float64) ([]Trial, error) {
	trials, err := d.evaluate(points...)
	for k, t := range trials {
		trials[k] = d.tamed(m.frame, t)
	}
	d.Trials = append(d.Trials, trials...)
	return trials, err
}

// step makes a round of queries, or ends the descent.
func (d *descent) step() (Outcome, error) {
	for _, t := range d.Given {
		if slices.Equal(t.Point, d.Best.Point) && !t.Failed() && d.better(t.Reply, d.Centre, 0) {
			d.Centre, d.Checks = t, 0
		} else {
			t = d.tamed(d.region().frame(d.Centre.Point, d.currentSizes()), t)
		}
		d.Trials = append(d.Trials, t)
	}
	if d.Given = nil; d.Openings < mostOpenings {
		asked, err := d.open()
		if d.Openings++; asked || err != nil {
			return Running, err
		}
		d.Openings = mostOpenings
	}
	m, ok := d.fit()
	switch {
	case !ok || m.rank == 0:
		return d.ending(m.rank == 0), nil
	case d.chooseLogs(m):
		return Running, nil
	case d.Radius < leastRadius || d.Stuck > mostStuck+2*m.rank:
		return d.stall(m)
	case d.Misses >= noisyMisses && d.Radius < suspectRadius && !d.noiseKnown(m):
		return Running, d.measureNoise(m)
	}
	for i, slope := range slices.Concat(m.steepest[:constraints], m.sizes) {
		d.Steepest[i] = max(d.Steepest[i], slope)
	}
	return d.follow(m)
}

// follow plans a step, and takes it unless it is idle or probes must come first.
func (d *descent) follow(m *models) (Outcome, error) {
	known := m.rows(2 * d.Radius)
	wall, walled := m.wall(d.Radius)
	if walled {
		known = append(known, wall)
	}
	p := newPlan(m, d.Radius, known, d.margins(m), d.Multipliers)
	d.Multipliers = slices.Clone(p.solution.Multipliers[:len(d.Weights)])
	weights := p.weights()
	for i, old := range d.Weights {
		weights[i] = max(weights[i], weightMemory*old)
	}
	here, there := p.expected(make([]float64, len(m.free))), p.expected(p.step)
	promise, length := here.merit(weights)-there.merit(weights), floats.Norm(p.step, 2)
	u := newDoubt(m, m.lagrangian(here, p.solution.Multipliers))
	if d.idle(p, there, promise, weights, d.noise(u)) {
		return d.check(p, u, walled && p.solution.Multipliers[len(p.rows)-1] > 0)
	}
	tangent, bearable := u.along(p.binding()), riskAfterGain
	risk := tangent.size() * length / promise
	if d.Misses > 0 {
		bearable = riskAfterMiss
	}
	if risk > bearable && !d.Probed {
		count := max(int(math.Ceil(mostProbes*float64(m.rank))), d.Width)
		if risk > riskOfIgnorance {
			count = max(count, m.rank)
		}
		if points := tangent.probes(count, max(probeShare*length, leastProbe), probeWorth, p.step); len(points) > 0 {
			d.Probed = true
			_, err := d.try(m, d.companions(m, points))
			return Running, err
		}
	}
	return Running, d.advance(p, weights, promise, risk)
}

// advance tries a plan, and sets the radius by the share of its promise that it gains.
func (d *descent) advance(p *plan, weights []float64, promise, risk float64) error {
	length := floats.Norm(p.step, 2)
	point, ok := p.place(p.step)
	if !ok || slices.ContainsFunc(d.Trials, func(t Trial) bool { return slices.Equal(t.Point, point) }) {
		d.Radius, d.Stuck = shrinkSure*length, d.Stuck+1
		return nil
	}
	trials, err := d.evaluate(d.companions(p.models, [][]float64{point})...)
	if err != nil {
		return err
	}
	before := p.at(make([]float64, len(p.step))).merit(weights)
	merit := func(t Trial) float64 {
		if p.overshoots(t.Reply, d.Steepest[constraints:]) {
			return math.Inf(1)
		}
		return t.merit(weights)
	}
	share, least := (before-merit(trials[0]))/promise, before
	d.Stuck++
	for _, t := range trials {
		merit := merit(t)
		if merit < least {
			d.Centre, least = t, merit
		}
		if !(merit < before) {
			t = d.tamed(p.frame, t)
		}
		d.Trials = append(d.Trials, t)
	}
	if d.Trials[len(d.Trials)-len(trials)].Failed() {
		d.lowerFloors(point)
	}
	if least < before {
		d.progress(length)
	}
	d.Weights, d.Probed, d.Tiny = weights, false, length < noStep
	if d.Misses++; share > poor {
		d.Misses = 0
	}
	switch {
	case share > good:
		d.Radius = min(max(shrinkUnused*d.Radius, growth*length), mostRadius*math.Sqrt(float64(p.rank)))
	case d.Misses == 0:
		d.Radius = max(shrinkUnused*d.Radius, length)
	case risk > riskAfterMiss && !trials[0].Failed():
		d.Radius = shrinkUnsure * max(length, shrinkSure*d.Radius)
	default:
		d.Radius = shrinkSure * length
	}
	return nil
}

// tamed returns a trial as a failure if its reply is so far beyond the others that no model could
// fit both, as a penalty or an overflowing exponential is.
func (d *descent) tamed(f frame, t Trial) Trial {
	if t.Failed() {
		return t
	}
	distance, centre := floats.Norm(f.offset(t.Point), 2), d.Centre.sizes()
	for i, size := range t.sizes() {
		if d.Steepest[i] > 0 && size > wildness*(centre[i]+d.Steepest[i]*distance) {
			return t.asFailure()
		}
	}
	return t
}

// progress notes a new centre. The merit's weights change, so only the front shows that steps do not cycle.
func (d *descent) progress(length float64) {
	if length > checkLength {
		d.Checks = 0
	}
	now := mark{d.Centre.Total(), d.Centre.Violation()}
	if !slices.ContainsFunc(d.Front, func(m mark) bool { return m.Total <= now.Total && frontShare*m.Violation <= now.Violation }) {
		d.Front = append(slices.DeleteFunc(d.Front, func(m mark) bool { return now.Total <= m.Total && now.Violation <= m.Violation }), now)
		d.Stuck = 0
	}
}
