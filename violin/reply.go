package violin

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/pool"
)

// Reply is all that an evaluation gives. A NaN or an infinity anywhere marks a failure. Each
// list must have the same length in all the replies that did not fail.
type Reply struct {
	// Reward is not read if there are Residuals.
	Reward float64
	// Residuals make the reward their sum of squares, and need Settings.Minimize.
	Residuals []float64
	// Inequalities hold where they are at most 0, and Equalities where they are 0.
	Inequalities, Equalities []float64
}

// ErrInfeasible says that no action met the constraints. The result then holds the one that came nearest.
var ErrInfeasible = errors.New("nothing feasible was found")

// settled returns a copy with its reward worked out, or with only a NaN if it failed.
func (r Reply) settled() Reply {
	if len(r.Residuals) > 0 {
		r.Reward = floats.Dot(r.Residuals, r.Residuals)
	}
	if !finite.All(r.Reward) || !finite.All(slices.Concat(r.Inequalities, r.Equalities)...) {
		return Reply{Reward: math.NaN()}
	}
	return Reply{r.Reward, slices.Clone(r.Residuals), slices.Clone(r.Inequalities), slices.Clone(r.Equalities)}
}

func (o Observation) reply() Reply { return Reply{o.Reward, o.Residuals, o.Inequalities, o.Equalities} }

// signed returns a result's reply as the methods take it.
func (s *Settings) signed(o Observation) pool.Reply {
	r := pool.Reply(o.reply())
	r.Reward *= s.sign()
	return r
}

// layout is the lengths of the lists in a run's replies.
type layout struct {
	known                               bool
	residuals, inequalities, equalities int
}

func layoutOf(r Reply) layout {
	return layout{!math.IsNaN(r.Reward), len(r.Residuals), len(r.Inequalities), len(r.Equalities)}
}

func (l layout) String() string {
	return fmt.Sprintf("%d residuals, %d inequalities and %d equalities", l.residuals, l.inequalities, l.equalities)
}

// admit returns an error unless a settled reply can join the run's.
func (l layout) admit(r Reply, minimize, learner bool) error {
	switch own := layoutOf(r); {
	case !own.known:
	case l.known && own != l:
		return fmt.Errorf("the reply has %v, but earlier ones had %v", own, l)
	case own.residuals > 0 && !minimize:
		return errors.New("the reply is a list of residuals, whose sum of squares can only be minimised; ask to minimize")
	case own.inequalities+own.equalities > 0 && learner:
		return errors.New("the reply has constraints, which only the default method takes")
	}
	return nil
}

// admit also takes the layout from the first reply.
func (o *Optimizer) admit(r Reply) error {
	s := &o.settings
	if err := o.layout.admit(r, s.Minimize, s.Learner != nil); err != nil || o.layout.known || math.IsNaN(r.Reward) {
		return err
	}
	if s.Certify != nil && pool.Reply(r).Constrained() {
		return errors.New("the reply has constraints, which a certificate does not allow for")
	}
	// Results from before the run may lack the constraints that now show.
	o.layout, o.best, o.searchBest = layoutOf(r), Observation{}, Observation{}
	for _, e := range o.earlier {
		o.consider(e)
	}
	return nil
}

// judged returns a result with its violation. That of one which lacks the run's constraints is infinite.
func (o *Optimizer) judged(x Observation) Observation {
	x.Violation = o.domain.Violation(x.Action, x.Inequalities, x.Equalities)
	if l := o.layout; l.known && (len(x.Inequalities) != l.inequalities || len(x.Equalities) != l.equalities) {
		x.Violation = math.Inf(1)
	}
	x.Infeasible = x.Violation > o.domain.Tolerance
	return x
}
