package trustregion

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/objective"
)

// crowded is the share of its length within which a plan repeats a trial that is under way.
const crowded = 0.3

// flight is a trial under way, with what was expected of it if it is a plan.
type flight struct {
	Point                                 []float64
	Before, Promise, Length, Risk, Radius float64
}

// launch gives each free worker a trial, and waits for only one result. A worker gets the plan,
// unless another is already trying much the same, and then a probe.
func (s *Search) launch(o *objective.Objective) (more bool, err error) {
	s.Learn(o)
	dim := o.Dim()
	near, failed := s.neighbours(dim)
	var v *outlook
	if s.Steps++; len(near) > dim && s.Landed >= dim/2 {
		if v = s.look(o, near, failed); v == nil {
			return false, nil
		}
	}
	if err := o.Launch(func() []float64 { return s.next(o, v) }); err != nil || v == nil {
		return true, err
	}
	if s.Probes++; v.idle {
		s.rest(o, v)
	}
	s.adapt(v)
	return true, nil
}

func (s *Search) next(o *objective.Objective, v *outlook) []float64 {
	place := func(offset []float64) []float64 { return o.Place(s.Metric, s.Centre.Point, offset) }
	var f flight
	switch {
	case v == nil:
		u := o.Directions(1)[0]
		floats.Scale(s.Radius, u)
		turnInward(u, o.Limits(s.Metric, s.Centre.Point, s.Radius))
		f.Point = place(u)
	case !v.idle && !slices.ContainsFunc(s.Flying, func(f flight) bool {
		return floats.Distance(s.Metric.Offset(s.Centre.Point, f.Point), v.step, 2) < crowded*v.length
	}):
		f = flight{place(v.step), s.Centre.Cost, v.promise, v.length, v.risk, s.Radius}
	default:
		probes := s.probes(o, 2*o.Dim(), v.covariance, v.Gradient, v.step, v.limits)
		f.Point = place(slices.MaxFunc(probes, func(a, b []float64) int {
			return int(math.Copysign(1, s.room(a)-s.room(b)))
		}))
	}
	s.Flying = append(s.Flying, f)
	return f.Point
}

// room returns the distance from an offset to the nearest trial under way.
func (s *Search) room(offset []float64) float64 {
	least := math.MaxFloat64
	for _, f := range s.Flying {
		least = min(least, floats.Distance(s.Metric.Offset(s.Centre.Point, f.Point), offset, 2))
	}
	return least
}

// Learn takes in the trials that have ended since it last did, whoever made them.
func (s *Search) Learn(o *objective.Objective) {
	for _, t := range o.Trials[max(0, len(o.Trials)-(o.Count-s.Count)):] {
		s.Trials = append(s.Trials, t)
		at := slices.IndexFunc(s.Flying, func(f flight) bool { return slices.Equal(f.Point, t.Point) })
		if t.Cost < s.Centre.Cost && (at >= 0 || floats.Norm(s.Metric.Offset(s.Centre.Point, t.Point), 2) < 2*s.Radius) {
			s.Centre, s.Failed, s.Level = t, 0, 0
		}
		if at < 0 {
			continue
		}
		f := s.Flying[at]
		if s.Flying, s.Landed = slices.Delete(s.Flying, at, at+1), s.Landed+1; t.Failed() {
			if s.Failed++; s.Failed%o.Dim() == 0 {
				s.Radius /= 2
			}
		}
		if f.Promise > 0 {
			if t.Cost == f.Before {
				s.Level++
			}
			s.Probes, s.Idle, s.Radius = 0, 0, f.Radius
			s.resize((f.Before-t.Cost)/f.Promise, f.Length, f.Risk)
		}
	}
	s.Count = o.Count
}
