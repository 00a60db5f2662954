package portfolio

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/internal/search/bayesopt"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
	"github.com/violin/violin/internal/search/sqp"
)

// exploringRestarts descents from random starts must gain nothing before a search that explores ends.
const exploringRestarts = 3

// structureState is the search of a problem with residuals or constraints, which models each of
// those. With integers or choices, a Gaussian process takes turns with it to choose them.
type structureState struct {
	Constrained bool
	Lengths     [3]int        // of the lists in a reply
	Unread      []pool.Result // results that the descent has not seen
	Best        pool.Result
	Descent     *sqp.State
	Start       []float64 // the action that it began at
	Done        bool      // the scalar methods have taken over

	Results  []pool.Result // the latest, for the process
	Model    bayesopt.Search
	Deadline int // the count of queries at which its turn ends
	Idle     int // its turns since a gain
}

func lengths(r pool.Reply) [3]int {
	return [3]int{len(r.Residuals), len(r.Inequalities), len(r.Equalities)}
}

// showStructure keeps a result for the descent. The first with residuals or constraints begins it.
func (s *Search) showStructure(r pool.Result) {
	if s.Structure == nil && (r.Constrained() || len(r.Residuals) > 0 && !s.hasDiscrete()) {
		s.Structure = &structureState{}
	}
	if v := s.Structure; v != nil && !v.Done && s.keep(r) {
		v.Unread = append(v.Unread, r)
	}
}

// keep reports false for a result from before the run that lacks the lists of the others.
func (s *Search) keep(r pool.Result) bool {
	v := s.Structure
	if own := lengths(r.Reply); !r.Failed() && own != v.Lengths {
		if own == [3]int{} {
			return false
		}
		*v = structureState{Lengths: own, Constrained: v.Constrained || r.Constrained(), Descent: v.Descent, Start: v.Start}
	}
	if s.hasDiscrete() {
		v.Results = append(v.Results[max(0, len(v.Results)-objective.Memory):], r)
	}
	if !r.Failed() && (v.Best.Action == nil || s.beats(r, v.Best)) {
		v.Best, v.Idle = r, 0
	}
	return true
}

func (s *Search) beats(x, y pool.Result) bool {
	d := &s.Domain
	if a, b := d.Violation(x.Action, x.Inequalities, x.Equalities), d.Violation(y.Action, y.Inequalities, y.Equalities); max(a, b) > d.Tolerance {
		return a < b
	}
	return x.Reward-d.Penalty(x.Action) > y.Reward-d.Penalty(y.Action)
}

// admissible returns the nearest action that meets the linear constraints, where that can be found, or nil.
func (s *Search) admissible(action []float64) []float64 {
	d := &s.Domain
	if len(d.Linear) == 0 || slices.Contains(d.Log, true) || s.hasDiscrete() {
		return action
	}
	action, err := sqp.Project(action, d.Lower, d.Upper, s.linear())
	if err != nil {
		return nil
	}
	return action
}

func (s *Search) linear() (all []sqp.Linear) {
	for _, l := range s.Domain.Linear {
		all = append(all, sqp.Linear(l))
	}
	return all
}

func (s *Search) stepStructure() (more bool, err error) {
	v := s.Structure
	if s.hasDiscrete() && v.Descent == nil {
		return s.choose()
	}
	if v.Descent == nil {
		v.Descent, v.Start = &sqp.State{}, s.bestStart()
		if v.Best.Action != nil {
			v.Start = v.Best.Action
		}
	}
	more, err = s.descend()
	switch {
	case more || err != nil && !errors.Is(err, sqp.ErrTooLarge) && !errors.Is(err, sqp.ErrEmpty):
		return more, err
	case errors.Is(err, sqp.ErrTooLarge) && v.Constrained:
		return false, fmt.Errorf("constraints allow at most %d free real coordinates", sqp.MostCoordinates)
	case s.hasDiscrete():
		v.Descent, v.Deadline = nil, s.Replies.Asked+turnPerCoordinate*len(s.whole.Free())
		return true, nil
	case v.Constrained && err != nil:
		return false, err
	case v.Constrained || err == nil && v.Descent.Outcome == sqp.Converged:
		change, differs, err := s.repeatBest()
		if err != nil || !differs {
			return false, err
		}
		if v.Constrained {
			s.Replies.Kind, s.Replies.Deviation = replies.Noisy, change
			s.Notice("the replies are noisy, and under constraints they are not averaged: the result and its feasibility rest on one reply")
			return false, nil
		}
	}
	*v = structureState{Done: true}
	return true, nil
}

// repeatBest reports whether the best action's reply differs when it is asked again, and by how much the
// reward does. It first tries a point beside it, which usually shows that there is no noise.
func (s *Search) repeatBest() (change float64, differs bool, err error) {
	const step, unexplained = 1e-10, 1e-7 // shares of the way back to the first action, and of the change over that way
	best := s.Structure.Best
	if best.Action == nil || s.First == nil {
		return 0, false, nil
	}
	first, _ := s.Replies.Reward(s.First)
	limits := func(r pool.Reply) []float64 { return slices.Concat(r.Inequalities, r.Equalities) }
	near, err := s.Pool.Ask(domain.Moved(best.Action, step, domain.Moved(s.First, -1, best.Action)))
	if err != nil || near[0].Failed() || math.Abs(near[0].Reward-best.Reward) <= unexplained*math.Abs(first-best.Reward) &&
		slices.EqualFunc(limits(near[0]), limits(best.Reply), func(x, y float64) bool { return math.Abs(x-y) <= unexplained*max(1, math.Abs(x)) }) {
		return 0, false, err
	}
	again, err := s.Pool.Ask(best.Action)
	if err != nil || again[0].Failed() {
		return 0, false, err
	}
	return math.Abs(best.Reward - again[0].Reward), !replies.Same(best.Reward, again[0].Reward) || !slices.EqualFunc(limits(best.Reply), limits(again[0]), replies.Same), nil
}

// descend takes a step in the real coordinates.
func (s *Search) descend() (more bool, err error) {
	v, held, coordinates := s.Structure, s.Domain, domain.Plain
	held.Lower, held.Upper, held.Start = slices.Clone(held.Lower), slices.Clone(held.Upper), v.Start
	for i, integer := range held.Integer {
		if integer {
			held.Lower[i], held.Upper[i] = v.Start[i], v.Start[i]
		}
	}
	if held.Radius > 0 {
		coordinates = domain.Free
	}
	space, curved := domain.New(held, coordinates), slices.Contains(held.Log, true)
	search := sqp.Search{State: v.Descent, Start: space.Start, Lower: space.Lower, Upper: space.Upper, Tolerance: held.Tolerance, Width: s.Probes, Random: s.Random}
	if !curved {
		search.Linear = s.linear()
	}
	if s.Explore && !s.hasDiscrete() {
		search.Restarts = exploringRestarts
	}
	search.Query = func(points ...[]float64) ([]sqp.Reply, error) {
		actions := make([][]float64, len(points))
		for i, point := range points {
			actions[i] = space.Action(point)
		}
		all, err := s.Pool.Ask(actions...)
		models := make([]sqp.Reply, len(all))
		for i, reply := range all {
			r := pool.Result{Job: pool.Job{Action: actions[i]}, Reply: reply}
			s.book(r)
			s.showGuide(r)
			s.keep(r)
			models[i] = s.modelled(r, curved)
		}
		return models, err
	}
	for _, r := range v.Unread {
		if inside(r.Action, held.Lower, held.Upper) {
			if err := search.Observe(sqp.Trial{Point: space.Point(r.Action), Reply: s.modelled(r, curved)}); err != nil {
				return false, err
			}
		}
	}
	v.Unread = nil
	return search.Step()
}

func inside(action, lower, upper []float64) bool {
	for i, a := range action {
		if a < lower[i] || a > upper[i] {
			return false
		}
	}
	return true
}

// modelled returns a result as the descent takes it. On a log scale the linear constraints are curved, and join the others.
func (s *Search) modelled(r pool.Result, curved bool) sqp.Reply {
	reply := sqp.Reply{Cost: s.Domain.Penalty(r.Action), Residuals: r.Residuals, Inequalities: r.Inequalities, Equalities: r.Equalities}
	if len(r.Residuals) == 0 {
		reply.Cost -= r.Reward
	}
	if curved {
		reply.Inequalities, reply.Equalities = s.Domain.Sides(r.Action, r.Inequalities, r.Equalities)
	}
	return reply
}

// choose takes a step of the process over all the coordinates, and at the end of its turn hands the best point to a descent.
func (s *Search) choose() (more bool, err error) {
	v, whole := s.Structure, &subspace{Coordinates: s.whole.Free(), Base: s.whole.Start}
	hasReals := slices.ContainsFunc(whole.Coordinates, func(i int) bool { return !s.Domain.Integer[i] })
	if v.Unread = nil; s.Replies.Asked >= max(v.Deadline, 2*turnPerCoordinate*len(whole.Coordinates)) && v.Best.Action != nil {
		v.Idle, v.Deadline = v.Idle+1, s.Replies.Asked+turnPerCoordinate*len(whole.Coordinates)
		if v.Idle == 1 && hasReals && (v.Start == nil || !s.sameDiscrete(v.Start, v.Best.Action)) {
			v.Descent, v.Start, v.Unread = &sqp.State{}, v.Best.Action, []pool.Result{v.Best}
		}
		return v.Idle <= idleTurns, nil
	}
	s.Strays = nil
	var ended bool
	err = s.launch(func() pool.Job {
		var pending [][]float64
		for _, job := range append(s.Pool.Pending(), s.planned...) {
			pending = append(pending, job.Action)
		}
		job := pool.Job{Action: s.propose(&v.Model, v.Results, pending, nil)}
		if ended = job.Action == nil; !ended && !s.Pool.Loose() {
			s.planned = append(s.planned, job)
		}
		return job
	})
	s.planned = nil
	return !ended || len(s.Pool.Pending()) > 0, err
}

func (s *Search) sameDiscrete(x, y []float64) bool {
	for i, integer := range s.Domain.Integer {
		if integer && x[i] != y[i] {
			return false
		}
	}
	return true
}
