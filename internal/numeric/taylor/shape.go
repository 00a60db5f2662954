package taylor

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	// mostSketched random sums of the outputs stand for them all in the likelihood.
	mostSketched = 6
	// The strides of the logarithms lie between these.
	leastStride, mostStride = 0.03, 0.5
	// They have a prior deviation that is common to all, and each its own, and are at most mostLog in size.
	commonDeviation, ownDeviation, mostLog = 1.5, 1, 12
	// Outputs are seldom independent, so they count as at most so many.
	mostWitnesses = 4
)

// Shape is the part of the prior that is learned.
type Shape struct {
	Logs    []float64 // of the factors on the data's lengths
	Strides []float64 // the last change of each
	Noise   float64   // the variance of a value, over the amplitude
}

// NewShape returns the shape that takes the data's lengths as they are, without noise.
func NewShape(dim int) Shape { return Shape{Logs: make([]float64, dim), Strides: make([]float64, dim)} }

// Learned returns the shape after some steps toward the most probable one. The lengths move
// by the signs of their gradient (Riedmiller and Braun's Rprop), and the noise on a grid.
func (s Shape) Learned(d Data, steps int) Shape {
	d.Changes = sketch(d.Changes)
	m, ok := Fit(d, s)
	if !ok {
		return NewShape(len(s.Logs))
	}
	if m.spare() <= 1 || !(m.squares() > 0) {
		return s
	}
	for range steps {
		next := s.moved(m.ascent(s))
		rival, ok := Fit(d, next)
		if !ok {
			break
		}
		if rival.evidence()+next.prior() > m.evidence()+s.prior() {
			s, m = next, rival
		} else {
			s.Strides = floats.ScaleTo(next.Strides, 0.3, next.Strides)
		}
	}
	return s.denoised(d, m)
}

// denoised returns the shape with the most probable noise that the data allow.
func (s Shape) denoised(d Data, m *Model) Shape {
	if d.MostNoise == 0 {
		s.Noise = 0
		return s
	}
	count, most := len(m.scales), d.MostNoise*d.MostNoise
	noise := func(m *Model) float64 { return m.noise * m.squares() / float64(m.spare()) }
	// Noise shows where it equals the higher terms of a point.
	noises := []float64{0, s.Noise / 10, s.Noise, s.Noise * 10, m.noise * most / noise(m) / 10, kernel(m.products.At(count/4, count/4)), kernel(m.products.At(count/2, count/2))}
	slices.Sort(noises)
	best, next := math.Inf(-1), s
	for _, next.Noise = range slices.Compact(noises) {
		if rival, ok := Fit(d, next); ok && rival.evidence() > best && (next.Noise == 0 || noise(rival) <= most) {
			s, best = next, rival.evidence()
		}
	}
	return s
}

func (s Shape) moved(ascent []float64) Shape {
	s.Logs, s.Strides = slices.Clone(s.Logs), slices.Clone(s.Strides)
	for j, slope := range ascent {
		size := math.Abs(s.Strides[j])
		switch agreement := slope * s.Strides[j]; {
		case agreement > 0:
			size *= 1.5
		case agreement < 0:
			size /= 2
		default:
			size = mostStride / 2
		}
		s.Strides[j] = math.Copysign(min(max(size, leastStride), mostStride), slope)
		s.Logs[j] = min(max(s.Logs[j]+s.Strides[j], -mostLog), mostLog)
	}
	return s
}

// sketch returns a few sums of the columns with fixed random signs.
func sketch(changes *mat.Dense) *mat.Dense {
	count, outputs := changes.Dims()
	if outputs <= mostSketched {
		return changes
	}
	random, signs := rand.New(rand.NewPCG(1, 1)), mat.NewDense(outputs, mostSketched, nil)
	signs.Apply(func(int, int, float64) float64 { return float64(2*random.IntN(2)-1) / math.Sqrt(mostSketched) }, signs)
	sums := mat.NewDense(count, mostSketched, nil)
	sums.Mul(changes, signs)
	return sums
}

func (s Shape) mean() float64 { return floats.Sum(s.Logs) / float64(len(s.Logs)) }

// prior returns the log density of the lengths, which share a factor and each have their own.
func (s Shape) prior() float64 {
	mean := s.mean()
	sum := mean * mean / (commonDeviation * commonDeviation)
	for _, log := range s.Logs {
		sum += (log - mean) * (log - mean) / (ownDeviation * ownDeviation)
	}
	return -sum / 2
}

func (m *Model) squares() float64 {
	return floats.Dot(m.misfit.RawMatrix().Data, m.misfit.RawMatrix().Data)
}

// witnesses is how many independent outputs they all count as.
func (m *Model) witnesses() float64 { return min(float64(m.misfit.RawMatrix().Cols), mostWitnesses) }

// evidence returns the restricted log likelihood, at the best amplitude.
func (m *Model) evidence() float64 {
	sum := float64(m.spare()) / 2 * math.Log(m.squares())
	for k, scale := range m.scales {
		sum += math.Log(m.factor.Data[k*m.factor.Stride+k] / scale)
	}
	for j := range m.design.RawMatrix().Rows {
		sum += math.Log(m.upper.At(j, j))
	}
	return -m.witnesses() * sum
}

// ascent returns the gradient of the evidence and the prior by the logarithms of the lengths.
// The evidence's is tr((ww'/amplitude - P) dK) / 2, where P is the precision that the slopes leave.
func (m *Model) ascent(s Shape) []float64 {
	count := len(m.scales)
	var left, pull, moved, squared mat.Dense
	left.Mul(m.design.T(), m.design)
	left.Scale(-1, &left)
	for k := range count {
		left.Set(k, k, left.At(k, k)+1)
	}
	precision, amplitude := m.unwhiten(m.unwhiten(&left).T()), m.squares()/float64(m.spare())
	pull.Mul(m.weights, m.weights.T())
	pull.Scale(1/amplitude, &pull)
	pull.Sub(&pull, precision)
	for k := range count {
		pull.RawRowView(k)[k] *= 1 + jitter
	}
	squared.Mul(&pull, m.coupled())
	squared.MulElem(&squared, m.squared)
	for k := range count {
		row := pull.RawRowView(k)
		for l, z := range m.products.RawRowView(k) {
			if l == k {
				row[l] *= rate(z) + 3*rough*z*z
			} else {
				row[l] *= rate(z)
			}
		}
	}
	moved.Mul(&pull, m.points)
	moved.MulElem(&moved, m.points)
	ascent, mean := make([]float64, len(s.Logs)), s.mean()
	for j, log := range s.Logs {
		prior := mean/(commonDeviation*commonDeviation*float64(len(s.Logs))) + (log-mean)/(ownDeviation*ownDeviation)
		ascent[j] = -m.witnesses()*(mat.Sum(moved.ColView(j))+2*mat.Sum(squared.ColView(j))) - prior
	}
	return ascent
}
