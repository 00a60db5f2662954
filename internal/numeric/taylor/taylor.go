// Package taylor models a function with many outputs near a centre, from its values at
// scattered offsets. It is kriging with a prior on the Taylor series: the slopes are unknown,
// and the higher terms are random with sizes that fall with their order. So near points fix
// the slopes, further ones the curvature, and distant ones count for little. The outputs share
// one factorisation.
package taylor

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/finite"
)

const (
	// vague is the inverse of a slope's prior deviation. It only keeps unseen slopes finite.
	vague = 1e-7
	// leastNoise is the variance of float64's rounding, beside a curvature of 1.
	leastNoise = 1e-29
	// Each point has a variance of its own: the share jitter of its higher terms', and rough
	// times its sixth power, for what no series fits.
	jitter, rough = 1e-9, 1e-6
	// In many coordinates most pairs usually do not interact, and all bend the same way. So each
	// entry of the Hessian's diagonal has a further variance in proportion to the dimension, by the
	// factor diagonal, and round times that again is common to them all.
	diagonal, round = 0.25, 2
)

// kernel is the covariance of the higher terms at two points whose product is z: the series
// of exp(z) from order 2 to 6. rate and bend are its derivatives.
func kernel(z float64) float64 { return z * z / 2 * (1 + z/3*(1+z/4*(1+z/5*(1+z/6)))) }
func rate(z float64) float64   { return z * (1 + z/2*(1+z/3*(1+z/4*(1+z/5)))) }
func bend(z float64) float64   { return 1 + z*(1+z/2*(1+z/3*(1+z/4))) }

// Data is what is known near a centre. Its rows are best sorted with the nearest first.
type Data struct {
	Offsets   *mat.Dense // from the centre, none of them 0
	Changes   *mat.Dense // of the outputs, from their values at the centre
	Lengths   []float64  // over which each coordinate is expected to bend the function
	MostNoise float64    // the most that the norm of the outputs' deviations from noise may be
	// Basis has orthonormal columns that span the offsets. Nil is all of space.
	Basis *mat.Dense
}

// Model is the posterior of the outputs' changes.
type Model struct {
	noise    float64
	inverse  []float64  // of each coordinate's length
	basis    *mat.Dense // or nil
	points   *mat.Dense // the offsets over the lengths
	products *mat.Dense // of the points
	squared  *mat.Dense // the points' squares

	scales []float64         // the inverse of each change's prior deviation
	factor blas64.Triangular // of the changes' correlation
	design *mat.Dense        // orthonormal rows that span what slopes can explain, after whitening
	upper  *mat.TriDense     // the slopes' precision is upper' upper

	slopes  *mat.Dense // coordinates by outputs
	misfit  *mat.Dense // points by outputs: the whitened changes that the slopes leave
	weights *mat.Dense // points by outputs: of the kernel
	bends   *mat.Dense // coordinates by outputs: the factors on a point's squares, beyond the kernel's
}

// Fit returns the model of the data, or false if they overflow.
func Fit(d Data, s Shape) (*Model, bool) {
	count, dim := d.Offsets.Dims()
	m := &Model{noise: max(s.Noise, leastNoise), inverse: make([]float64, dim), basis: d.Basis, points: mat.DenseCopyOf(d.Offsets), products: &mat.Dense{}}
	for j, length := range d.Lengths {
		m.inverse[j] = math.Exp(-s.Logs[j]) / length
	}
	for k := range count {
		floats.Mul(m.points.RawRowView(k), m.inverse)
	}
	m.products.Mul(m.points, m.points.T())
	m.squared = &mat.Dense{}
	m.squared.MulElem(m.points, m.points)
	if !m.factorize() {
		return nil, false
	}
	m.orthogonalize(d.Offsets)
	m.misfit, m.slopes = m.whiten(d.Changes), &mat.Dense{}
	var explained mat.Dense
	m.slopes.Mul(m.design, m.misfit)
	explained.Mul(m.design.T(), m.slopes)
	m.misfit.Sub(m.misfit, &explained)
	blas64.Trsm(blas.Left, blas.NoTrans, 1, m.upper.RawTriangular(), m.slopes.RawMatrix())
	m.slopes, m.weights = m.embed(m.slopes), m.unwhiten(m.misfit)
	m.bends = &mat.Dense{}
	m.bends.Mul(m.coupled().T(), m.weights)
	return m, finite.All(m.slopes.RawMatrix().Data...) && finite.All(m.weights.RawMatrix().Data...)
}

// separable is the further variance of a factor on a point's square.
func (m *Model) separable() float64 { return diagonal * float64(len(m.inverse)-1) }

// coupled returns the points' squares times the further covariance of the Hessian's diagonal.
func (m *Model) coupled() *mat.Dense {
	coupled := mat.DenseCopyOf(m.squared)
	for k := range m.scales {
		floats.Scale(m.separable(), coupled.RawRowView(k))
		floats.AddConst(m.separable()*round*m.products.At(k, k), coupled.RawRowView(k))
	}
	return coupled
}

// variance is that of a change, less the slopes' part, at a point with these squares.
func (m *Model) variance(squares []float64) float64 {
	z := floats.Sum(squares)
	return (kernel(z)+m.separable()*(floats.Dot(squares, squares)+round*z*z))*(1+jitter) + rough*z*z*z + 2*m.noise
}

func (m *Model) factorize() bool {
	count, _ := m.points.Dims()
	m.scales = make([]float64, count)
	correlation := mat.NewSymDense(count, nil)
	for k := range count {
		row, squares := m.products.RawRowView(k), m.squared.RawRowView(k)
		m.scales[k] = 1 / math.Sqrt(m.variance(squares))
		correlation.SetSym(k, k, 1)
		for l, z := range row[:k] { // all changes share the centre's noise
			covariance := kernel(z) + m.separable()*(floats.Dot(squares, m.squared.RawRowView(l))+round*row[k]*m.products.At(l, l)) + m.noise
			correlation.SetSym(l, k, covariance*m.scales[k]*m.scales[l])
		}
	}
	var ok bool
	m.factor, ok = lapack64.Potrf(correlation.RawSymmetric())
	return ok
}

func (m *Model) whiten(a *mat.Dense) *mat.Dense {
	a = mat.DenseCopyOf(a)
	for k, scale := range m.scales {
		floats.Scale(scale, a.RawRowView(k))
	}
	blas64.Trsm(blas.Left, blas.Trans, 1, m.factor, a.RawMatrix())
	return a
}

// unwhiten applies the transpose of whiten.
func (m *Model) unwhiten(a mat.Matrix) *mat.Dense {
	b := mat.DenseCopyOf(a)
	blas64.Trsm(blas.Left, blas.NoTrans, 1, m.factor, b.RawMatrix())
	for k, scale := range m.scales {
		floats.Scale(scale, b.RawRowView(k))
	}
	return b
}

// orthogonalize factors the whitened offsets, stacked on the slopes' prior, by Gram and
// Schmidt's method. It runs twice, as the rows differ in size by many orders.
func (m *Model) orthogonalize(offsets *mat.Dense) {
	if m.basis != nil {
		var within mat.Dense
		within.Mul(offsets, m.basis)
		offsets = &within
	}
	count, dim := offsets.Dims()
	stacked := mat.NewDense(dim, count+dim, nil)
	stacked.Copy(m.whiten(offsets).T())
	m.upper = mat.NewTriDense(dim, mat.Upper, nil)
	for j := range dim {
		column := stacked.RawRowView(j)[:count+j+1]
		column[count+j] = vague
		for range 2 {
			for i := range j {
				earlier := stacked.RawRowView(i)[:len(column)]
				along := floats.Dot(earlier, column)
				floats.AddScaled(column, -along, earlier)
				m.upper.SetTri(i, j, m.upper.At(i, j)+along)
			}
		}
		m.upper.SetTri(j, j, floats.Norm(column, 2))
		floats.Scale(1/m.upper.At(j, j), column)
	}
	m.design = mat.DenseCopyOf(stacked.Slice(0, dim, 0, count))
}

// embed maps columns from the basis to the coordinates.
func (m *Model) embed(a *mat.Dense) *mat.Dense {
	if m.basis == nil {
		return a
	}
	var b mat.Dense
	b.Mul(m.basis, a)
	return &b
}

// along returns f of an offset's product with each point.
func (m *Model) along(offset []float64, f func(float64) float64) []float64 {
	point, values := floats.MulTo(make([]float64, len(offset)), offset, m.inverse), make([]float64, len(m.scales))
	for k := range values {
		values[k] = f(floats.Dot(point, m.points.RawRowView(k)))
	}
	return values
}

// At returns the expected changes at an offset. Under noise they are not 0 at the centre.
func (m *Model) At(offset []float64) []float64 {
	changes := make([]float64, m.slopes.RawMatrix().Cols)
	for k, covariance := range m.along(offset, kernel) {
		floats.AddScaled(changes, covariance+m.noise, m.weights.RawRowView(k))
	}
	for j, move := range offset {
		floats.AddScaled(changes, move, m.slopes.RawRowView(j))
		floats.AddScaled(changes, move*m.inverse[j]*move*m.inverse[j], m.bends.RawRowView(j))
	}
	return changes
}

// scaled returns the gradients of the points' products, each times its factor.
func (m *Model) scaled(factors []float64) *mat.Dense {
	rows := mat.DenseCopyOf(m.points)
	for k, factor := range factors {
		floats.Mul(rows.RawRowView(k), m.inverse)
		floats.Scale(factor, rows.RawRowView(k))
	}
	return rows
}

// Slopes returns the gradient of each output at an offset, as columns that must not be changed.
func (m *Model) Slopes(offset []float64) *mat.Dense {
	if floats.Norm(offset, 1) == 0 {
		return m.slopes
	}
	var slopes mat.Dense
	slopes.Mul(m.scaled(m.along(offset, rate)).T(), m.weights)
	slopes.Add(&slopes, m.slopes)
	for j, move := range offset {
		floats.AddScaled(slopes.RawRowView(j), 2*move*m.inverse[j]*m.inverse[j], m.bends.RawRowView(j))
	}
	return &slopes
}

// AddHessian adds that of a weighted sum of the outputs, at an offset.
func (m *Model) AddHessian(sum *mat.SymDense, offset, weights []float64) {
	bends := m.along(offset, bend)
	for k := range bends {
		bends[k] *= floats.Dot(m.weights.RawRowView(k), weights)
	}
	var hessian mat.Dense
	hessian.Mul(m.scaled(bends).T(), m.scaled(slices.Repeat([]float64{1}, len(bends))))
	for j, inverse := range m.inverse {
		hessian.RawRowView(j)[j] += 2 * inverse * inverse * floats.Dot(m.bends.RawRowView(j), weights)
	}
	sum.AddSym(sum, mat.NewSymDense(len(offset), hessian.RawMatrix().Data))
}

// spare returns how many points there are beyond those that the slopes take.
func (m *Model) spare() int { return len(m.scales) - m.design.RawMatrix().Rows }

// Amplitude returns the factor on every variance below for a weighted sum of the outputs.
// It is 0 until there are more points than slopes.
func (m *Model) Amplitude(weights []float64) (amplitude float64) {
	if m.spare() <= 0 {
		return 0
	}
	for k := range m.scales {
		misfit := floats.Dot(m.misfit.RawRowView(k), weights)
		amplitude += misfit * misfit
	}
	return amplitude / float64(m.spare())
}

// Doubt returns the covariance of the gradient at the centre.
func (m *Model) Doubt() *mat.SymDense {
	dim, _ := m.upper.Dims()
	root := mat.NewDense(dim, dim, nil)
	for j := range dim {
		root.Set(j, j, 1)
	}
	blas64.Trsm(blas.Left, blas.NoTrans, 1, m.upper.RawTriangular(), root.RawMatrix())
	var covariance mat.SymDense
	covariance.SymOuterK(1, m.embed(root))
	return &covariance
}

// Blur returns the variance that curvature and noise give a forward difference over an offset.
func (m *Model) Blur(offset []float64) float64 {
	point := floats.MulTo(make([]float64, len(offset)), offset, m.inverse)
	floats.Mul(point, point)
	return m.variance(point) / floats.Dot(offset, offset)
}
