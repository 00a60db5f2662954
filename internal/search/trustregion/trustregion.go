// Package trustregion descends to a local minimum of a cost of a few coordinates, with
// a model in place of differences. It has the shape of the paper's Algorithm 1. Each step
// fits a model to the nearest trials, weighs the model's classes by how they predict
// those trials, and plans the best point within a trust region. It spends a query on a
// probe only when the model's doubt about the gradient could undo that plan's gain.
//
// The region is a ball in a metric that follows the model's Hessian, so a badly scaled
// or rotated cost is soon no harder than a round one. For the framework, see Conn,
// Scheinberg and Vicente, "Introduction to Derivative-Free Optimization" (2009).
package trustregion

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/quadratic"
	"github.com/violin/violin/internal/search/objective"
)

const (
	// mostNeighbours bounds a model's trials, as its time grows with their cube.
	mostNeighbours = 200
	// resolution is a move that is near the rounding of a point.
	resolution = 1e-13
	// significant is how many deviations of a cost a plan must promise, and mostIdle how
	// many in a row may not before the descent ends.
	significant, mostIdle = 4, 2
	// mostLevel trials show a plateau.
	mostLevel = 3
	// So many failures for each trial of a linear model, with no gain between, show a corner.
	failedPerTrial = 6
	// cliff is a curvature, as a multiple of the neighbours' lower quartile, that marks a trial as
	// a penalty. It then counts as failed, as no model could fit both it and the rest.
	cliff = 1e7
	// poor is the share of its promise below which a step has missed.
	poor = 0.1
	// A class's weight is tried at weightFactor to the power of a stride, which grows while
	// the log likelihood gains more than its rounding, leastEvidence.
	weightFactor, strideGrowth, mostStride, leastEvidence = 3.5, 1.5, 4, 1e-3
)

// These were tuned together by stochastic approximation, on the unimodal BBOB functions in
// 6 coordinates, with instances of their own, and checked in 5 and 10. The results change
// little within a factor of 2 of any of them.
const (
	// A model takes two trials for each slope, and this many for each curvature.
	curvatureShare = 0.9
	// metricRate over the dimension is how far the metric follows each model's Hessian. A
	// curvature counts as at least leastCurvature of the typical one, plus leastBend of the
	// one that would stop the slope within the trials, as smaller ones are mostly error.
	metricRate, leastCurvature, leastBend = 0.8, 0.09, 0.007
	// The risk is the doubt in a plan's gain, over that gain. Above these a probe comes
	// first, but at most mostProbes for each coordinate in a row.
	riskAfterGain, riskAfterMiss, mostProbes = 2.0, 0.5, 0.25
	// A probe is probeLength times as long as the plan, or as leastProbe of the radius, and
	// starts probeAdvance of the way along the plan. Wide probes also measure curvature.
	probeLength, leastProbe, probeAdvance = 1.05, 0.12, 0.37
	// A step that gains the share good of its promise lets the next be growth times as long.
	good, growth = 0.3, 1.5
	// The logarithm of the radius falls by these: when a step did not need it; after a miss
	// by a model that was sure, or unsure; and at most. Slow shrinking keeps the trials
	// spread, which is what carries a descent along kinks and over small ripples.
	shrinkUnused, shrinkSure, shrinkUnsure, shrinkMost = 0.3, 0.3, 0.06, 0.4
	// They hold for usualDim coordinates, and fall with this power of more, which need more
	// trials at each radius.
	usualDim, dimPower = 5, 0.7
)

// The range of the classes' weights. At the least, an exact quadratic is fitted to
// about five digits. With more roughness than the most, no curvature would be learned.
var leastWeights, firstWeights, mostWeights = [classes]float64{1e-8, 1e-10}, [classes]float64{0.1, 1e-3}, [classes]float64{100, 0.3}

// Search is the state of one descent.
type Search struct {
	Centre objective.Trial // the best of its own trials
	Radius float64
	Metric objective.Metric
	Trials []objective.Trial // those near enough to matter

	Weights  [classes]float64
	Strides  [classes]float64 // the change to try next in each weight
	Length   float64          // the unit of the offsets that the weights were found in
	Variance float64

	Steps  int
	Missed bool // the last plan did
	Probes int  // since the last plan
	Idle   int  // probes that were sure of no gain
	Failed int  // trials since the last gain
	Level  int  // trials since the last gain that cost just what the centre does

	Count  int      // of the objective's trials when it last learned from them
	Flying []flight // its trials under way
	Landed int      // and those that have ended
}

// neighbour is a trial as seen from the centre.
type neighbour struct {
	objective.Trial
	offset   []float64
	distance float64
}

// New starts a descent, which learns from the objective's history too.
func New(o *objective.Objective, centre objective.Trial, radius float64, metric objective.Metric) *Search {
	return &Search{
		Centre: centre, Radius: radius, Metric: metric, Trials: slices.Clone(o.Trials),
		Weights: firstWeights, Strides: [classes]float64{1, 1}, Variance: 1, Count: o.Count,
	}
}

// Step makes one round of trials. It reports false once no more can be gained here.
func (s *Search) Step(o *objective.Objective) (more bool, err error) {
	dim := o.Dim()
	if s.Radius*s.Metric.Reach() < resolution*o.Extent() || s.Idle >= mostIdle || s.Level >= mostLevel || s.Failed > failedPerTrial*(dim+2) {
		return false, nil
	}
	if o.Launch != nil {
		return s.launch(o)
	}
	near, failed := s.neighbours(dim)
	if s.Steps++; s.Steps == 1 || len(near) <= dim {
		return true, s.surround(o)
	}
	v := s.look(o, near, failed)
	if v == nil {
		return false, nil
	}
	bearable := riskAfterGain
	if s.Missed {
		bearable = riskAfterMiss
	}
	probing := v.idle || v.risk > bearable && float64(s.Probes) < mostProbes*float64(dim)
	var offsets [][]float64
	if !probing || !v.idle && o.Width > 1 {
		offsets = append(offsets, v.step)
	}
	planned := len(offsets) > 0
	if count := max(o.Width, 1) - len(offsets); count > 0 {
		offsets = append(offsets, s.probes(o, count, v.covariance, v.Gradient, v.step, v.limits)...)
	}
	before := s.Centre.Cost
	trials, err := s.try(o, offsets)
	if err != nil {
		return false, err
	}
	if trials[0].Cost == before && !v.idle { // a plateau
		s.Level++
	}
	if s.Centre.Cost < before {
		s.Level = 0
	}
	switch s.Probes++; {
	case planned:
		s.Probes, s.Idle = 0, 0
		s.resize((before-trials[0].Cost)/v.promise, v.length, v.risk)
	case v.idle:
		s.rest(o, v)
	}
	s.adapt(v)
	return true, nil
}

// outlook is a model about the centre, and the step that it plans.
type outlook struct {
	quadratic.Model
	limits                              []quadratic.HalfSpace
	step                                []float64
	covariance                          *mat.SymDense // of the gradient
	length, promise, doubt, risk, width float64
	idle                                bool // the promise is lost in the cost's error
}

// look returns nil if the cost is flat.
func (s *Search) look(o *objective.Objective, near, failed []neighbour) *outlook {
	m, ok := s.learn(newSample(near, s.Centre.Cost, o.Error()))
	if !ok {
		return nil
	}
	v := &outlook{Model: m.quadratic(), limits: o.Limits(s.Metric, s.Centre.Point, s.Radius), width: m.length}
	if h, found := wall(near, failed); found {
		v.limits = append(v.limits, h)
	}
	v.step = v.Minimize(s.Radius, v.limits)
	v.length, v.promise = floats.Norm(v.step, 2), -v.At(v.step)
	covariance, factor := m.slopeCovariance()
	v.covariance, v.doubt = covariance, factor*math.Sqrt(mat.Trace(covariance))
	v.risk, v.idle = v.doubt*v.length/v.promise, !(v.promise > significant*o.Error())
	return v
}

// rest follows a probe by a model that saw no gain.
func (s *Search) rest(o *objective.Objective, v *outlook) {
	if s.Radius /= 2; s.Probes > o.Dim()/2 || !(v.doubt*v.length > significant*o.Error()) {
		s.Idle++
	}
}

// adapt moves the metric toward the model's.
func (s *Search) adapt(v *outlook) {
	dim := float64(len(v.step))
	floor := leastCurvature*mat.Norm(v.Hessian, 2)/math.Sqrt(dim) + leastBend*floats.Norm(v.Gradient, 2)/max(v.width, s.Radius)
	s.Metric = s.Metric.Adapted(v.Hessian, floor, metricRate/max(dim, 2))
}

// neighbours returns the trials for a model and the failures among them, nearest first.
// It forgets those that are much further.
func (s *Search) neighbours(dim int) (near, failed []neighbour) {
	size := min(int(curvatureShare*float64(dim*(dim+1)/2))+2*dim+2, mostNeighbours)
	all := make([]neighbour, 0, len(s.Trials))
	for _, t := range s.Trials {
		offset := s.Metric.Offset(s.Centre.Point, t.Point)
		if distance := math.Sqrt(floats.Dot(offset, offset)); distance > 0 {
			all = append(all, neighbour{t, offset, distance})
		}
	}
	slices.SortFunc(all, func(a, b neighbour) int { return cmp.Compare(a.distance, b.distance) })
	all = all[:min(len(all), size+size/2)]
	bend := func(t neighbour) float64 { return math.Abs(t.Cost-s.Centre.Cost) / (t.distance * t.distance) }
	var bends []float64
	for _, t := range all {
		if b := bend(t); b > 0 && !t.Failed() {
			bends = append(bends, b)
		}
	}
	slices.Sort(bends)
	s.Trials = append(s.Trials[:0], s.Centre)
	for _, t := range all {
		switch s.Trials = append(s.Trials, t.Trial); {
		case len(near) == size:
		case t.Failed() || len(bends) > 0 && t.Cost-s.Centre.Cost > cliff*bends[len(bends)/4]*math.Pow(max(t.distance, s.Radius), 2):
			failed = append(failed, t)
		default:
			near = append(near, t)
		}
	}
	return near, failed
}

// surround tries the edge of the region in orthogonal directions, for a first model.
func (s *Search) surround(o *objective.Objective) error {
	offsets := o.Directions(max(o.Dim(), o.Width))
	for _, u := range offsets {
		floats.Scale(s.Radius, u)
		turnInward(u, o.Limits(s.Metric, s.Centre.Point, s.Radius))
	}
	before := s.Centre.Cost
	_, err := s.try(o, offsets)
	if s.Steps > 1 && s.Centre.Cost == before { // the trials so far have failed
		s.Radius /= 2
	}
	return err
}

// learn fits a model, and tries another weight for one class. The one that predicts the
// trials better stays.
func (s *Search) learn(data *sample) (model, bool) {
	// A smooth cost's higher terms have a size of their own, and fade as the trials close in.
	if s.Length > 0 {
		ratio := data.length / s.Length
		s.Weights[smooth] = min(max(s.Weights[smooth]*(ratio*ratio), leastWeights[smooth]), mostWeights[smooth])
	}
	s.Length = data.length
	m, ok := data.fit(s.Weights, s.Variance)
	if !ok {
		s.Weights[rough] = mostWeights[rough]
		if m, ok = data.fit(s.Weights, s.Variance); !ok {
			return m, false
		}
	}
	class, rival := s.Steps%classes, s.Weights
	stride := &s.Strides[class]
	rival[class] = min(max(rival[class]*math.Pow(weightFactor, *stride), leastWeights[class]), mostWeights[class])
	if other, ok := data.fit(rival, s.Variance); ok && other.Evidence > m.Evidence+leastEvidence {
		m, s.Weights = other, rival
		*stride = min(max(strideGrowth**stride, -mostStride), mostStride)
	} else {
		*stride = -math.Copysign(1, *stride)
	}
	s.Variance = max(m.Variance, jitter)
	return m, true
}

// probes returns offsets along the directions in which the gradient is least sure. They
// go downhill, and start from part of the planned step, so that they may gain as well.
func (s *Search) probes(o *objective.Objective, count int, covariance *mat.SymDense, gradient, step []float64, limits []quadratic.HalfSpace) [][]float64 {
	dim, doubts := o.Dim(), quadratic.Decompose(covariance)
	var offsets [][]float64
	for j := range min(count, dim) {
		offsets = append(offsets, mat.Col(nil, dim-1-j, doubts.Vectors))
	}
	offsets = append(offsets, o.Directions(count-len(offsets))...)
	for _, u := range offsets {
		floats.Scale(-math.Copysign(probeLength*max(floats.Norm(step, 2), leastProbe*s.Radius), floats.Dot(u, gradient)), u)
		turnInward(u, limits)
		floats.AddScaled(u, probeAdvance, step)
	}
	return offsets
}

// turnInward reverses an offset if that keeps it better within the limits.
func turnInward(offset []float64, limits []quadratic.HalfSpace) {
	var forward, backward float64
	for _, h := range limits {
		along := floats.Dot(h.Normal, offset)
		forward, backward = forward+max(along-h.Offset, 0), backward+max(-along-h.Offset, 0)
	}
	if backward < forward {
		floats.Scale(-1, offset)
	}
}

// resize sets the radius after a step that gained a share of its promise.
func (s *Search) resize(share, length, risk float64) {
	shrunk := func(rate float64) float64 {
		return math.Exp(-rate * math.Pow(usualDim/float64(len(s.Centre.Point)), dimPower))
	}
	switch s.Missed = !(share > poor); {
	case share > good:
		s.Radius = max(shrunk(shrinkUnused)*s.Radius, growth*length)
	case !s.Missed:
		s.Radius = max(shrunk(shrinkUnused)*s.Radius, length)
	case risk > riskAfterMiss: // too few trials are to blame, more than the radius
		s.Radius = max(shrunk(shrinkMost)*s.Radius, shrunk(shrinkUnsure)*length)
	default:
		s.Radius = max(shrunk(shrinkMost)*s.Radius, shrunk(shrinkSure)*length)
	}
}

func (s *Search) try(o *objective.Objective, offsets [][]float64) ([]objective.Trial, error) {
	points := make([][]float64, len(offsets))
	for i, offset := range offsets {
		points[i] = o.Place(s.Metric, s.Centre.Point, offset)
	}
	trials, err := o.Evaluate(points...)
	if err != nil {
		return nil, err
	}
	s.Trials, s.Count = append(s.Trials, trials...), o.Count
	for _, t := range trials {
		if t.Failed() {
			s.Failed++
		}
	}
	if best := objective.Least(trials); best.Cost < s.Centre.Cost {
		s.Centre, s.Failed = best, 0
	}
	return trials, nil
}
