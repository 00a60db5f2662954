package quasinewton

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// linePoints is the values along a line: four for a cubic, and three for its residual.
	linePoints = 7
	// firstSpacing is so short that a cubic fits a smooth reward to its last digits. It
	// grows by spacingGrowth, up to mostSpacing, at which the line spans a box.
	firstSpacing, spacingGrowth, mostSpacing = 3e-4, 20, 0.3
	// leastStep is the root of a float64's precision, and mostStep is still local.
	leastStep, mostStep = 1e-8, 0.1
	// significant is how many deviations a value must stand clear of its error.
	significant = 3
	// fewDigits is a variation, in multiples of its error, too small to steer by.
	fewDigits = 100
)

// precision is what is known of the reward's error.
type precision struct {
	Noise   float64 // the deviation of one value, from rounding or chance
	Step    float64 // of a forward difference
	Central bool    // forward differences are too coarse here
	Level   bool    // the start is on a plateau
	// Slope and Curvature are sizes along one random direction of signs.
	Slope, Curvature float64
}

// wideStep is the step of a central difference.
func (p precision) wideStep() float64 { return min(math.Pow(p.Step, 2.0/3), mostSpacing) }

// Flat reports whether the last calibration found that a unit step hardly shows in the
// reward's digits.
func (s *State) Flat() bool {
	return s.Precision.Slope+s.Precision.Curvature <= fewDigits*s.Precision.Noise
}

// calibrate fits a cubic to values along a line. What the fit leaves is noise, and the
// best step balances that against the curvature (Moré and Wild, "Estimating Derivatives
// of Noisy Simulations", 2012).
func (s *Search) calibrate(here spot) error {
	p, direction := &s.Precision, s.signs()
	for spacing := max(firstSpacing, min(p.Step, mostStep)); ; spacing = min(spacingGrowth*spacing, mostSpacing) {
		centre := s.Space.Inside(here.Point, func(int) float64 { return linePoints / 2 * spacing })
		rewards, err := s.probe(linePoints, func(i int) []float64 { return domain.Moved(centre, float64(i-linePoints/2)*spacing, direction) })
		if err != nil {
			return err
		}
		if p.Level = s.Impatient && spacing == firstSpacing && !slices.ContainsFunc(rewards, func(r float64) bool { return r != rewards[0] }); p.Level {
			return nil
		}
		slope, curvature, residual := fitCubic(rewards)
		p.Slope, p.Curvature = math.Abs(slope)/spacing, math.Abs(curvature)/(spacing*spacing)
		p.Noise = residual
		if floats.Max(rewards) > floats.Min(rewards) {
			p.Noise = max(residual, domain.RoundingError(rewards))
		}
		// The variation must stand clear of the noise, or the line was too short.
		if math.Abs(slope)+math.Abs(curvature) > significant*p.Noise || spacing == mostSpacing {
			break
		}
	}
	// A direction of signs adds up the curvatures of all the coordinates that matter.
	bend := max(p.Curvature, p.Slope) / math.Sqrt(float64(s.Basis.size(len(s.Free))))
	if p.Step = mostStep; bend > 0 {
		p.Step = min(max(2*math.Sqrt(p.Noise/bend), leastStep), mostStep)
	}
	p.Central = p.Central || s.Noisy
	return nil
}

// fitCubic returns the first two derivatives at the middle of evenly spaced
// values, and the deviation of what a cubic leaves. Failed values are left out.
func fitCubic(values []float64) (slope, curvature, residual float64) {
	var rows, targets []float64
	first := slices.IndexFunc(values, func(v float64) bool { return !math.IsNaN(v) })
	for i, v := range values {
		if t := float64(i - len(values)/2); !math.IsNaN(v) {
			rows, targets = append(rows, 1, t, t*t/2, t*t*t), append(targets, v-values[first])
		}
	}
	n := len(targets)
	if n < 5 {
		return 0, 0, 0
	}
	design, y := mat.NewDense(n, 4, rows), mat.NewVecDense(n, targets)
	var fit, fitted mat.VecDense
	if err := fit.SolveVec(design, y); err != nil {
		return 0, 0, 0
	}
	fitted.MulVec(design, &fit)
	return fit.AtVec(1), fit.AtVec(2), floats.Distance(fitted.RawVector().Data, targets, 2) / math.Sqrt(float64(n-4))
}
