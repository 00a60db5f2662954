// Package modelspec turns the command line's model flags into a learner.
package modelspec

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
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

const (
	defaultWidth = 16
	// rescaledRadius bounds a row of weights when actions and rewards are about 1: a tanh
	// can then turn within a quarter of the range. A sparse linear model has one row for
	// all of the reward, and gets more.
	rescaledRadius, sparseRadius = 4, 8
	// curvatureWeight, over the squared radius, keeps curvatures from drowning the slopes.
	curvatureWeight = 0.2
	// maxEnsemble is far more members than pay, and bounds the time to make them.
	maxEnsemble = 256
)

// Spec is a choice of model. Zero values mean the defaults.
type Spec struct {
	Name       string
	Activation nets.Activation
	Width      int
	// Radius selects the paper's norm-bounded class, in the reward's own units.
	// Without it the class is looser, and actions and rewards are rescaled.
	Radius   float64
	Bias     bool
	Rule     learn.Rule
	Ensemble int
	// Paper selects the paper's loss exactly.
	Paper       bool
	NoCurvature bool
	// Noisy drops the curvature and the clips, which assume exact labels.
	Noisy bool
	// Members holds the weight vectors of a finite class.
	Members [][]float64
	// Start is a trained net to begin from, in the user's units.
	Start *nets.Fitted
}

// tuned reports whether anything is set that only a learner uses.
func (s Spec) tuned() bool {
	return s.Activation != "" || s.Width != 0 || s.Radius != 0 || s.Bias || s.Rule != "" || s.Ensemble != 0 ||
		s.Paper || s.NoCurvature || s.Noisy || s.Members != nil || s.Start != nil
}

// Over fills a user's choices in from a problem's. Choices that the default
// method has no use for, or needsLearner, select a net unless a model is named.
func (s Spec) Over(defaults Spec, needsLearner bool) Spec {
	switch {
	case s.Name != "":
	case s.Start != nil:
		s.Name = Net
	case s.Members != nil && defaults.Members == nil:
		s.Name = FiniteLinear
	case defaults.Name == Auto && (needsLearner || s.tuned()):
		s.Name = Net
	default:
		s.Name = defaults.Name
	}
	if s.Name == Auto || s.Start != nil {
		return s
	}
	if s.Radius, s.Noisy = cmp.Or(s.Radius, defaults.Radius), s.Noisy || defaults.Noisy; s.Name == defaults.Name {
		s.Activation = cmp.Or(s.Activation, defaults.Activation)
	}
	if s.Members == nil && (s.Name == FiniteLinear || s.Name == Logistic) {
		s.Members = defaults.Members
	}
	return s
}

func (s Spec) check(dim int) error {
	switch {
	case !slices.Contains(Names, s.Name):
		return fmt.Errorf("unknown model %q; choose from %v, or name a model's file", s.Name, Names)
	case s.Activation != "" && !slices.Contains(nets.Activations(), s.Activation):
		return fmt.Errorf("unknown activation %q; choose from %v", s.Activation, nets.Activations())
	case s.Rule != "" && s.Rule != learn.ExponentiatedGradient && s.Rule != learn.Adam:
		return fmt.Errorf("unknown learner %q; choose %s or %s", s.Rule, learn.ExponentiatedGradient, learn.Adam)
	case s.Width < 0 || s.Ensemble < 0 || s.Ensemble > maxEnsemble || !(s.Radius >= 0) || math.IsInf(s.Radius, 0):
		return fmt.Errorf("the width and the radius must be finite and not negative, and an ensemble has at most %d members", maxEnsemble)
	case s.Name == Auto && s.tuned():
		return errors.New("the model auto chooses its own classes and learner; name another model, or drop the flags that describe one")
	case s.Name == FiniteLinear && s.Members == nil:
		return errors.New("a finite class needs --members, a table with a weight vector in each row")
	case s.Members != nil && s.Name != FiniteLinear && s.Name != Logistic:
		return fmt.Errorf("--members goes with the models %s and %s", FiniteLinear, Logistic)
	}
	return s.checkStart(dim)
}

func (s Spec) checkStart(dim int) error {
	switch {
	case s.Start == nil:
	case s.Name != Net || s.Width != 0 || s.Radius != 0 || s.Ensemble > 1:
		return errors.New("a starting model sets the class, so it goes with no other model, width, radius or ensemble")
	case s.Start.Net.OutputActivation != "":
		return fmt.Errorf("the starting model ends in the activation %s, but the search needs a plain output", s.Start.Net.OutputActivation)
	case s.Start.Net.Dim != dim || s.Start.Net.Outputs > 1:
		return fmt.Errorf("the starting model has %d inputs and %d outputs, but the search needs %d and 1", s.Start.Net.Dim, max(s.Start.Net.Outputs, 1), dim)
	}
	return nil
}

// rescaled reports whether the learner sees rescaled actions and rewards.
func (s Spec) rescaled() bool { return s.Radius == 0 && s.Members == nil && s.Name != Logistic }

// net returns the net of a model that is one.
func (s Spec) net(dim int) (n nets.Net, isNet bool) {
	n = nets.Net{Dim: dim, Activation: s.Activation, Bias: s.Bias || s.rescaled(), Radius: s.Radius}
	switch {
	case s.Start != nil:
		given := s.Start.Net
		n.Hidden, n.Activation, n.Float64 = given.Hidden, given.Activation, given.Float64
	case s.Name == Linear || s.Name == FiniteLinear:
		n.OutputRadius, n.Bias = s.Radius, n.Bias && s.Members == nil
	case s.Name == SparseLinear:
		n.OutputRadius = cmp.Or(s.Radius, sparseRadius)
	case s.Name == Net || s.Name == ConcaveNet:
		if n.Hidden, n.OutputRadius = []int{cmp.Or(s.Width, defaultWidth)}, 1; s.rescaled() {
			n.Radius, n.OutputRadius = rescaledRadius, 0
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

// loss is the paper's with the slope along v as well, which the corners give for nothing.
func (s Spec) loss() learn.Loss {
	if s.Noisy {
		return learn.Loss{Reward: 1, BaseReward: 1, SlopeU: 1, SlopeV: 1}
	}
	bound := max(s.Radius, 1)
	if s.rescaled() {
		bound = rescaledRadius
	}
	loss := learn.PaperLoss(bound, bound*bound)
	if !s.Paper {
		loss.SlopeV, loss.Curvature = 1, curvatureWeight/(bound*bound)
	}
	if s.NoCurvature {
		loss.Curvature = 0
	}
	return loss
}

// Work returns about the number of operations in one of the learner's steps.
func (s Spec) Work(dim int) float64 {
	const usualHistory = 64
	n, isNet := s.net(dim)
	if !isNet || s.Members != nil {
		return 0
	}
	return 16 * usualHistory * float64(dim) * float64(append(slices.Clone(n.Hidden), 1)[0])
}

// Labels returns the choices for a journal to keep.
func (s Spec) Labels() map[string]string {
	labels := map[string]string{
		"model": s.Name, "activation": string(cmp.Or(s.Activation, "default")), "width": fmt.Sprint(cmp.Or(s.Width, defaultWidth)),
		"radius": fmt.Sprint(s.Radius), "bias": fmt.Sprint(s.Bias), "learner": string(cmp.Or(s.Rule, learn.ExponentiatedGradient)),
		"ensemble": fmt.Sprint(max(s.Ensemble, 1)), "paper": fmt.Sprint(s.Paper), "no curvature": fmt.Sprint(s.NoCurvature),
		"members": fmt.Sprint(len(s.Members)), "starting model": "none",
	}
	if s.Members != nil {
		labels["members' weights"] = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, s.Members)))
	}
	if s.Start != nil {
		labels["starting model"] = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, s.Start.Values)))
	}
	return labels
}
