package violin

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/violin/internal/certify"
)

// Tolerances defines an approximate local maximum. A field that is 0 means 0.05.
// On a log scale they refer to the logarithm of a parameter.
type Tolerances struct {
	// Gradient bounds the gradient's norm, leaving out what presses on a constraint.
	Gradient float64
	// Curvature bounds the Hessian's top eigenvalue, over the directions that are free.
	Curvature float64
}

const defaultTolerance = 0.05

// Answer says whether a point is an approximate local maximum.
type Answer string

// The answers.
const (
	Yes          Answer = "yes"
	No           Answer = "no"
	Inconclusive Answer = "inconclusive"
)

// Interval holds a true value.
type Interval struct{ Low, High float64 }

// Certificate describes the reward, penalty included, at the best point of the
// search. With Minimize, it describes the reward's negative.
type Certificate struct {
	Action []float64
	Answer Answer
	// Gradient holds the gradient's norm, and Curvature the Hessian's top eigenvalue.
	Gradient, Curvature Interval
	// Confidence is the least probability that both do.
	Confidence float64
	Queries    int
}

func (s *Settings) certificateCost() int {
	cost := certify.Cost
	if s.Ball+s.Sphere == 0 && (s.Learner == nil || s.Dim <= certify.MostMeasured) {
		cost += certify.MeasureCost(min(s.Dim, certify.MostMeasured))
	}
	return cost
}

func (t *Tolerances) check(s *Settings) error {
	switch {
	case t == nil:
	case !(t.Gradient >= 0 && t.Curvature >= 0):
		return fmt.Errorf("the tolerances must not be negative, not %v and %v", t.Gradient, t.Curvature)
	case s.Budget <= s.certificateCost():
		return fmt.Errorf("a certificate takes up to %d queries, so the budget must be more than that", s.certificateCost())
	}
	return nil
}

// certify probes the best point of the search. The probes depend only on that
// point and the seed, so a resumed run finds them in the journal.
func (e evaluator) certify() (*Certificate, error) {
	if e.searchBest.Action == nil {
		return nil, nil
	}
	s, plain := &e.settings, domain.New(e.domain, domain.Plain)
	c := &Certificate{Action: slices.Clone(e.searchBest.Action), Confidence: certify.Confidence}
	check := certify.Check{
		Space: plain, Point: plain.Point(c.Action), Random: rand.New(rand.NewPCG(s.Seed, math.MaxUint64)),
		Oracle: func(points ...[]float64) ([]float64, error) {
			c.Queries += len(points)
			return e.probe(plain, points)
		},
	}
	g, h := cmp.Or(s.Certify.Gradient, defaultTolerance), cmp.Or(s.Certify.Curvature, defaultTolerance)
	err := check.ChooseStep(slices.Min(domain.New(e.domain, domain.Free).Unit()), g, h)
	if err != nil {
		return nil, err
	}
	if check.Model, err = e.localModel(&check); err != nil {
		return nil, err
	}
	gradient, curvature, err := check.Run()
	if err != nil {
		return nil, err
	}
	c.Gradient, c.Curvature, c.Answer = Interval(gradient), Interval(curvature), Inconclusive
	switch {
	case gradient.High <= g && curvature.High <= h:
		c.Answer = Yes
	case gradient.Low > g || curvature.Low > h:
		c.Answer = No
	}
	return c, nil
}

// localModel returns the best model at hand: differences in a few coordinates,
// the learner's, or none.
func (e evaluator) localModel(check *certify.Check) (certify.Model, error) {
	m := e.method
	if e.settings.certificateCost() > certify.Cost {
		var coordinates []int
		if e.settings.Dim > certify.MostMeasured && m.portfolio != nil {
			coordinates = m.portfolio.Coordinates()
		}
		return check.Measure(coordinates)
	}
	if m.rounds == nil || m.rounds.planner == nil {
		return certify.Model{}, nil
	}
	return certify.FromPlanner(m.rounds.planner, m.rounds.space, e.searchBest.Action, m.rounds.Unit)
}

// probe evaluates the points that the journal does not already hold.
func (e evaluator) probe(plain *domain.Space, points [][]float64) ([]float64, error) {
	rewards, index := make([]float64, len(points)), map[int]int{}
	var queries []Query
	for i, point := range points {
		action := plain.Action(point)
		if at := slices.IndexFunc(e.probes, func(o Observation) bool { return slices.Equal(o.Action, action) }); at >= 0 {
			rewards[i] = e.settings.sign() * e.probes[at].Reward
			continue
		}
		id := len(e.probes) + len(queries) + 1
		queries, index[id] = append(queries, Query{ID: id, Action: action}), i
	}
	if e.result.Queries+len(queries) > e.settings.Budget {
		return nil, fmt.Errorf("the certificate needs more of the budget; %d is enough", e.result.Queries+e.settings.certificateCost())
	}
	return rewards, e.evaluate(queries, func(q Query, reply Reply) error {
		r := newRecord(kindCertificate, q, reply)
		if err := e.journal.Append(r); err != nil {
			return err
		}
		probe := e.settings.screened(r.observation())
		e.probes, rewards[index[q.ID]] = append(e.probes, probe), e.settings.sign()*probe.Reward
		e.count(probe)
		return nil
	})
}
