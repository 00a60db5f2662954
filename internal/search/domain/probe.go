package domain

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

// Probe is the four corners Centre + step(±U ±V). They give the slopes along U and
// V and the curvature U'HV, each with an error of the order of step squared.
type Probe struct {
	Centre, U, V []float64
	step         float64
}

const (
	// firstProbeStep shows a curvature even in float32. Later steps lie between
	// leastProbeStep, below which float64 rounding hides one, and mostProbeStep, which is still local.
	firstProbeStep, leastProbeStep, mostProbeStep = 1e-2, 1e-5, 0.1
	// mostTurn, in radii, keeps a probe's corners on the near side of a sphere.
	mostTurn = 0.7
)

var cornerSigns = [4][2]float64{{1, 1}, {1, -1}, {-1, 1}, {-1, -1}}

// Gaussian returns a standard normal vector.
func Gaussian(random *rand.Rand, dim int) []float64 {
	v := make([]float64, dim)
	for i := range v {
		v[i] = random.NormFloat64()
	}
	return v
}

// NewProbe draws the directions, and shrinks the step and moves the centre inward
// until every corner is feasible.
//
// On a sphere the directions are tangent, and corners are pulled back onto it. The
// sphere's bend then adds to the curvature in proportion to U.V, which flat removes
// by making them orthogonal.
func (s *Space) NewProbe(base []float64, step float64, random *rand.Rand, flat bool) Probe {
	p := Probe{U: Gaussian(random, s.Dim()), V: Gaussian(random, s.Dim()), step: step}
	for i := range p.U {
		if s.Fixed(i) {
			p.U[i], p.V[i] = 0, 0
		} else {
			p.step = min(p.step, (s.Upper[i]-s.Lower[i])/(2*p.reach(i)))
		}
	}
	p.Centre = s.Inside(base, func(i int) float64 { return p.step * p.reach(i) })
	switch radius, sphere := s.Radius(); {
	case sphere:
		orthogonalize(p.U, base)
		if orthogonalize(p.V, base); flat {
			orthogonalize(p.V, p.U)
		}
		p.step = min(p.step, mostTurn*radius/floats.Norm(p.U, 2))
	case radius > 0:
		span := max(floats.Distance(p.U, p.V, 2), floats.Norm(Moved(p.U, 1, p.V), 2))
		p.step = min(p.step, radius/span)
		if room, norm := max(0, radius-p.step*span), floats.Norm(base, 2); norm > room {
			floats.Scale(room/norm, p.Centre)
		}
	}
	return p
}

// Step returns the probe's step, which the bounds may have shortened.
func (p *Probe) Step() float64 { return p.step }

func (p *Probe) reach(i int) float64 { return math.Abs(p.U[i]) + math.Abs(p.V[i]) }

func orthogonalize(v, against []float64) {
	floats.AddScaled(v, -floats.Dot(v, against)/floats.Dot(against, against), against)
}

// Corners returns the points to evaluate.
func (p *Probe) Corners() [][]float64 {
	var corners [][]float64
	for _, signs := range cornerSigns {
		corner := Moved(p.Centre, signs[0]*p.step, p.U)
		floats.AddScaled(corner, signs[1]*p.step, p.V)
		corners = append(corners, corner)
	}
	return corners
}

// Labels returns the differences of the first four rewards, or NaN if one failed.
func (p *Probe) Labels(rewards []float64) (slopeU, slopeV, curvature float64) {
	for i, signs := range cornerSigns {
		change := rewards[i] - rewards[0]
		slopeU += signs[0] * change / (4 * p.step)
		slopeV += signs[1] * change / (4 * p.step)
		curvature += signs[0] * signs[1] * change / (4 * p.step * p.step)
	}
	return slopeU, slopeV, curvature
}

// ProbeStep balances a curvature's rounding error against its truncation error,
// which grows with the length of the directions. spread is how much the reward
// varies, or 0 if that is not yet known.
func ProbeStep(rewards []float64, spread float64, dim int) float64 {
	if spread == 0 {
		return firstProbeStep / math.Pow(float64(dim), 0.25)
	}
	return min(max(math.Pow(Quantum(rewards)/spread/math.Sqrt(float64(dim)), 0.25), leastProbeStep), mostProbeStep)
}
