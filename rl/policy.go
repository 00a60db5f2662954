package rl

import (
	"cmp"
	"math"
	"slices"

	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/nets"
)

const (
	// defaultSigma is a new policy's noise, in halves of an action's range. It smooths the
	// return for the planner, and costs a good policy little.
	defaultSigma = 0.1
	// openBound is the size from which a bound only stands in for infinity.
	openBound = 1e9
)

// deepPolicy returns the default policy of Learn and Reinforce, with parameters of 0.
func (u *setup) deepPolicy() (nets.Policy, error) {
	p := u.netless()
	p.Net = nets.Net{Dim: u.spec.ObservationDim, Hidden: []int{u.Width, u.Width}, Outputs: len(scoring(p).Low), Activation: nets.SiLU, Bias: true, Float64: true}
	class, err := p.Net.Class()
	if err != nil {
		return p, err
	}
	for _, shape := range class.Function().Inputs()[1:] {
		p.Values = append(p.Values, make([]float64, shape.TotalSize()))
	}
	return p, nil
}

// shallowPolicy returns the default policy of Plan, with parameters of 0.
func (u *setup) shallowPolicy() (nets.Policy, error) {
	p := u.netless()
	if err := checkContinuous(p); err != nil {
		return p, err
	}
	return nets.BoundedPolicy(u.spec.ObservationDim, max(cmp.Or(u.given.Width, shallowWidth(u.spec))/2, 1), p.Low, p.High, p.Sigma)
}

// netless returns a policy that has only the environment's actions, and noise.
func (u *setup) netless() nets.Policy {
	p := nets.Policy{Low: slices.Clone(u.spec.ActionLow), High: slices.Clone(u.spec.ActionHigh), Sigma: defaultSigma}
	if !u.spec.actions().Continuous() {
		p.Discrete = slices.Clone(u.spec.Discrete)
	}
	for i := range p.Low {
		if p.Low[i] <= -openBound && p.High[i] > p.Low[i]/2 {
			p.Low[i] = math.Inf(-1)
		}
		if p.High[i] >= openBound && p.Low[i] < p.High[i]/2 {
			p.High[i] = math.Inf(1)
		}
	}
	return p
}

// scoring returns the continuous policy whose actions are the scores of those of p.
func scoring(p nets.Policy) nets.Policy {
	if p.Discrete != nil {
		p.Low, p.High = choice.Space{Low: p.Low, High: p.High, Discrete: p.Discrete}.Bounds()
		p.Discrete = nil
	}
	return p
}
