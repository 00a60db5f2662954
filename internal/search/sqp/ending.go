package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/activeset"
	"github.com/violin/violin/internal/numeric/taylor"
)

const (
	// A plan is idle if it promises less than the share noGain of the total, or than rounding, or
	// than noiseShare of the noise, or if it and the last are shorter than noStep.
	noGain, rounding, noiseShare, noStep = 1e-10, 1e-15, 0.3, 1e-8
	// A plan that the radius cuts short has its promise scaled up to the radius openRadius.
	openRadius = 1e-3
	// Differences over checkLength are taken wherever they would divide a slope's variance by
	// checkWorth, in at most mostChecks rounds at one centre.
	checkLength, checkWorth, mostChecks = 1e-5, 100, 3
	// A gradient is small at the share sharp of its terms.
	sharp = 1e-3
	// A derivative is believed if its deviation is less than this share of it.
	believed = 0.1
	// A move by the coordinates' sizes has no effect if it changes the residuals by the share noEffect
	// of them. emptyPromise is a share of the total that a regular minimum does not promise.
	noEffect, emptyPromise = 1e-4, 1e-3
	// lastDigits is a share of a coordinate that is not resolved, and vanished such a share of the first total.
	lastDigits, vanished = 1e-7, 1e-10
)

// idle reports whether a plan is not worth a query.
func (d *descent) idle(p *plan, there Reply, promise float64, weights []float64, noise float64) bool {
	length, total := floats.Norm(p.step, 2), d.Centre.Total()
	if length == 0 {
		return true
	}
	if !d.Feasible(d.Centre.Reply) && there.Violation() < d.Centre.Violation()/2 {
		return false
	}
	if length > p.radius/2 {
		promise *= max(1, openRadius/p.radius)
	} else if length < noStep && d.Tiny {
		return true
	}
	scale := min(math.Abs(total), max(math.Abs(d.First-total), d.Steepest[cost], total-d.Centre.Cost))
	return !(promise > noGain*scale+rounding*math.Abs(total)+realGain*floats.Dot(weights, there.excesses())+noiseShare*noise)
}

// stationary reports whether the Lagrangian's slope in each coordinate is small beside its terms, is
// known to be, and stays so over a short difference. At a kink or under noise the models promise
// nothing too, but fail this.
func (d *descent) stationary(p *plan, u *doubt) bool {
	size, columns := floats.Norm(d.Centre.Residuals, 2), p.columns()
	doubts := u.along(p.binding()).covariance
	for j, slope := range p.gradient() {
		worst := math.Abs(slope)
		if u.measured {
			worst = max(worst, math.Sqrt(max(doubts.At(j, j), u.blur(u.sharpest(scaled(checkLength, axis(len(columns), j)))))))
		}
		if !(worst <= sharp*(d.Steepest[cost]+size*(2*columns[j]+size))) {
			return false
		}
	}
	return true
}

// fitted reports whether the residuals are as good as 0: no more than the centre's last digits explain.
// The minimum may lie at 0, so once the total has vanished those of the weakest unit will do.
func (d *descent) fitted(u *doubt) bool {
	var explained float64
	size, columns := floats.Norm(d.Centre.Residuals, 2), u.columns()
	for j, i := range u.free {
		if u.measured && !(math.Sqrt(u.covariance.At(j, j)) < believed*2*size*columns[j]) {
			columns[j] = 0
		}
		explained = math.Hypot(explained, columns[j]*d.Centre.Point[i]/u.units[i])
	}
	if d.Centre.Total() < vanished*d.First {
		explained = max(explained, slices.Min(columns))
	}
	return d.Steepest[cost] == 0 && size <= lastDigits*explained
}

// flat reports whether the reply has only residuals, and some direction has no effect on them to
// first order. That is the mark of a plateau, or of a fit in which two terms have merged or one has died
// out. Rounding can hide it from the Jacobian's rank, but then Gauss and Newton's step promises a gain.
func (p *plan) flat() bool {
	if p.parts[cost] != nil || p.parts[constraints] != nil {
		return false
	}
	_, hessian := p.objective(make([]float64, len(p.free)), p.centre)
	for j, a := range p.lengths {
		for k, b := range p.lengths[:j+1] {
			hessian.SetSym(j, k, a*b*hessian.At(j, k))
		}
	}
	squares := floats.Dot(p.centre.Residuals, p.centre.Residuals)
	gradient := mat.NewVecDense(len(p.free), floats.MulTo(make([]float64, len(p.free)), p.gradient(), p.lengths))
	var factor mat.Cholesky
	var step mat.VecDense
	if !activeset.Convex(hessian, -2*noEffect*noEffect*squares) || !factor.Factorize(hessian) || factor.SolveVecTo(&step, gradient) != nil {
		return true
	}
	return mat.Dot(gradient, &step)/2 > emptyPromise*squares
}

// check takes short differences in the directions that have none, and ends the descent once all have.
func (d *descent) check(p *plan, u *doubt, walled bool) (Outcome, error) {
	exact := d.fitted(u)
	stationary := exact || d.stationary(p, u)
	points := u.probes(p.rank, checkLength, checkWorth, p.step)
	if len(points) > 0 && d.Checks < mostChecks {
		d.Checks, d.Radius = d.Checks+1, max(d.Radius, openRadius)
		_, err := d.try(p.models, points)
		return Running, err
	}
	blind := p.parts == [parts]*taylor.Model{}
	if len(points) > 0 || walled || blind || !stationary || !d.Feasible(d.Centre.Reply) {
		return d.stall(p.models)
	}
	d.exact, d.flat = exact, !exact && p.flat()
	return Converged, nil
}

// stall ends a descent that has not converged, unless noise that the models do not know of may be why.
func (d *descent) stall(m *models) (Outcome, error) {
	if !d.noiseKnown(m) {
		return Running, d.measureNoise(m)
	}
	return d.ending(false), nil
}

func (d *descent) ending(converged bool) Outcome {
	switch {
	case !d.Feasible(d.Centre.Reply):
		return Infeasible
	case converged:
		return Converged
	}
	return Stalled
}

// strayed reports whether the search's best point is clearly better than the centre, and not
// just by its use of the tolerance.
func (d *descent) strayed() bool {
	gap := d.Centre.merit(d.Weights) - d.Best.merit(d.Weights)
	return !d.Feasible(d.Centre.Reply) || !d.exact && gap > realGain*max(math.Abs(d.Best.Total()), checkLength*d.Steepest[cost])
}
