package nets

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/finite"
)

// Policy chooses an action for each observation: a mean, plus Gaussian noise,
// clipped to the bounds.
//
// The mean is the output y of a net. Where an action has two finite bounds, it is
// their midpoint plus half their distance times tanh(y). A discrete action has an
// output for each of its values, and takes the value whose tanh(y) plus noise is highest.
type Policy struct {
	// Net needs an output for each continuous action, and for each value of a discrete one.
	Net Net
	// Class, if set, is the user's own in place of Net. Save cannot store it, but the
	// model from Engine can be saved.
	Class *Class
	// Values holds the parameters, as in Model.
	Values [][]float64
	// Low and High bound each action, and may be infinite. If both are nil, no
	// action has bounds.
	Low, High []float64
	// Sigma is the standard deviation of the noise, in units of half the distance
	// between the bounds where both are finite.
	Sigma float64
	// Discrete, unless it is nil, marks the actions that are whole numbers.
	Discrete []bool
}

func (p Policy) space() choice.Space {
	return choice.Space{Low: p.Low, High: p.High, Discrete: p.Discrete}
}

// scoring returns the continuous policy whose actions are the scores of this one's.
func (p Policy) scoring() (Policy, error) {
	if len(p.Low) != len(p.High) || (p.Low == nil) != (p.High == nil) {
		return p, fmt.Errorf("the policy is not valid: it has %d lower and %d upper bounds", len(p.Low), len(p.High))
	}
	if err := p.space().Check(); err != nil {
		return p, fmt.Errorf("the policy is not valid: %w", err)
	}
	if !p.space().Continuous() {
		p.Low, p.High = p.space().Bounds()
	}
	p.Discrete = nil
	return p, nil
}

// LinearPolicy returns the policy N(psi s, sigma^2 I) of the paper's Example 4.3,
// with psi = 0.
func LinearPolicy(observations, actions int, sigma float64) (Policy, error) {
	return Policy{Net: Net{Dim: observations, Outputs: actions, Float64: true}, Sigma: sigma}.zeroed()
}

// BoundedPolicy returns a two-layer tanh policy whose parameters are all 0.
func BoundedPolicy(observations, width int, low, high []float64, sigma float64) (Policy, error) {
	net := Net{Dim: observations, Hidden: []int{width}, Outputs: len(low), Bias: true, Float64: true}
	return Policy{Net: net, Low: slices.Clone(low), High: slices.Clone(high), Sigma: sigma}.zeroed()
}

func (p Policy) zeroed() (Policy, error) {
	class, err := p.Net.Class()
	if err != nil {
		return Policy{}, err
	}
	for _, shape := range class.function.Inputs()[1:] {
		p.Values = append(p.Values, make([]float64, shape.TotalSize()))
	}
	_, err = p.Mean()
	return p, err
}

// Mean checks the policy, and returns the model that gives its action without noise.
func (p Policy) Mean() (Model, error) {
	scoring, err := p.scoring()
	if err != nil {
		return Model{}, err
	}
	m, err := scoring.squashed()
	if err != nil || p.space().Continuous() {
		return m, err
	}
	m.Class, err = m.Class.then(p.choose)
	return m, err
}

// choose is choice.Space.Choose as a formula.
func (p Policy) choose(scores expr.Value) expr.Value {
	actions, first := make([]expr.Value, len(p.Low)), 0
	for i := range actions {
		count := p.space().Scores(i)
		if actions[i] = scores.Slice(0, first, first+count); p.Discrete[i] {
			highest := actions[i].Equal(actions[i].Max(0, expr.Keep))
			actions[i] = expr.Select(highest, scores.Graph().Vector(p.space().Values(i)...), p.High[i]).Min(0, expr.Keep)
		}
		first += count
	}
	return expr.Concat(0, actions[0], actions[1:]...)
}

func (p Policy) squashed() (Model, error) {
	m, err := p.unsquashed()
	if err != nil {
		return Model{}, fmt.Errorf("the policy is not valid: %w", err)
	}
	if p.Low == nil {
		return m, nil
	}
	middle, half, closed := make([]float64, len(p.Low)), make([]float64, len(p.Low)), make([]bool, len(p.Low))
	for i := range p.Low {
		if width, finite := p.halfWidth(i); finite {
			middle[i], half[i], closed[i] = p.Low[i]+width, width, true
		}
	}
	m.Class, err = m.Class.then(func(y expr.Value) expr.Value {
		g := y.Graph()
		mean := g.Vector(middle...).Add(g.Vector(half...).Mul(y.Tanh()))
		if !slices.Contains(closed, false) {
			return mean
		}
		return expr.Select(g.Const(tensor.New(tensor.WithBacking(closed))).Reshape(len(closed)), mean, y.Maximum(g.Vector(p.Low...)).Minimum(g.Vector(p.High...)))
	})
	return m, err
}

func (p Policy) unsquashed() (m Model, err error) {
	if m = (Model{p.Class, p.Values}); p.Class == nil {
		m, err = Fitted{Net: p.Net, Values: p.Values}.Model()
	} else {
		err = m.Check()
	}
	if err != nil {
		return m, err
	}
	shape := m.Class.function.Outputs()[0]
	switch {
	case len(shape) != 1:
		return m, fmt.Errorf("its output must be a vector of actions, not of shape %v", shape)
	case !(p.Sigma >= 0) || math.IsInf(p.Sigma, 0):
		return m, fmt.Errorf("sigma must be finite and not negative, not %v", p.Sigma)
	case p.Low != nil && len(p.Low) != shape[0]:
		return m, fmt.Errorf("it has %d outputs, but its lower and upper bounds call for %d", shape[0], len(p.Low))
	}
	return m, nil
}

func (p Policy) halfWidth(action int) (width float64, finite bool) {
	if action < 0 || action >= len(p.Low) || action >= len(p.High) || math.IsInf(p.High[action]-p.Low[action], 0) {
		return 1, false
	}
	return (p.High[action] - p.Low[action]) / 2, true
}

// Deviation returns the standard deviation of the noise in one action.
func (p Policy) Deviation(action int) float64 {
	width, _ := p.halfWidth(action)
	return p.Sigma * width
}

// Actor runs a policy on the CPU, for one goroutine at a time.
type Actor struct {
	policy  Policy // of the scores
	space   choice.Space
	dim     int
	program *engine.Program
	inputs  [][]float64
}

// Actor compiles the policy. The actor shares its Values.
func (p Policy) Actor() (*Actor, error) {
	scoring, err := p.scoring()
	if err != nil {
		return nil, err
	}
	mean, err := scoring.squashed()
	if err != nil {
		return nil, err
	}
	program, err := engine.Compile(mean.Class.function, nil)
	if err != nil {
		return nil, err
	}
	return &Actor{scoring, p.space(), mean.Class.Dim(), program, append([][]float64{nil}, p.Values...)}, nil
}

// Act returns the action for an observation. noise holds a standard normal draw for
// each output of the net, or is nil for none. The action is finite and within the bounds.
func (a *Actor) Act(observation, noise []float64) ([]float64, error) {
	if a == nil || a.program == nil {
		return nil, errors.New("the actor is nil or empty; make one with Policy.Actor")
	}
	if len(observation) != a.dim {
		return nil, fmt.Errorf("the policy takes observations of length %d, not %d", a.dim, len(observation))
	}
	a.inputs[0] = observation
	a.program.Seed(0) // so that the noise is all that is random
	outputs, err := engine.RunSlices(a.program, a.inputs...)
	if err != nil {
		return nil, err
	}
	action := outputs[0]
	if noise != nil && len(noise) != len(action) {
		return nil, fmt.Errorf("the policy has %d outputs, but the noise has length %d", len(action), len(noise))
	}
	for i := range action {
		if noise != nil {
			action[i] += a.policy.Deviation(i) * noise[i]
		}
		if a.policy.Low != nil {
			action[i] = min(max(action[i], a.policy.Low[i]), a.policy.High[i])
		}
		if !finite.All(action[i]) {
			return nil, fmt.Errorf("the policy has no finite action for the observation %.4g", observation)
		}
	}
	return a.space.Choose(action), nil
}
