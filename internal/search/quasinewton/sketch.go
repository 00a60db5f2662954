package quasinewton

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
)

const (
	// fewCoordinates is a number that is cheaper to measure one by one than to sketch.
	fewCoordinates = 24
	// mostDirections and mostKept bound the directions kept for a sparse fit, and their elements.
	mostDirections, mostKept = 1024, 1 << 24
	// Each batch of slopes tests the last fit. It has at least leastBatch, so that a pass
	// is no luck, and one in batchShare of those so far, so that the fits are few.
	leastBatch, batchShare, batchPerWorker = 4, 12, 4
	// spareSlopes is how many more than the known coordinates the first fit needs.
	spareSlopes = 8
	// confirmed is the relative error within which a fit must predict fresh slopes.
	confirmed = 0.03
	// A fit aims for the slopes' own relative error, but within these.
	leastTolerance, mostTolerance = 1e-4, 0.05
	// biased is the ratio of forward slopes to a central one that shows them to be curvature.
	biased = 1000
	// firstPart is the directions that a first step is tried with. Such steps end once
	// they have one in partShare of all, and have partRounds refinements.
	firstPart, partShare, partRounds = 16, 8, 4
	// saturation is a growth in gain, for twice the directions, that counts as none.
	saturation = 1.25
)

// sketch measures slopes along random orthogonal directions at one point. Any
// number of them tests a sparse model, and all of them give the whole gradient,
// so a reward that is not sparse wastes nothing.
type sketch struct {
	*Search
	centre     spot
	step       float64
	order      []int     // of the rows of a cosine transform
	columns    []int     // the coordinate that each column acts on
	flips      []float64 // and its sign
	measured   int
	directions [][]float64
	slopes     []float64
	dense      []float64 // the gradient's part in the directions so far
	gain       float64   // what a step along that part last gained
	saturated  int       // how often in a row twice the directions gained no more
}

// direction returns direction k, whose squared norm is the number of free coordinates.
func (v *sketch) direction(k int) []float64 {
	n, direction := len(v.Free), make([]float64, v.Space.Dim())
	for j, i := range v.columns {
		phase := (2*v.order[k] + 1) * (2*j + 1) % (8 * n)
		direction[i] = v.flips[i] * math.Sqrt2 * math.Cos(math.Pi*float64(phase)/float64(4*n))
	}
	return direction
}

// sketch chooses the basis, and returns the reward's gradient near here.
func (s *Search) sketch(here spot) ([]float64, error) {
	n := len(s.Free)
	v := &sketch{Search: s, step: s.Precision.Step, order: s.Random.Perm(n), columns: slices.Clone(s.Free), flips: s.signs(), dense: make([]float64, len(here.Point))}
	s.Random.Shuffle(n, func(i, j int) { v.columns[i], v.columns[j] = v.columns[j], v.columns[i] })
	var err error
	if v.centre, err = s.centre(here, math.Sqrt2*v.step); err != nil {
		return nil, err
	}
	known := s.Basis.Coordinates
	var fit sparseFit
	for nextTrial := firstPart; !s.Dense && n > fewCoordinates && v.measured < n && !math.IsNaN(v.centre.Reward); {
		before := len(v.slopes)
		batch := max(leastBatch, v.measured/batchShare, s.Probes)
		if s.Workers > 1 { // each batch ends by waiting for its slowest
			batch = max(batch, batchPerWorker*s.Workers, min(v.measured/2, 4*batchPerWorker*s.Workers))
		}
		if err := v.measure(min(max(batch, len(known)+spareSlopes-v.measured), n-v.measured)); err != nil {
			return nil, err
		}
		switch {
		case len(v.slopes) > before && v.confirms(fit, before):
			return v.adopt(known, fit), nil
		case v.measured == len(v.slopes) && v.flat():
			return make([]float64, len(here.Point)), nil
		case len(v.slopes) > before && 3*v.measured < 2*n: // later, a sparse fit would save too little
			fit = fitSparse(v.directions, v.slopes, known, v.tolerance())
		}
		if v.measured >= nextTrial && partShare*v.measured <= n {
			if nextTrial *= 2; v.measured == len(v.slopes) {
				if done, err := v.tryPart(); done || err != nil {
					return v.dense, err
				}
			}
		}
	}
	s.Basis = basis{Coordinates: s.Free}
	if v.measured < n || math.IsNaN(floats.Sum(v.dense)) {
		return s.Basis.measure(s, here, nil)
	}
	return v.dense, nil
}

func (v *sketch) measure(count int) error {
	first := v.measured
	rewards, err := v.probe(count, func(i int) []float64 { return domain.Moved(v.centre.Point, v.step, v.direction(first+i)) })
	if err != nil {
		return err
	}
	for i, reward := range rewards {
		if math.IsNaN(reward) {
			continue
		}
		direction, slope := v.direction(first+i), (reward-v.centre.Reward)/v.step
		floats.AddScaled(v.dense, slope/float64(len(v.Free)), direction)
		if len(v.slopes) < min(mostDirections, mostKept/len(direction)) {
			v.directions, v.slopes = append(v.directions, direction), append(v.slopes, slope)
		}
	}
	v.measured += count
	return nil
}

func rootMeanSquare(values []float64) float64 {
	return floats.Norm(values, 2) / math.Sqrt(float64(len(values)))
}

// slopeError is the error of one slope, from noise and from curvature.
func (v *sketch) slopeError() float64 {
	return 2*v.Precision.Noise/v.step + v.step*v.Precision.Curvature/2
}

// tolerance is that error as a share of a typical slope.
func (v *sketch) tolerance() float64 {
	return min(max(v.slopeError()/rootMeanSquare(v.slopes), leastTolerance), mostTolerance)
}

// flat reports whether the slopes are no more than their own error. The central
// slope from calibration is free of the curvature that biases them at a saddle.
func (v *sketch) flat() bool {
	if len(v.slopes) < leastBatch || v.Noisy {
		return false
	}
	typical := rootMeanSquare(v.slopes)
	return typical <= significant*v.slopeError() && v.Precision.Slope <= v.slopeError() || v.Precision.Slope < typical/biased
}

// confirms reports whether a fit predicts the slopes measured after it was made.
func (v *sketch) confirms(fit sparseFit, fresh int) bool {
	var misses []float64
	for i := fresh; i < len(v.slopes); i++ {
		misses = append(misses, v.slopes[i]-fit.predict(v.directions[i]))
	}
	return len(fit.support) > 0 && len(misses) > 2 && rootMeanSquare(misses) < max(confirmed, significant*v.tolerance())*floats.Norm(fit.weights, 2)
}

func (v *sketch) adopt(known []int, fit sparseFit) []float64 {
	gradient := make([]float64, len(v.dense))
	for j, i := range fit.support {
		gradient[i] = fit.weights[j]
	}
	v.Basis = basis{Coordinates: slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, fit.support))))}
	return gradient
}

// tryPart steps along the part of the gradient that is known, so that a short
// budget still gains. That gain should double with the directions. If it twice
// does not, the reward varies in few directions, and these are enough to reach them.
func (v *sketch) tryPart() (enough bool, err error) {
	part := basis{Directions: v.directions}
	gradient := v.total(part, v.dense, v.centre.Point)
	reached, err := v.lineSearch(v.centre, gradient, gradient, firstReach/floats.Norm(gradient, math.Inf(1)), partRounds)
	if err != nil {
		return false, err
	}
	gain := reached.Value - v.centre.Value
	if v.saturated++; !(v.gain > 0 && gain < saturation*v.gain) {
		v.saturated = 0
	}
	v.gain = max(v.gain, gain)
	if enough = v.saturated == 2 && v.Subspaces < maxSubspaces; enough {
		v.Basis, v.Subspaces = part, v.Subspaces+1
	}
	return enough, nil
}
