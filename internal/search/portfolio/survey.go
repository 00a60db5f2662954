package portfolio

import (
	"errors"
	"math"

	"github.com/violin/violin/internal/search/bayesopt"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
	"github.com/violin/violin/internal/search/trustregion"
)

const (
	// A budget is small if it is at most smallBudget, which is as long as a survey lasts.
	smallBudget = 64
	// A descent that gains nothing in so many steps waits, twice as long each time.
	descentPatience = 2
)

// Small reports whether a budget is too small to begin with differences.
func Small(budget int, d domain.Domain) bool {
	return budget <= smallBudget && surveyable(d)
}

// surveyable reports whether a domain is a box of a few real coordinates.
func surveyable(d domain.Domain) bool {
	var free int
	for i, low := range d.Lower {
		if low == d.Upper[i] {
			continue
		}
		if free++; d.Integer[i] || math.IsInf(d.Upper[i]-low, 1) {
			return false
		}
	}
	return 0 < free && free <= mostHandedOver
}

// surveyState is the opening for a small budget or a start on a plateau: a space-filling design,
// and then a Gaussian process. A local model descends from the best point for as long as that gains.
type surveyState struct {
	Subspace subspace
	Model    bayesopt.Search
	Descent  *trustregion.Search
	Due      int // the count of trials at which the descent goes on
	Wait     int // how long it last waited
	Misses   int
	Checked  bool // noise has been looked for
}

func (s *Search) beginSurvey() {
	v := subspace{Coordinates: s.whole.Free(), Base: s.whole.Start}
	for _, r := range s.Earlier[max(0, len(s.Earlier)-objective.Memory):] {
		point := s.whole.Point(r.Action)
		v.History.Add(objective.Trial{Point: v.restrict(point), Cost: cost(s.whole, point, r.Reward)})
		s.Replies.Remember(r.Action, r.Reward)
	}
	s.Survey, s.Surveyed, s.Continuous, s.continuous = &surveyState{Subspace: v, Due: 2*len(v.Coordinates) + 3}, true, nil, nil
}

func (s *Search) stepSurvey() (err error) {
	v := s.Survey
	g := s.grid(s.whole, &v.Subspace)
	switch {
	case g.Count == 0:
		_, err = g.Evaluate(v.Subspace.restrict(s.whole.Start))
	case g.Count >= leastForNoise && !v.Checked && s.Record.Action != nil:
		v.Checked, err = true, s.screen().Check(s.Record.Action)
	case g.Count >= v.Due && !g.Best.Failed() && s.uses(Local):
		err = v.descend(g.Objective)
	default:
		_, err = v.Model.Step(g)
	}
	if errors.Is(err, replies.ErrReclassified) {
		s.Survey = nil
	} else if g.Count >= len(s.Earlier)+smallBudget {
		for _, t := range g.Trials[min(len(s.Earlier), len(g.Trials)):] { // for the later models to collect
			action := s.whole.Action(v.Subspace.extend(t.Point))
			if reward, seen := s.Replies.Reward(action); seen {
				s.Strays = append(s.Strays, pool.Result{Job: pool.Job{Action: action}, Reply: pool.Reply{Reward: reward}})
			}
		}
		s.Survey = nil
	}
	return err
}

func (v *surveyState) descend(o *objective.Objective) error {
	if v.Descent != nil {
		v.Descent.Learn(o)
	}
	if v.Descent == nil || v.Descent.Centre.Cost > o.Best.Cost {
		v.Descent = trustregion.New(o, o.Best, 2*polishRadius, objective.NewMetric(o.Dim()))
		v.Descent.Steps, v.Descent.Landed = 1, o.Dim() // the design surrounds it
	}
	before := o.Best.Cost
	more, err := v.Descent.Step(o)
	if v.Misses++; o.Best.Cost < before {
		v.Misses, v.Wait = 0, v.Wait/2
	}
	if !more || v.Misses >= descentPatience*max(o.Width, 1) {
		v.Misses, v.Wait = 0, max(2*v.Wait, 2)
		v.Due = o.Count + v.Wait
	}
	return err
}
