// Package model turns the command line's model flags into a learner.
package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

// The names of the models.
const (
	Auto         = "auto"
	Net          = "net"
	ConcaveNet   = "concave-net"
	Linear       = "linear"
	SparseLinear = "sparse-linear"
	FiniteLinear = "finite-linear"
	Logistic     = "logistic"
)

// Names lists them.
var Names = []string{Auto, Net, ConcaveNet, Linear, SparseLinear, FiniteLinear, Logistic}

// Spec is a choice of model. Zero values mean the defaults.
type Spec struct {
	Name       string
	Activation nets.Activation
	Width      int
	// Radius selects the paper's norm-bounded class, in the reward's own units.
	// Without it the class is looser, and actions and rewards are rescaled.
	Radius      float64
	Bias        bool
	Rule        learn.Rule
	Ensemble    int
	NoCurvature bool
	// Noisy drops the curvature and the clips, which assume exact labels.
	Noisy bool
	// Members holds the weight vectors of a finite class.
	Members [][]float64
}

// Rescaled reports whether the learner sees rescaled actions and rewards.
func (s Spec) Rescaled() bool { return s.Radius == 0 && s.Members == nil && s.Name != Logistic }

// Net returns the net of a model that is one.
func (s Spec) Net(dim int) (n nets.Net, isNet bool) {
	n = nets.Net{Dim: dim, Activation: s.Activation, Bias: s.Bias || s.Rescaled(), Radius: s.Radius}
	switch s.Name {
	case Linear, FiniteLinear:
		n.OutputRadius = s.Radius
	case SparseLinear:
		n.OutputRadius = cmp.Or(s.Radius, 8)
	case Net, ConcaveNet:
		n.Hidden, n.OutputRadius = []int{cmp.Or(s.Width, 16)}, 1
		if s.Rescaled() {
			n.Radius, n.OutputRadius = 4, 0
		}
		if s.Name == ConcaveNet {
			n.Concave, n.Activation = true, cmp.Or(s.Activation, nets.Softplus)
		}
		// An even activation is 1 where the input is 0, so it needs an offset.
		n.Bias = n.Bias || s.Activation == nets.Cos
	default:
		return n, false
	}
	return n, true
}

// Loss returns the paper's loss with the slope along v as well, which the corners
// give for nothing.
func (s Spec) Loss() learn.Loss {
	if s.Noisy {
		return learn.Loss{Reward: 1, BaseReward: 1, SlopeU: 1, SlopeV: 1}
	}
	bound := max(s.Radius, 1)
	if s.Rescaled() {
		bound = 4
	}
	loss := learn.PaperLoss(bound, bound*bound)
	// Curvatures grow with the square of the radius, and would drown the slopes.
	if loss.SlopeV, loss.Curvature = 1, 0.2/(bound*bound); s.NoCurvature {
		loss.Curvature = 0
	}
	return loss
}

func (s Spec) class(dim int) (*nets.Class, error) {
	switch {
	case !slices.Contains(Names, s.Name):
		return nil, fmt.Errorf("unknown model %q; choose from %v", s.Name, Names)
	case s.Width < 0 || s.Ensemble < 0 || s.Ensemble > 256 || !(s.Radius >= 0) || math.IsInf(s.Radius, 0):
		return nil, errors.New("the width and the radius must be finite and not negative, and an ensemble has at most 256 members")
	case s.Name == FiniteLinear && s.Members == nil:
		return nil, errors.New("a finite class needs --members, a table with a weight vector in each row")
	case s.Members != nil && s.Name != FiniteLinear && s.Name != Logistic:
		return nil, fmt.Errorf("--members goes with the models %s and %s", FiniteLinear, Logistic)
	case s.Name == Logistic:
		return nets.Logistic{Dim: dim, Radius: s.Radius}.Class()
	case s.Name == Auto:
		return nil, nil
	}
	n, _ := s.Net(dim)
	return n.Class()
}

// Apply sets the learner of a run. start, if it is not nil, holds a net's first weights.
func (s Spec) Apply(settings *violin.Settings, backend *engine.Backend, start *nets.Model) error {
	settings.Backend, settings.Learner = backend, nil
	class, err := s.class(settings.Dim)
	if class == nil {
		return err
	}
	online := learn.Settings{Rule: s.Rule, Loss: s.Loss(), Backend: backend}
	if settings.Rescale = s.Rescaled(); start != nil {
		class, online.Start, settings.Rescale = start.Class, start.Values, false
	}
	settings.Learner = func(seed uint64) (learn.Learner, error) {
		if s.Members != nil {
			models := make([]nets.Model, len(s.Members))
			for i, weights := range s.Members {
				models[i] = nets.Model{Class: class, Values: [][]float64{weights}}
			}
			return learn.NewFinite(models, online.Loss)
		}
		return ensemble(class, online, seed, s.Ensemble)
	}
	return nil
}

func ensemble(class *nets.Class, settings learn.Settings, seed uint64, size int) (learn.Learner, error) {
	var members []learn.Learner
	for i := range max(size, 1) {
		settings.Seed = seed + uint64(i)
		member, err := learn.NewOnline(class, settings)
		if err != nil {
			for _, made := range members {
				made.Close()
			}
			return nil, err
		}
		members = append(members, member)
	}
	if len(members) == 1 {
		return members[0], nil
	}
	return learn.NewEnsemble(members...)
}
