package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// linePoints beyond the centre give two third differences.
	linePoints = 4
	// firstSpacing leaves a smooth reply's third differences near its rounding. If a reply's digits
	// do not change along the line, the spacing grows by spacingGrowth, up to mostSpacing.
	firstSpacing, spacingGrowth, mostSpacing = 5e-5, 20, 0.03
	// The line takes no unit to be more than ownSizes times its coordinate's value.
	ownSizes = 10
	// Deviations below this share of the values are float64's own.
	clearOfRounding = 1e-12
	// A model may take up to noiseAllowance times the measured deviation for noise.
	noiseAllowance = 5
	// A measure is stale once the centre has moved by staleMove units, or its total by the factor staleFactor.
	staleMove, staleFactor = 0.3, 10
	// Noise is measured after noisyMisses in a row that leave less than suspectRadius, and before a descent stalls.
	noisyMisses, suspectRadius = 3, 0.01
	// inside is how far within an inequality a plan aims, in units, so that rounding leaves it met.
	inside = 1e-13
	// noisyRadius is the least with which a descent goes on after it has found noise.
	noisyRadius = 0.03
)

// noiseState is the last measure of the replies' noise. The models cannot tell noise from
// sharp bends by themselves, so they assume none beyond it.
type noiseState struct {
	Point      []float64
	Total      float64
	Found      bool             // some measure has been well above rounding
	Spacing    float64          // for the next measure, if the last saw no change
	Deviations [parts][]float64 // of each output
}

// noiseKnown reports whether the last measure holds at the centre.
func (d *descent) noiseKnown(m *models) bool {
	n, total := &d.Noise, math.Abs(d.Centre.Total())
	return n.Point != nil && floats.Norm(m.offset(n.Point), 2) < staleMove && math.Abs(n.Total) <= staleFactor*total
}

// measureNoise takes third differences along a short line (Moré and Wild, "Estimating
// Computational Noise", 2011).
func (d *descent) measureNoise(m *models) error {
	n, spacing := &d.Noise, max(d.Noise.Spacing, firstSpacing)
	n.Point, n.Total, n.Spacing = d.Centre.Point, d.Centre.Total(), 0
	direction := domain.Gaussian(d.Random, len(m.free))
	floats.Scale(linePoints*spacing/floats.Norm(direction, 2), direction)
	for j, i := range m.free { // a unit far above a value would make its bends look like noise
		if x := math.Abs(d.Centre.Point[i]); x > 0 {
			direction[j] *= min(1, ownSizes*x/m.units[i])
		}
	}
	end, ok := m.beside(direction)
	if !ok {
		return nil
	}
	points := make([][]float64, linePoints)
	for k := range points {
		points[k] = m.clip(m.point(scaled(float64(k+1)/linePoints, m.offset(end))))
	}
	line, err := d.try(m, points)
	if err != nil || slices.ContainsFunc(line, Trial.Failed) {
		return err
	}
	line = slices.Insert(line, 0, d.Centre)
	for p, model := range m.parts {
		var changed bool
		if n.Deviations[p], changed = deviations(line, p); !changed && model != nil && spacing*spacingGrowth < mostSpacing {
			n.Point, n.Spacing = nil, spacing*spacingGrowth
		}
		aboveRounding := floats.Norm(n.Deviations[p], 2) > clearOfRounding*floats.Norm(d.Centre.part(p), 2)
		if aboveRounding && floats.Norm(m.normalize(p, slices.Clone(n.Deviations[p])), 2) > spacing*spacing*m.steepest[p] {
			n.Found = true
			d.Radius, d.Checks, d.Stuck = max(d.Radius, noisyRadius), 0, 0
		}
	}
	return nil
}

// deviations returns that of each output of a part along a line, and whether any has changed at every other point.
func deviations(line []Trial, p int) (deviations []float64, changed bool) {
	rows := make([][]float64, len(line))
	for k, t := range line {
		rows[k] = t.part(p)
	}
	values := make([]float64, len(line))
	for i := range rows[0] {
		for k, row := range rows {
			values[k] = row[i]
		}
		third := func(v []float64) float64 { return v[3] - v[0] - 3*(v[2]-v[1]) } // its variance is 20 times a value's
		deviations = append(deviations, max(math.Hypot(third(values), third(values[1:]))/math.Sqrt(2*20), domain.RoundingError(values)))
		changed = changed || values[0] != values[2] && values[2] != values[4]
	}
	return deviations, changed
}

// noise returns the deviation of the Lagrangian's values.
func (d *descent) noise(u *doubt) float64 {
	var variance float64
	for p, amplitude := range u.amplitudes {
		if u.measured {
			variance += amplitude * d.Shapes[p].Noise
		}
	}
	return math.Sqrt(variance)
}

// margins keeps a plan clear of each inequality by its noise.
func (d *descent) margins(m *models) []float64 {
	margins := make([]float64, len(m.centre.Inequalities))
	for i := 0; m.parts[constraints] != nil && i < len(margins); i++ {
		variance := d.Shapes[constraints].Noise * m.parts[constraints].Amplitude(axis(len(m.sizes), i))
		margins[i] = m.sizes[i] * (inside + math.Sqrt(variance))
	}
	return margins
}
