package portfolio

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/search/guide"
	"github.com/violin/violin/internal/search/pool"
)

// The user's class has the first turn, and another whenever the queries have grown by restGrowth.
const restGrowth = 1.5

// guidedState is the search under the user's class.
type guidedState struct {
	Search  guide.State
	Due     int // the count of queries at which its next turn begins
	Resting bool
	Dropped bool // it cannot serve this problem
}

func (s *Search) guide() *guide.Search {
	return &guide.Search{State: &s.Guided.Search, Class: s.Class, Sign: s.Sign, Space: s.whole, Random: s.Random}
}

// showGuide gives the class a result.
func (s *Search) showGuide(r pool.Result) {
	if s.Class == nil || s.Guided.Dropped {
		return
	}
	g := s.guide()
	t := guide.Trial{Point: r.Point, Value: r.Reward - s.Domain.Penalty(r.Action)}
	if len(t.Point) != s.whole.Dim() || !slices.Equal(s.whole.Action(t.Point), r.Action) {
		t.Point = s.whole.Point(r.Action)
	}
	switch outputs := s.Class.Outputs(); {
	case r.Constrained() || len(s.Domain.Linear) > 0:
		s.Guided.Dropped = true
		s.Notice("the model is not used, since it says nothing of the constraints")
		return
	case r.Failed():
	case outputs == len(r.Residuals) && (g.Vector || g.Told == 0):
		g.Vector, t.Outputs = true, r.Residuals
	case outputs == 1 && !g.Vector:
		t.Outputs = []float64{s.Sign * r.Reward}
	case s.Opened: // an earlier result may lack its residuals
		s.fault = fmt.Errorf("the model has %d outputs, but the reply has %d residuals; it must give those, or one reward", outputs, len(r.Residuals))
	}
	g.Observe(t)
}

// guided reports whether it is the class's turn.
func (s *Search) guided() bool {
	g := &s.Guided
	if s.Class == nil || g.Dropped || g.Search.Told == 0 {
		return false
	}
	if g.Resting && s.Replies.Asked >= g.Due && g.Search.Told > g.Search.Fitted {
		g.Resting = false
		s.guide().Wake()
	}
	return !g.Resting
}

func (s *Search) stepGuided() (err error) {
	g := s.guide()
	failure := s.launch(func() pool.Job {
		for !s.Guided.Resting && err == nil {
			var point []float64
			if point, err = g.Next(); point == nil {
				s.Guided.Resting, s.Guided.Due = true, int(restGrowth*float64(s.Replies.Asked))+s.Pool.Workers
			} else if action := s.whole.Action(point); !s.taken(action) {
				return pool.Job{Action: action, Point: point}
			} else {
				g.Observe(guide.Trial{Point: point})
			}
		}
		return pool.Job{}
	})
	if err != nil {
		return err
	}
	return failure
}

// corrected returns where the class puts the optimum, given the true gradient at a point, or nil.
func (c *continuous) corrected(point, gradient []float64) ([]float64, error) {
	if c.Class == nil || c.Guided.Dropped || c.space != c.plain && slices.ContainsFunc(c.Units, func(f float64) bool { return f != 1 }) || c.Nested || !c.guide().Believed() {
		return nil, nil
	}
	return c.guide().Correct(point, gradient)
}
