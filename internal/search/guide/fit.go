package guide

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
)

const (
	// A fit has at most mostIterations, and ends once one gains under the share leastProgress.
	mostIterations, leastProgress = 60, 1e-4
	// The damping, as a share of the mean curvature, starts at firstDamping and stays within the others.
	leastDamping, firstDamping, mostDamping = 1e-14, 1e-2, 1e6
	// exact is a misfit that leaves nothing to fit, even in a float32's digits.
	exact = 1e-6
	// restarts random starts are tried while a class of up to mostIdentified unknowns does not fit.
	restarts = 8
)

// sample is the history as a weighted least-squares problem.
type sample struct {
	Class
	actions          [][]float64
	targets, weights []float64 // for each output at each action
	centred          bool      // a constant is fitted too, as it does not move the optimum
	variation        float64   // the norm of the errors of a constant alone
}

// sample weighs each result down by how far it lies below the best, so that a class which is
// only nearly right is right where that matters.
func (s *Search) sample() *sample {
	d, best := &sample{Class: s.Class, centred: !s.Vector}, s.Best.Value
	var gaps []float64
	for _, t := range s.Trials {
		if gaps = append(gaps, best-t.Value); s.Vector {
			gaps[len(gaps)-1] = floats.Norm(t.Outputs, 2)
		}
	}
	typical := slices.Sorted(slices.Values(gaps))[len(gaps)/2]
	for i, t := range s.Trials {
		weight := 1.0
		if typical > 0 {
			weight = typical / (gaps[i] + typical)
		}
		d.actions, d.targets = append(d.actions, s.Space.Action(t.Point)), append(d.targets, t.Outputs...)
		d.weights = append(d.weights, slices.Repeat([]float64{weight}, len(t.Outputs))...)
	}
	d.variation = floats.Norm(d.weigh(slices.Clone(d.targets)), 2)
	return d
}

// weigh turns errors into weighted ones in place, less their mean if a constant is fitted.
func (d *sample) weigh(errors []float64) []float64 {
	if floats.Mul(errors, d.weights); d.centred {
		floats.AddScaled(errors, -floats.Dot(errors, d.weights)/floats.Dot(d.weights, d.weights), d.weights)
	}
	return errors
}

// errors returns the weighted errors of a model, and their norm as a share of the variation.
func (d *sample) errors(theta []float64) (errors []float64, misfit float64, err error) {
	if errors, err = d.Predict(theta, d.actions); err != nil {
		return nil, 0, err
	}
	floats.Sub(errors, d.targets)
	if misfit = floats.Norm(d.weigh(errors), 2) / d.variation; !finite.All(misfit) {
		misfit = math.Inf(1)
	}
	return errors, misfit, nil
}

// linearised is the Jacobian of the weighted errors in the scaled unknowns, with its smaller Gram matrix.
type linearised struct {
	jacobian *mat.Dense
	gram     mat.SymDense
	wide     bool
	mean     float64 // of the Gram matrix's diagonal
}

// linearise returns nil if the Jacobian is zero or not finite.
func (d *sample) linearise(theta []float64) (*linearised, error) {
	elements, err := d.Jacobian(theta, d.actions)
	if err != nil {
		return nil, err
	}
	l := &linearised{jacobian: mat.NewDense(len(d.targets), len(theta), elements), wide: len(d.targets) < len(theta)}
	column := make([]float64, len(d.targets))
	for j, scale := range d.Scales() {
		floats.Scale(scale, d.weigh(mat.Col(column, j, l.jacobian)))
		l.jacobian.SetCol(j, column)
	}
	if l.wide {
		l.gram.SymOuterK(1, l.jacobian)
	} else {
		l.gram.SymOuterK(1, l.jacobian.T())
	}
	if l.mean = l.gram.Trace() / float64(l.gram.SymmetricDim()); !finite.All(l.mean) || l.mean == 0 {
		return nil, nil
	}
	return l, nil
}

// solve returns the damped least-squares solution of Jacobian x = b, or nil.
func (l *linearised) solve(b []float64, damping float64) []float64 {
	damped := mat.NewSymDense(l.gram.SymmetricDim(), nil)
	damped.CopySym(&l.gram)
	for i := range damped.SymmetricDim() {
		damped.SetSym(i, i, damped.At(i, i)+damping*l.mean)
	}
	var factor mat.Cholesky
	if !factor.Factorize(damped) {
		return nil
	}
	var between, x mat.VecDense
	if right := mat.NewVecDense(len(b), b); l.wide {
		_ = factor.SolveVecTo(&between, right) // it only warns of the condition, and the caller tests the step
		x.MulVec(l.jacobian.T(), &between)
	} else {
		between.MulVec(l.jacobian.T(), right)
		_ = factor.SolveVecTo(&x, &between)
	}
	return x.RawVector().Data
}

// descend is the Levenberg-Marquardt method. Where the data leave a choice, it moves the least.
func (d *sample) descend(theta []float64) (fitted []float64, misfit float64, err error) {
	errors, misfit, err := d.errors(theta)
	damping := firstDamping
	for i := 0; err == nil && i < mostIterations && misfit > exact*exact && !math.IsInf(misfit, 1); i++ {
		l, err := d.linearise(theta)
		if l == nil {
			return theta, misfit, err
		}
		before := misfit
		for ; misfit == before && damping <= mostDamping; damping *= 5 {
			step := l.solve(errors, damping)
			if step == nil {
				continue
			}
			floats.Mul(step, d.Scales())
			next := domain.Moved(theta, -1, step)
			nextErrors, nextMisfit, err := d.errors(next)
			if err != nil {
				return nil, 0, err
			} else if nextMisfit < misfit {
				theta, errors, misfit, damping = next, nextErrors, nextMisfit, max(damping/50, leastDamping)
			}
		}
		if misfit > (1-leastProgress)*before {
			break
		}
	}
	return theta, misfit, err
}

// fit follows the leader: it takes the model that fits all the results best. Of those that fit
// exactly, it prefers the one that is reached from the user's own.
func (s *Search) fit() (err error) {
	d := s.sample()
	if s.Fitted = s.Told; d.variation == 0 {
		return nil
	}
	if s.Class.Online() {
		return s.learn(d)
	}
	starts := [][]float64{s.Prior, s.Theta}
	for i := 0; i < restarts && len(s.Prior) <= mostIdentified; i++ {
		move := domain.Gaussian(s.Random, len(s.Prior))
		floats.Mul(move, s.Class.Scales())
		starts = append(starts, domain.Moved(s.Prior, []float64{1, 0.3, 1, 3}[i%4], move))
	}
	s.Misfit = math.Inf(1)
	for i := 0; i < len(starts) && s.Misfit > exact; i++ {
		theta, misfit, err := d.descend(starts[i])
		if err != nil {
			return err
		} else if misfit < (1-clearlyBetter)*s.Misfit {
			s.Theta, s.Misfit = theta, misfit
		}
	}
	return nil
}

// clearlyBetter is the share by which a fit must beat one that lies nearer the user's model.
const clearlyBetter = 0.1

// learn takes the online learner's steps, on the results less the constant that the model misses.
func (s *Search) learn(d *sample) error {
	shift, err := d.Predict(s.Theta, d.actions)
	if err != nil {
		return err
	}
	floats.Sub(shift, d.targets)
	targets := slices.Clone(d.targets)
	floats.AddConst(floats.Sum(shift)/float64(len(shift)), targets)
	theta, err := s.Class.Learn(s.Theta, d.actions, targets)
	if err != nil || !finite.All(theta...) {
		return err
	}
	s.Theta = theta
	_, s.Misfit, err = d.errors(theta)
	return err
}

// doubtful returns a random change of the unknowns that the results so far say least about.
func (s *Search) doubtful() ([]float64, error) {
	const damping = 1e-6
	move := domain.Gaussian(s.Random, len(s.Theta))
	if !s.Class.Online() {
		l, err := s.sample().linearise(s.Theta)
		if err != nil {
			return nil, err
		} else if l != nil {
			var seen mat.VecDense
			seen.MulVec(l.jacobian, mat.NewVecDense(len(move), move))
			if known := l.solve(seen.RawVector().Data, damping); known != nil {
				floats.Sub(move, known)
			}
		}
	}
	floats.Scale(1/floats.Norm(move, 2), move)
	floats.Mul(move, s.Class.Scales())
	return move, nil
}
