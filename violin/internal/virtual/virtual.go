// Package virtual maximises a model. That costs no queries, so it searches hard:
// from several starts at once, and along the direction of greatest curvature.
package virtual

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
)

const (
	// maxIterations bounds an ascent; the model changes again after the next round.
	maxIterations = 40
	// curvatureProducts Lanczos steps, to curvatureTolerance, give a rough top direction,
	// which is all that a start needs.
	curvatureProducts, curvatureTolerance = 8, 1e-3
	// stepFactor shortens a step that failed, and bounds the growth of one that did not.
	stepFactor = 4
	// leastMove, as a share of the reach, is too small to be worth a query.
	leastMove = 1e-4
)

// Planner holds the compiled derivatives of one class, on the back end that has its parameters.
type Planner struct {
	class         *nets.Class
	on            *engine.Backend
	dim           int
	gradient, hvp *engine.Program
	runner
}

// New compiles the derivatives of a class with a scalar output.
func New(class *nets.Class, on *engine.Backend) (*Planner, error) {
	p := &Planner{class: class, on: on, dim: class.Dim()}
	compile := func(f *engine.Function, err error) (*engine.Program, error) {
		if err != nil {
			return nil, err
		}
		return engine.Compile(f, on)
	}
	both, err := class.Function().ValueAndGrad(0)
	if err != nil {
		return nil, err
	}
	if p.gradient, err = compile(both.Batch(0)); err != nil {
		return nil, err
	}
	if p.hvp, err = compile(class.Function().HVP(0)); err != nil {
		return nil, err
	}
	return p, nil
}

// Use sets the model's parameters.
func (p *Planner) Use(values [][]float64) {
	if p.class.Function().Dtype() == tensor.Float32 {
		p.runner = inPrecisionOf[float32](values, p.runner)
	} else {
		p.runner = inPrecisionOf[float64](values, p.runner)
	}
}

// Follow makes the parameters whatever some arrays on the back end hold.
func (p *Planner) Follow(params []*engine.Array) {
	r, _ := p.runner.(*resident)
	if r == nil {
		r = &resident{on: p.on, dim: p.dim}
	}
	r.params, p.runner = params, r
}

// Close releases the planner's memory on its back end.
func (p *Planner) Close() {
	p.gradient.Close()
	if p.hvp.Close(); p.runner != nil {
		p.close()
	}
}

// Gradients returns the model's value and gradient at each point.
func (p *Planner) Gradients(points ...[]float64) (values []float64, gradients [][]float64, err error) {
	values, joined, err := p.gradients(p.gradient, slices.Concat(points...))
	return values, slices.Collect(slices.Chunk(joined, p.dim)), err
}

// Hessian returns the model's Hessian at a point.
func (p *Planner) Hessian(point []float64) lanczos.Operator { return p.hessian(p.hvp, point) }

// Goal is what to maximise: Scale times the model, less a penalty, over a set.
type Goal struct {
	Scale    float64
	Penalty  func(point []float64) float64
	Penalize func(gradient, point []float64)
	Project  func(point []float64)
	// Reach is a typical distance to move.
	Reach float64
}

// climber is one start's projected gradient ascent.
type climber struct {
	point, gradient []float64
	value, step     float64
	trial           []float64
}

// Maximize returns the best point found from the starts, and the goal's value
// there. It also starts on both sides of the first one, where a saddle would
// give gradient ascent no reason to move.
func (p *Planner) Maximize(goal Goal, random *rand.Rand, starts ...[]float64) ([]float64, float64, error) {
	starts = slices.Clone(starts)
	// A model with no finite Hessian here is searched from the given starts alone.
	if _, top, err := lanczos.Extremes(p.Hessian(starts[0]), domain.Gaussian(random, p.dim), curvatureProducts, curvatureTolerance); err == nil && top.Value > 0 {
		starts = append(starts, domain.Moved(starts[0], goal.Reach, top.Vector), domain.Moved(starts[0], -goal.Reach, top.Vector))
	}
	var all []*climber
	for _, start := range starts {
		c := &climber{point: slices.Clone(start), value: math.Inf(-1)}
		goal.Project(c.point)
		c.trial = c.point
		all = append(all, c)
	}
	for active, i := slices.Clone(all), 0; len(active) > 0 && i < maxIterations; i++ {
		trials := make([][]float64, len(active))
		for j, c := range active {
			trials[j] = c.trial
		}
		values, gradients, err := p.Gradients(trials...)
		if err != nil {
			return nil, 0, err
		}
		for j, c := range active {
			floats.Scale(goal.Scale, gradients[j])
			goal.Penalize(gradients[j], c.trial)
			c.advance(goal, goal.Scale*values[j]-goal.Penalty(c.trial), gradients[j])
		}
		active = slices.DeleteFunc(active, func(c *climber) bool { return c.trial == nil })
	}
	best := all[0]
	for _, c := range all {
		if c.value > best.value {
			best = c
		}
	}
	return best.point, best.value, nil
}

// advance judges the trial and proposes the next, with Barzilai and Borwein's
// step. The trial is nil once it would hardly move.
func (c *climber) advance(goal Goal, value float64, gradient []float64) {
	norm := floats.Norm(gradient, 2)
	switch {
	case !(value > c.value) || math.IsInf(value, 0) || !finite.All(norm):
		c.step /= stepFactor
	case c.gradient == nil:
		c.value, c.gradient, c.step = value, gradient, min(goal.Reach/norm, math.MaxFloat64)
	default:
		var moved, bent float64
		for i, x := range c.trial {
			s := x - c.point[i]
			moved, bent = moved+s*s, bent+s*(c.gradient[i]-gradient[i])
		}
		if c.step *= stepFactor; bent > 0 {
			c.step = min(c.step, moved/bent)
		}
		c.point, c.value, c.gradient = c.trial, value, gradient
	}
	if c.trial = nil; c.gradient != nil {
		trial := domain.Moved(c.point, c.step, c.gradient)
		if goal.Project(trial); floats.Distance(trial, c.point, 2) > leastMove*goal.Reach {
			c.trial = trial
		}
	}
}
