// Package certify bounds a reward's gradient and top curvature at a point, from a
// model and a fixed number of fresh probes of the model's error.
//
// With u and v standard normal, a slope's error is normal with the variance of
// the squared gradient error, and a curvature's error has the mean square of the
// squared Frobenius error. Neither law depends on the dimension. The probes are finite
// differences, so the bounds are widened by an estimate of those differences' own error.
package certify

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/search/domain"
)

const (
	// Probes is the number of probes, of four queries each.
	Probes = 40
	// Cost is the queries of ChooseStep and Run.
	Cost = 4 * (rungs + Probes + doubled)
	// Confidence is the least probability that all the bounds hold together.
	Confidence = 0.95
	// risk is that of each of the four tails that they rest on.
	risk = (1 - Confidence) / 4
)

// Interval holds a true value.
type Interval struct{ Low, High float64 }

// Check is one certificate in the making. Its space has Plain coordinates.
type Check struct {
	Space  *domain.Space
	Oracle domain.Oracle
	Random *rand.Rand
	Point  []float64
	Step   float64
	Model  Model
}

// Run returns the bounds on the gradient's norm and on the top eigenvalue.
func (c *Check) Run() (gradient, curvature Interval, err error) {
	g := c.geometry()
	probes := c.draw()
	rewards, err := c.evaluate(probes)
	if err != nil {
		return gradient, curvature, err
	}
	unknown := math.Inf(1)
	if math.IsNaN(floats.Sum(rewards)) { // leaving out the probes that failed would bias the rest
		return Interval{0, unknown}, Interval{-unknown, unknown}, nil
	}
	var slopes, slopeErrors, curvatureErrors []float64
	for i, p := range probes[:Probes] {
		alongU, alongV, bend := p.Labels(rewards[4*i:])
		product, err := g.measurable(p.V)
		if err != nil {
			return gradient, curvature, err
		}
		slopes = append(slopes, alongU+floats.Dot(g.pull, p.U), alongV+floats.Dot(g.pull, p.V))
		slopeErrors = append(slopeErrors, alongU-floats.Dot(g.gradient, p.U), alongV-floats.Dot(g.gradient, p.V))
		curvatureErrors = append(curvatureErrors, bend-floats.Dot(p.U, product))
	}
	own := ownError(probes, rewards)
	miss := normalScale(slopeErrors).High + own.slope
	size, constrained := g.constrain(miss)
	gradient = Interval{max(0, size-miss), size + miss}
	// The slopes also bound the whole gradient directly, whatever the model is worth.
	direct := normalScale(slopes)
	if gradient.High = min(gradient.High, direct.High+own.slope); !constrained {
		gradient.Low = min(max(gradient.Low, direct.Low-own.slope), gradient.High)
	}
	top, slack, err := g.top(c.Random, miss)
	slack += own.curvature + floats.Norm(curvatureErrors, 2)/math.Sqrt(Probes*leastMeanSquare(Probes))
	return gradient, Interval{top - slack, top + slack}, err
}

// normalScale bounds the deviation of centred normal samples, by the chi-squared law.
func normalScale(samples []float64) Interval {
	law, norm := distuv.ChiSquared{K: float64(len(samples))}, floats.Norm(samples, 2)
	return Interval{norm / math.Sqrt(law.Quantile(1-risk)), norm / math.Sqrt(law.Quantile(risk))}
}

// leastMeanSquare returns a level that the mean of n values of (u'Ev)^2 / |E|^2
// falls below with at most the risk. It is Chernoff's bound for E of rank one,
// where the Laplace transform E (1 + 2t z^2)^(-1/2) is greatest.
func leastMeanSquare(n int) (level float64) {
	const step = 0.005
	for t := 0.05; t < 20; t *= 1.1 {
		var transform float64
		for z := step / 2; z < 9; z += step {
			transform += 2 * step * distuv.UnitNormal.Prob(z) / math.Sqrt(1+2*t*z*z)
		}
		level = max(level, (math.Log(risk)/float64(n)-math.Log(transform))/t)
	}
	return level
}

// geometry is the model at the point, with the penalty and the constraints.
type geometry struct {
	*Check
	gradient []float64 // the model's
	pull     []float64 // the penalty's part of the total gradient
	held     []int     // coordinates that are surely pressed against a bound
	normal   []float64 // the unit normal of a sphere that holds the point, or nil
	inward   float64   // how that sphere's bend lowers every curvature along it
}

func (c *Check) geometry() *geometry {
	g := &geometry{Check: c, gradient: c.Model.Gradient, pull: make([]float64, len(c.Point))}
	if g.gradient == nil {
		g.gradient = make([]float64, len(c.Point))
	}
	c.Space.Penalize(g.pull, c.Point)
	if _, sphere := c.Space.Radius(); sphere {
		g.holdOnSphere(g.gradient)
	}
	return g
}

func (g *geometry) holdOnSphere(gradient []float64) {
	radius := floats.Norm(g.Point, 2)
	g.normal = floats.ScaleTo(make([]float64, len(g.Point)), 1/radius, g.Point)
	g.inward = floats.Dot(gradient, g.normal) / radius
}

// measurable is the model's Hessian as probes see it.
func (g *geometry) measurable(v []float64) ([]float64, error) {
	product := make([]float64, len(v))
	if g.Model.Hessian != nil {
		var err error
		if product, err = g.Model.Hessian(v); err != nil {
			return nil, err
		}
	}
	floats.AddScaled(product, -g.inward, v)
	return product, nil
}

// constrain returns the norm of the model's total gradient without the parts that
// press on a constraint, and whether any constraint is met.
func (g *geometry) constrain(miss float64) (norm float64, constrained bool) {
	total, near := domain.Moved(g.gradient, 1, g.pull), 1e-6
	for i, x := range g.Point {
		low, high := x <= g.Space.Lower[i]+near*g.Step, x >= g.Space.Upper[i]-near*g.Step
		constrained = constrained || low || high
		if low && total[i] < 0 || high && total[i] > 0 || g.Space.Fixed(i) {
			if math.Abs(total[i]) > miss || g.Space.Fixed(i) {
				g.held = append(g.held, i)
			}
			total[i] = 0
		}
	}
	radius, sphere := g.Space.Radius()
	if outward := floats.Dot(total, g.Point) / radius; radius > 0 && floats.Norm(g.Point, 2) > radius*(1-near) {
		if constrained = !sphere; !sphere && outward > miss {
			g.holdOnSphere(total)
		}
		if sphere || outward > 0 {
			floats.AddScaled(total, -outward/radius, g.Point)
		}
	}
	return floats.Norm(total, 2), constrained
}

// top returns the model's top eigenvalue over the free directions, and its error.
func (g *geometry) top(random *rand.Rand, miss float64) (value, slack float64, err error) {
	// free removes the other directions from v.
	free := func(v []float64) []float64 {
		v = slices.Clone(v)
		for _, i := range g.held {
			v[i] = 0
		}
		if g.normal != nil {
			floats.AddScaled(v, -floats.Dot(v, g.normal), g.normal)
		}
		return v
	}
	start := free(domain.Gaussian(random, len(g.Point)))
	if floats.Norm(start, 2) < 1e-9 {
		return math.Inf(-1), 0, nil
	}
	_, top, err := lanczos.Extremes(func(v []float64) ([]float64, error) {
		product, err := g.measurable(free(v))
		if err != nil {
			return nil, err
		}
		g.Space.PenalizeCurvature(product, g.Point, free(v))
		return free(product), nil
	}, start, 100, 1e-5)
	if radius, sphere := g.Space.Radius(); g.normal != nil && !sphere {
		slack = miss / radius
	}
	return top.Value, top.Residual + slack, err
}
