package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/activeset"
)

// longestProbe, in units, is still local.
const longestProbe = 0.5

// doubt is what is not known of the Lagrangian's gradient at the centre.
type doubt struct {
	*models
	amplitudes [parts]float64
	covariance *mat.SymDense
	measured   bool // otherwise the amplitudes are arbitrary
}

// newDoubt weighs the models' outputs as the Lagrangian does.
func newDoubt(m *models, weights [parts][]float64) *doubt {
	u := &doubt{models: m, covariance: mat.NewSymDense(len(m.free), nil)}
	for p, model := range m.parts {
		if model != nil {
			u.amplitudes[p] = model.Amplitude(weights[p])
		}
	}
	u.measured = floats.Sum(u.amplitudes[:]) > 0
	for p, model := range m.parts {
		if model == nil {
			continue
		}
		if !u.measured {
			u.amplitudes[p] = 1
		}
		covariance := model.Doubt()
		covariance.ScaleSym(u.amplitudes[p], covariance)
		u.covariance.AddSym(u.covariance, covariance)
	}
	return u
}

// size returns the gradient's deviation.
func (u *doubt) size() float64 {
	if !u.measured {
		return 0
	}
	return math.Sqrt(max(mat.Trace(u.covariance), 0))
}

// along returns the doubt in the directions that some rows leave free.
func (u doubt) along(rows []activeset.Row) *doubt {
	var span [][]float64
	for _, row := range rows {
		span = extended(span, row.Normal, dependent)
	}
	u.covariance = copyOf(u.covariance)
	var pull mat.VecDense
	for _, normal := range span { // (I - nn') C (I - nn')
		n := mat.NewVecDense(len(normal), normal)
		pull.MulVec(u.covariance, n)
		pull.AddScaledVec(&pull, -mat.Dot(n, &pull)/2, n)
		u.covariance.RankTwo(u.covariance, -1, n, &pull)
	}
	return &u
}

// blur returns the variance of the slope that a probe measures.
func (u *doubt) blur(offset []float64) (sum float64) {
	for p, model := range u.parts {
		if model != nil {
			sum += u.amplitudes[p] * model.Blur(offset)
		}
	}
	return sum
}

// sharpest lengthens an offset for as long as noise blurs its slope more than curvature does.
func (u *doubt) sharpest(offset []float64) []float64 {
	for 2*floats.Norm(offset, 2) < longestProbe && u.blur(scaled(2, offset)) < u.blur(offset) {
		offset = scaled(2, offset)
	}
	return offset
}

// probes returns up to count points that each leave less than 1/worth of the variance of the slope
// along them. They are as long as asked, or longer if noise calls for it. It uses up the doubt.
func (u *doubt) probes(count int, length, worth float64, toward []float64) (points [][]float64) {
	dim := len(u.free)
	variances, tried := make([]float64, dim), make([]bool, dim)
	var pull mat.VecDense
	for len(points) < count {
		for j := range dim {
			if variances[j] = u.covariance.At(j, j); tried[j] {
				variances[j] = 0
			}
		}
		j := floats.MaxIdx(variances)
		if tried[j] = true; !(variances[j] > 0) {
			break
		}
		offset := mat.Col(nil, j, u.covariance)
		floats.Scale(math.Copysign(length/floats.Norm(offset, 2), floats.Dot(offset, toward)), offset)
		point, ok := u.beside(u.sharpest(offset))
		if !ok {
			continue
		}
		offset = u.offset(point)
		direction, blur := mat.NewVecDense(dim, scaled(1/floats.Norm(offset, 2), offset)), u.blur(offset)
		pull.MulVec(u.covariance, direction)
		if variance := mat.Dot(direction, &pull); variance > (worth-1)*blur && !slices.ContainsFunc(points, func(p []float64) bool { return slices.Equal(p, point) }) {
			points = append(points, point)
			u.covariance.SymRankOne(u.covariance, -1/(variance+blur), &pull)
		}
	}
	return points
}

// beside returns the point at an offset, or at its opposite if the region or a failure is in the way.
func (m *models) beside(offset []float64) (best []float64, ok bool) {
	const noRoom = 1e-6
	most, squared := noRoom, floats.Dot(offset, offset)
	for _, share := range []float64{1, -1, 0.25, -0.25} {
		point, ok := m.place(scaled(share, offset))
		if !ok {
			continue
		}
		moved := m.offset(point)
		blocked := slices.ContainsFunc(m.failed, func(f []float64) bool { return floats.Distance(f, moved, 2) < floats.Norm(moved, 2)/2 })
		if along := math.Abs(floats.Dot(moved, offset)) / squared; along > 1.5*most && !blocked {
			if best, most = point, along; most > 0.7 {
				break
			}
		}
	}
	return best, best != nil
}

// companions returns points that widen a round. They lie about its first point, so that they
// give the slopes there, each a little further along or back on the way to it.
func (d *descent) companions(m *models, points [][]float64) [][]float64 {
	first := m.offset(points[0])
	length, order := floats.Norm(first, 2), d.Random.Perm(len(first))
	for k := range max(d.Width-len(points), 0) {
		offset := slices.Clone(first)
		if k >= m.rank {
			floats.Scale(math.Exp(d.Random.NormFloat64()/2), offset)
		}
		offset[order[k%len(order)]] += probeShare * length * d.Random.NormFloat64()
		if point, ok := m.place(offset); ok && !slices.ContainsFunc(points, func(p []float64) bool { return slices.Equal(p, point) }) {
			points = append(points, point)
		}
	}
	return points
}
