package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/taylor"
)

const (
	zeroShare     = 0.1
	perCurvature  = 1.5
	extraPoints   = 8
	mostPoints    = 80
	learningSteps = 4
	wildness      = 20
	noEffect      = 1e-4
	leastSlope    = 1e-2
	elasticPrice  = 1e3
	leastWeight   = 0.1
	weightFactor  = 1.5
	weightMemory  = 0.2
	probeShare    = 0.1
	firstProbe    = 1e-2
	firstRadius   = 0.3
	mostRadius    = 10
	sizeFloor     = 0.3
	floorDecay    = 1
	metricShare   = 0.5
	riskGain      = 10
	riskMiss      = 1
	probesShare   = 0.3
	poor          = 0.1
	good          = 0.6
	growth        = 2
	shrinkSure    = 0.5
	shrinkUnsure  = 0.7
	shrinkUnused  = 0.7
	checkLength   = 1e-5
	checkWorth    = 100
	noGain        = 1e-10
	noStep        = 1e-9
	noiseShare    = 0.3
	noisyMisses   = 3
	noisyLength   = 0.01
	marginShare   = 0
)

const (
	leastRadius = 1e-12
	// A plan that the radius cuts short has its promise scaled up to the radius openRadius.
	openRadius = 1e-3
	// A gradient that is known to the share sharp of the steepest slope seen is no kink's or noise's.
	sharp = 1e-3
	// mostChecks rounds of short differences are made at one centre.
	mostChecks = 3
)

// descentState is the way from one start to a local minimum.
type descentState struct {
	Centre  Trial
	Trials  []Trial   // those near enough to matter
	Sizes   []float64 // of the coordinates, from the start
	Shapes  [parts]taylor.Shape
	Radius  float64
	Noise   noiseState
	Weights []float64 // of the constraints in the merit
	Front   []mark    // the centres so far that no other beats in both total and violation

	First    float64 // the total at the start
	Steepest float64 // the total's greatest slope so far
	Fits     int
	Openings int
	Misses   int  // plans in a row
	Probed   bool // since the last plan
	Checks   int  // at this centre
	Stuck    int  // plans since the front moved
}

type mark struct{ Total, Violation float64 }

type descent struct {
	*Search
	*descentState
	flat bool // it ended where some coordinate does not matter
}

func (s *Search) newDescent(start Trial, sizes []float64) *descentState {
	dim := len(s.region().free())
	d := &descentState{
		Centre: start, Trials: []Trial{start}, Sizes: sizes, First: start.Total(),
		Radius: firstRadius * math.Sqrt(float64(dim)), Weights: make([]float64, len(start.part(constraints))),
	}
	for p := range d.Shapes {
		d.Shapes[p] = taylor.NewShape(dim)
	}
	return d
}

// currentSizes follow the centre's values, but not all the way to 0.
func (d *descent) currentSizes() []float64 {
	sizes := slices.Clone(d.Sizes)
	for i, x := range d.Centre.Point {
		sizes[i] = min(max(math.Abs(x), sizeFloor*sizes[i]), d.Upper[i]/2-d.Lower[i]/2)
	}
	return sizes
}

// units shapes the trust region: it is longer in the coordinates that bend the models less.
func (d *descent) units(sizes []float64) []float64 {
	free := d.region().free()
	logs, learned := make([]float64, len(free)), 0.0
	for _, shape := range d.Shapes {
		if floats.Norm(shape.Logs, 1) > 0 {
			floats.Add(logs, shape.Logs)
			learned++
		}
	}
	units, mean := slices.Clone(sizes), floats.Sum(logs)/float64(len(logs))
	for j, i := range free {
		units[i] *= math.Exp(metricShare * (logs[j] - mean) / max(learned, 1))
	}
	return units
}

func (d *descent) try(points [][]float64) ([]Trial, error) {
	trials, err := d.evaluate(points...)
	d.Trials = append(d.Trials, trials...)
	return trials, err
}

// step makes a round of queries, or ends the descent.
func (d *descent) step() (Outcome, error) {
	for _, t := range d.Given {
		if d.Trials = append(d.Trials, t); slices.Equal(t.Point, d.Best.Point) && !t.Failed() && d.better(t.Reply, d.Centre, 0) {
			d.Centre, d.Checks = t, 0
		}
	}
	if d.Given = nil; d.Openings < mostOpenings {
		asked, err := d.open()
		if d.Openings++; asked || err != nil {
			return Running, err
		}
		d.Openings = mostOpenings
	}
	m, ok := d.fit()
	if !ok || m.rank == 0 {
		return d.ending(m.rank == 0), nil
	}
	if d.Radius < leastRadius || d.Stuck > 25+2*m.rank {
		return d.stall(m)
	}
	if d.Misses >= int(noisyMisses) && d.Radius < noisyLength && !d.noiseKnown(m) {
		return Running, d.measureNoise(m)
	}
	known := m.rows(1.1 * d.Radius)
	wall, walled := m.wall(d.Radius)
	if walled {
		known = append(known, wall)
	}
	p := newPlan(m, d.Radius, known, d.margins(m))
	walled = walled && p.solution.Multipliers[len(p.rows)-1] > 0
	weights := p.weights()
	for i, old := range d.Weights {
		weights[i] = max(weights[i], weightMemory*old)
	}
	d.Steepest = max(d.Steepest, p.slope, m.steepest[cost])
	here, there := p.expected(make([]float64, len(m.free))), p.expected(p.step)
	promise, length := here.merit(weights)-there.merit(weights), floats.Norm(p.step, 2)
	u := newDoubt(m, m.lagrangian(here, p.solution.Multipliers))
	if d.idle(p, there, promise, weights, d.noise(u)) {
		return d.check(p, u, walled)
	}
	tangent, bearable := u.along(p.binding()), float64(riskGain)
	risk := tangent.size() * length / promise
	if d.Misses > 0 {
		bearable = riskMiss
	}
	if risk > bearable && !d.Probed {
		if points := tangent.probes(max(int(math.Ceil(probesShare*float64(m.rank))), d.Width), max(probeShare*length, checkLength/100), 4, p.step); len(points) > 0 {
			d.Probed = true
			_, err := d.try(d.companions(m, points))
			return Running, err
		}
	}
	return Running, d.advance(p, weights, promise, risk)
}

func (d *descent) ending(converged bool) Outcome {
	switch {
	case !d.Feasible(d.Centre.Reply):
		return Infeasible
	case converged:
		return Converged
	}
	return Stalled
}

// noise returns the deviation of the Lagrangian's values.
func (d *descent) noise(u *doubt) float64 {
	var variance float64
	for p, amplitude := range u.amplitudes {
		if u.measured {
			variance += amplitude * d.Shapes[p].Noise
		}
	}
	return math.Sqrt(variance)
}

// margins keeps a plan clear of each inequality by its noise.
func (d *descent) margins(m *models) []float64 {
	margins := make([]float64, len(m.centre.Inequalities))
	for i := 0; m.parts[constraints] != nil && i < len(margins); i++ {
		variance := d.Shapes[constraints].Noise * m.parts[constraints].Amplitude(axis(len(m.sizes), i))
		margins[i] = m.sizes[i] * (inside + math.Sqrt(variance))
	}
	return margins
}

// idle reports whether a plan is not worth a query.
func (d *descent) idle(p *plan, there Reply, promise float64, weights []float64, noise float64) bool {
	length, total := floats.Norm(p.step, 2), d.Centre.Total()
	if length == 0 {
		return true
	}
	if !d.Feasible(d.Centre.Reply) && there.Violation() < d.Centre.Violation()/2 {
		return false
	}
	if length > p.radius/2 {
		promise *= max(1, openRadius/p.radius)
	} else if length < noStep {
		return true
	}
	scale := min(math.Abs(total), max(math.Abs(d.First-total), d.Steepest))
	return !(promise > noGain*scale+1e-15*math.Abs(total)+realGain*floats.Dot(weights, there.excesses())+noiseShare*noise)
}

// check takes short differences in the directions that have none, and ends the descent once all have.
func (d *descent) check(p *plan, u *doubt, walled bool) (Outcome, error) {
	size := u.size()
	points := u.probes(p.rank, checkLength, checkWorth, p.step)
	if len(points) > 0 && d.Checks < mostChecks {
		d.Checks, d.Radius = d.Checks+1, max(d.Radius, openRadius)
		_, err := d.try(points)
		return Running, err
	}
	blind := p.parts == [parts]*taylor.Model{}
	if len(points) > 0 || walled || blind || size > sharp*d.Steepest && d.Steepest > 0 || !d.Feasible(d.Centre.Reply) {
		return d.stall(p.models)
	}
	d.flat = p.flat()
	return Converged, nil
}

// stall ends a descent that has not converged, unless noise that the models do not know of may be why.
func (d *descent) stall(m *models) (Outcome, error) {
	if !d.noiseKnown(m) {
		return Running, d.measureNoise(m)
	}
	d.flat = m.flat()
	return d.ending(false), nil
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
	share, least := (before-trials[0].merit(weights))/promise, before
	d.Stuck++
	for _, t := range trials {
		merit := t.merit(weights)
		if merit < least {
			d.Centre, least = t, merit
		}
		if merit < before || t.Failed() || !p.wild(t) {
			d.Trials = append(d.Trials, t)
		}
	}
	if least < before {
		d.progress(length)
	}
	d.Weights, d.Probed = weights, false
	if d.Misses++; share > poor {
		d.Misses = 0
	}
	switch {
	case share > good:
		d.Radius = min(max(shrinkUnused*d.Radius, growth*length), mostRadius*math.Sqrt(float64(p.rank)))
	case d.Misses == 0:
		d.Radius = max(shrinkUnused*d.Radius, length)
	case risk > riskMiss && !trials[0].Failed() && !p.wild(trials[0]):
		d.Radius = shrinkUnsure * max(length, shrinkSure*d.Radius)
	default:
		d.Radius = shrinkSure * length
	}
	return nil
}

// progress notes a new centre. The merit's weights change, so only the front shows that steps do not cycle.
func (d *descent) progress(length float64) {
	if length > checkLength {
		d.Checks = 0
	}
	now := mark{d.Centre.Total(), d.Centre.Violation()}
	if !slices.ContainsFunc(d.Front, func(m mark) bool { return m.Total <= now.Total && 0.99*m.Violation <= now.Violation }) {
		d.Front = append(slices.DeleteFunc(d.Front, func(m mark) bool { return now.Total <= m.Total && now.Violation <= m.Violation }), now)
		d.Stuck = 0
	}
}
