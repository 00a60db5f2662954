// Package surface minimises the trend of a cost that noise or ripples hide. It is the
// response surface method (Box and Wilson, "On the Experimental Attainment of Optimum
// Conditions", 1951): sample a design about a centre, fit a quadratic by regression,
// and move to its minimum. The design takes the shape of the fit's contours, and
// shrinks only as fast as the regression locates that minimum.
package surface

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
)

const (
	// The design aims for a radius of so many times the error in the minimum's place, and
	// moveMargin times the last move. Ripples often fade as it shrinks, and noise never does.
	rippleMargin, noiseMargin, moveMargin = 2.5, 4.0, 2
	// Under noise a wider design is more precise for as long as a quadratic fits it. So the
	// margin's logarithm rises, by up to boldnessRate a step, while the lack of fit is below
	// bearableLack of the noise's variance, and falls otherwise.
	boldnessRate, bearableLack, leastMargin, mostMargin = 0.1, 0.8, 3.0, 32.0
	// The radius's logarithm goes resizingRate of the way there, but at most mostResizing, so that
	// most of the samples still count.
	resizingRate, mostResizing = 0.5, 0.25
	// mostDeviation is the greatest deviation along an axis, at which a design fills a box.
	mostDeviation = 0.5
	// narrowing is how much smaller a design starts again, if it spanned several optima.
	narrowing = 3
	// mostMove, as a share of the radius, keeps the centre among the samples.
	mostMove = 0.7
	// metricRate is how far the metric follows each fit's Hessian. A curvature counts as at
	// least leastCurvature of the typical one, and a slope as leastSlope of its size, however
	// much of them is error.
	metricRate, leastCurvature, leastSlope = 0.3, 0.3, 0.1
	// A sample halfDistance radii away has half the weight. Its variance grows with
	// weightPower of the distance, as a cubic term's does, and below leastWeight it is dropped.
	halfDistance, weightPower, leastWeight = 1.5, 6, 0.003
	// leastPairs leaves a residual to a design in one or two coordinates.
	leastPairs = 3
	// A design also has a pair for every samplesPerPair that are kept. Fewer would hardly
	// change the fit, and so the fits' time grows only in proportion to the samples.
	samplesPerPair = 40
	// mostSamples bounds the samples that are kept, and so the time of a step.
	mostSamples = 3000
)

// Sample is a trial of the design.
type Sample struct {
	objective.Trial
	AtCentre bool
}

// Search is the state of one search.
type Search struct {
	Centre []float64
	// Optimum is the fit's minimum, or nil if there is none to give.
	Optimum []float64
	Failing bool // a trial of the last design did
	// Scale is the deviation of each offset of the design.
	Scale    float64
	Widest   float64 // a bound on it, or 0
	Metric   objective.Metric
	Samples  []Sample
	Ridges   [2]float64
	Steps    int
	Boldness float64 // the logarithm of the margin under noise, over its first value
	// Misfit is the fit's residual as a share of how much it varies over the design.
	Misfit float64
}

// New starts a search.
func New(centre []float64, scale float64, metric objective.Metric) *Search {
	return &Search{Centre: centre, Scale: scale, Metric: metric, Ridges: [2]float64{firstRidge, firstRidge}, Misfit: 1}
}

// Narrowed starts a search about another centre, with a design that stays smaller than this one.
func (s *Search) Narrowed(centre []float64) *Search {
	next := New(centre, s.Scale/narrowing, s.Metric)
	next.Samples, next.Widest = s.Samples, next.Scale
	return next
}

// Radius returns the length of the design's offsets.
func (s *Search) Radius() float64 { return s.Scale * math.Sqrt(float64(len(s.Centre))) }

// Step samples a design in one round, and moves.
func (s *Search) Step(o *objective.Objective) error {
	points, centres := s.design(o)
	trials, err := o.Evaluate(points...)
	if err != nil {
		return err
	}
	s.Steps++
	for i, t := range trials {
		if !t.Failed() {
			s.Samples = append(s.Samples, Sample{t, i < centres})
		}
	}
	s.Failing = slices.ContainsFunc(trials, objective.Trial.Failed)
	if lost := centres > 0 && trials[0].Failed(); lost || objective.Least(trials[centres:]).Failed() {
		s.retreat(o, trials, lost)
		return nil
	}
	rows := s.rows()
	if len(rows) < 2*o.Dim()+sharedTerms {
		return nil
	}
	f, ok := fit(rows, &s.Ridges, o.Noise)
	if !ok {
		s.Ridges = [2]float64{mostRidge, mostRidge}
		return nil
	}
	step := s.plan(o, f)
	next := o.Clip(s.Metric.Point(s.Centre, floats.ScaleTo(make([]float64, len(step)), s.Scale, step)))
	if s.Optimum = next; s.Failing { // the next centre may fail too
		s.Optimum = s.Centre
	}
	s.Centre = next
	s.reshape(o, f, floats.Norm(step, 2))
	return nil
}

// plan returns the offset, in units of the scale, of the fit's minimum among the samples.
func (s *Search) plan(o *objective.Objective, f *regression) []float64 {
	q, radius := f.quadratic(), math.Sqrt(float64(o.Dim()))
	// Where the fit is flat or bends down by chance, it must not send the centre far.
	for i := range o.Dim() {
		q.Hessian.SetSym(i, i, q.Hessian.At(i, i)+f.slopeError()/radius)
	}
	limits := o.Limits(s.Metric, s.Centre, s.Radius())
	for i := range limits {
		limits[i].Offset /= s.Scale
	}
	return q.Minimize(mostMove*radius, limits)
}

// reshape fits the design to the regression, after a move of some length.
func (s *Search) reshape(o *objective.Objective, f *regression, moved float64) {
	q, radius, doubt := f.quadratic(), math.Sqrt(float64(o.Dim())), f.slopeError()
	margin, change := rippleMargin, mostResizing
	if o.Noise > 0 {
		s.Boldness += boldnessRate * min(max(math.Log(bearableLack/f.lack), -1), 1)
		s.Boldness = min(max(s.Boldness, math.Log(leastMargin/noiseMargin)), math.Log(mostMargin/noiseMargin))
		margin = noiseMargin * math.Exp(s.Boldness)
	}
	// An error in the slope moves the minimum by that error over this curvature. A slope that
	// remains, as at a bound, holds the minimum in place as a curvature does.
	slope := floats.Norm(q.Gradient, 2)
	if curvature := max(mat.Trace(q.Hessian)/float64(o.Dim()), 0) + max(slope-doubt, leastSlope*slope)/radius; curvature > 0 {
		wanted := math.Hypot(margin*doubt/curvature, moveMargin*moved) / radius
		change = min(max(resizingRate*math.Log(wanted), -mostResizing), mostResizing)
		s.Misfit = f.deviation / (curvature * radius)
	}
	widest := mostDeviation * o.Extent()
	s.Scale = min(s.Scale*math.Exp(change), widest, cmp.Or(s.Widest, widest))
	s.Metric = s.Metric.Adapted(q.Hessian, (leastCurvature*mat.Norm(q.Hessian, 2)+doubt)/radius, metricRate).Confined(widest / s.Scale)
}

// retreat follows a design whose centre failed, or all of whose other points did.
func (s *Search) retreat(o *objective.Objective, trials []objective.Trial, centreFailed bool) {
	if s.Scale /= 2; centreFailed {
		if slices.Equal(s.Optimum, s.Centre) {
			s.Optimum = nil
		}
		s.Centre = o.Best.Point
		if best := objective.Least(trials); !best.Failed() {
			s.Centre = best.Point
		}
	}
}

// design returns pairs of points on either side of the centre, along random orthogonal
// directions. The centre comes first, unless noise would hide what it tells and it is unlikely to fail.
func (s *Search) design(o *objective.Objective) (points [][]float64, centres int) {
	pairs := max(o.Dim(), leastPairs, o.Width/2, len(s.Samples)/samplesPerPair)
	if o.Noise == 0 || s.Failing {
		centres = 1
	}
	points = slices.Repeat([][]float64{s.Centre}, centres)
	for _, u := range o.Directions(pairs) {
		length := s.Scale * floats.Norm(domain.Gaussian(o.Random, o.Dim()), 2)
		for _, side := range []float64{length, -length} {
			points = append(points, o.Place(s.Metric, s.Centre, floats.ScaleTo(make([]float64, len(u)), side, u)))
		}
	}
	return points, centres
}

// rows weighs the samples by their distance, and forgets those that hardly count.
func (s *Search) rows() (rows []row) {
	kept := s.Samples[:0]
	for _, t := range s.Samples[max(0, len(s.Samples)-mostSamples):] {
		offset := s.Metric.Offset(s.Centre, t.Point)
		weight := 1 / (1 + math.Pow(floats.Norm(offset, 2)/(halfDistance*s.Radius()), weightPower))
		if floats.Scale(1/s.Scale, offset); weight > leastWeight {
			kept, rows = append(kept, t), append(rows, row{offset, t.Cost, weight, t.AtCentre})
		}
	}
	s.Samples = kept
	return rows
}
