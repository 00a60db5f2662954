package surface

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/quadratic"
)

const (
	// A residual of halfWeight deviations halves a row's weight, which costs normal noise
	// about 3% in efficiency. One of noWeight times that ends it.
	halfWeight, noWeight = 3, 1e3
	// mostCrossed is the most coordinates whose products are fitted. Their number grows
	// with the square, and the time with the fourth power.
	mostCrossed = 16
	// passes is how often the weights and the ridges are revised in a fit.
	passes = 3
	// leastRidge keeps the system definite, and mostRidge lets a class come back.
	// firstRidge is about what one design weighs.
	leastRidge, firstRidge, mostRidge = 1e-9, 10, 1e4
	// jitter keeps it so when terms are large and dependent.
	jitter = 1e-12
	// medianToDeviation turns a normal variable's median size into its deviation.
	medianToDeviation = 1.4826
)

// The terms of the regression come in this order: the slopes; then these three; then
// each coordinate's square; then the products of pairs.
const (
	constantTerm = iota
	centreTerm   // 1 for a trial made at a centre, so that a cusp there does not bend the fit
	bowlTerm     // the squared distance
	sharedTerms
)

// row is one trial, as the regression sees it.
type row struct {
	offset       []float64
	cost, weight float64
	atCentre     bool
}

// regression is a quadratic fitted by robust weighted least squares.
type regression struct {
	dim          int
	coefficients *mat.VecDense
	inverse      *mat.SymDense // the coefficients' covariance over the squared deviation
	deviation    float64       // of a trial with the weight 1
	lack         float64       // of fit, over the noise's variance
}

func terms(offset []float64, atCentre bool) []float64 {
	t := append(slices.Clone(offset), 1, 0, floats.Dot(offset, offset)/2)
	if atCentre {
		t[len(offset)+centreTerm] = 1
	}
	for _, x := range offset {
		t = append(t, x*x/2)
	}
	for i := 0; i < len(offset) && len(offset) <= mostCrossed; i++ {
		for _, y := range offset[:i] {
			t = append(t, offset[i]*y/math.Sqrt2)
		}
	}
	return t
}

// fit weighs the rows again by Cauchy's function of their residuals, so that outliers
// count for little. The squares and the products each have a ridge, which it revises
// by MacKay's rule ("Bayesian Interpolation", 1992): a class of terms that predicts
// nothing is shrunk away, and leaves a round bowl. The noise's known deviation bounds the
// residuals' from below, as their median is 0 if most replies are equal.
func fit(rows []row, ridges *[2]float64, noise float64) (*regression, bool) {
	dim, n := len(rows[0].offset), len(rows)
	p := len(terms(rows[0].offset, false))
	classes := [2][2]int{{dim + sharedTerms, 2*dim + sharedTerms}, {2*dim + sharedTerms, p}}
	design, weighted, costs := mat.NewDense(n, p, nil), mat.NewDense(n, p, nil), make([]float64, n)
	for i, r := range rows {
		design.SetRow(i, terms(r.offset, r.atCentre))
		costs[i] = r.cost
	}
	middle := median(costs)
	floats.AddConst(-middle, costs)
	f := &regression{dim: dim, coefficients: &mat.VecDense{}, inverse: &mat.SymDense{}}
	// The first weights only shut out costs that are far beyond the rest.
	residuals, targets := slices.Clone(costs), mat.NewVecDense(n, nil)
	scale := 2 * medianToDeviation * medianSize(residuals)
	for range passes {
		var total float64
		for i, r := range rows {
			weight := r.weight
			if max(scale, noise) > 0 {
				z := residuals[i] / (halfWeight * max(scale, noise))
				weight /= 1 + z*z
				if math.Abs(z) > noWeight {
					weight = 0
				}
			}
			floats.ScaleTo(weighted.RawRowView(i), math.Sqrt(weight), design.RawRowView(i))
			targets.SetVec(i, math.Sqrt(weight)*costs[i])
			total += r.weight
		}
		if !f.solve(weighted, targets, classes, ridges) {
			return nil, false
		}
		used, determined := float64(dim+sharedTerms), [2]float64{}
		for c, class := range classes {
			for j := class[0]; j < class[1]; j++ {
				determined[c] += 1 - ridges[c]*f.inverse.At(j, j)
			}
			used += determined[c]
		}
		for i, r := range rows {
			residuals[i] = (costs[i] - floats.Dot(design.RawRowView(i), f.coefficients.RawVector().Data)) * math.Sqrt(r.weight)
		}
		scale = medianToDeviation * medianSize(residuals) * math.Sqrt(float64(n)/max(float64(n)-used, 1))
		scale = max(scale, noise/2)
		for c, class := range classes {
			if size := floats.Norm(f.coefficients.RawVector().Data[class[0]:class[1]], 2); size > 0 {
				ridges[c] = min(max(determined[c]*(scale/size)*(scale/size), leastRidge, ridges[c]/10), mostRidge)
			}
		}
	}
	if f.deviation = scale; noise > 0 {
		f.lack = f.lackOfFit(rows, weighted, targets) / math.Pow(min(scale, noise), 2)
	}
	f.coefficients.RawVector().Data[dim+constantTerm] += middle
	return f, finite.All(f.coefficients.RawVector().Data...) && finite.All(scale)
}

func (f *regression) solve(design *mat.Dense, targets *mat.VecDense, classes [2][2]int, ridges *[2]float64) bool {
	var gram mat.SymDense
	gram.SymOuterK(1, design.T())
	for j := range gram.SymmetricDim() {
		gram.SetSym(j, j, gram.At(j, j)*(1+jitter)+leastRidge)
	}
	if j := f.dim + centreTerm; gram.At(j, j) == leastRidge { // no trial was made at a centre
		gram.SetSym(j, j, 1)
	}
	for c, class := range classes {
		for j := class[0]; j < class[1]; j++ {
			gram.SetSym(j, j, gram.At(j, j)+ridges[c])
		}
	}
	var factors mat.Cholesky
	if !factors.Factorize(&gram) || factors.InverseTo(f.inverse) != nil {
		return false
	}
	var moments mat.VecDense
	moments.MulVec(design.T(), targets)
	return factors.SolveVecTo(f.coefficients, &moments) == nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func medianSize(values []float64) float64 {
	sizes := make([]float64, len(values))
	for i, v := range values {
		sizes[i] = math.Abs(v)
	}
	return median(sizes)
}

// quadratic returns the fit, less its constant.
func (f *regression) quadratic() quadratic.Model {
	c, dim := f.coefficients.RawVector().Data, f.dim
	hessian, next := mat.NewSymDense(dim, nil), 2*dim+sharedTerms
	for i := range dim {
		hessian.SetSym(i, i, c[dim+bowlTerm]+c[dim+sharedTerms+i])
		for j := 0; j < i && dim <= mostCrossed; j, next = j+1, next+1 {
			hessian.SetSym(i, j, c[next]/math.Sqrt2)
		}
	}
	return quadratic.Model{Gradient: slices.Clone(c[:dim]), Hessian: hessian}
}

// slopeError returns the root mean square of the norm of the gradient's error.
func (f *regression) slopeError() float64 {
	var variance float64
	for i := range f.dim {
		variance += f.inverse.At(i, i)
	}
	return f.deviation * math.Sqrt(variance)
}
