package dynamics

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/scaling"
)

// ridgeFit regresses each target on the features, with an intercept that it leaves
// in the residuals. It returns a row of weights for each target. Generalised
// cross-validation (Golub, Heath and Wahba, 1979) chooses each penalty, so exact data
// get an exact fit and a few noisy steps a cautious one.
func ridgeFit(features, targets [][]float64) (weights, residuals [][]float64, err error) {
	x, y := centred(features), centred(targets)
	count, dim := x.Dims()
	var gram mat.SymDense
	gram.SymOuterK(1, x.T())
	var eigen mat.EigenSym
	if !eigen.Factorize(&gram, true) {
		return nil, nil, errors.New("the observations are too large to fit a model to")
	}
	var basis, moments, projected mat.Dense
	eigen.VectorsTo(&basis)
	moments.Mul(x.T(), y)
	projected.Mul(basis.T(), &moments)
	powers := eigen.Values(nil)
	for target := range targets[0] {
		c, values := mat.Col(nil, target, &projected), mat.Col(nil, target, y)
		penalty := bestPenalty(powers, c, floats.Dot(values, values), count)
		for i, power := range powers {
			c[i] /= power + penalty
		}
		w := mat.NewVecDense(dim, nil)
		w.MulVec(&basis, mat.NewVecDense(dim, c))
		weights = append(weights, w.RawVector().Data)
	}
	for i, row := range features {
		residual := slices.Clone(targets[i])
		for target, w := range weights {
			residual[target] -= floats.Dot(w, row)
		}
		residuals = append(residuals, residual)
	}
	return weights, residuals, nil
}

// bestPenalty takes the eigenvalues of X'X, X'y in their basis, and y'y.
func bestPenalty(powers, projected []float64, energy float64, count int) float64 {
	const (
		leastShare = 1e-9 // of the count: a smaller penalty is lost in the rounding of the score
		leastSpare = 0.5  // degrees of freedom: a fit that leaves none scores 0/0
	)
	best, least := float64(count), math.Inf(1)
	for share := 1.0; share > leastShare; share /= math.Sqrt(10) { // two penalties a decade
		penalty, left, spare := share*float64(count), energy, float64(count-1)
		for i, power := range powers {
			left -= projected[i] * projected[i] * (power + 2*penalty) / ((power + penalty) * (power + penalty))
			spare -= power / (power + penalty)
		}
		if score := max(left, 0) / (spare * spare); spare > leastSpare && score < least {
			best, least = penalty, score
		}
	}
	return best
}

func centred(rows [][]float64) *mat.Dense {
	m, mean := mat.NewDense(len(rows), len(rows[0]), nil), scaling.Measure(rows).Shift
	for i, row := range rows {
		floats.SubTo(m.RawRowView(i), row, mean)
	}
	return m
}

// quadraticTerms returns all the products of two inputs if so many samples can determine
// them, and otherwise the squares.
func quadraticTerms(inputs, samples int) (pairs [][2]int) {
	const mostPairs = 200 // bounds the eigendecomposition, whose time is cubic in them
	if inputs*(inputs+1)/2 > min(samples/2, mostPairs) {
		return squares(0, inputs)
	}
	for i := range inputs {
		for j := i; j < inputs; j++ {
			pairs = append(pairs, [2]int{i, j})
		}
	}
	return pairs
}

// squares returns the terms that square the inputs of a range.
func squares(from, to int) (pairs [][2]int) {
	for i := from; i < to; i++ {
		pairs = append(pairs, [2]int{i, i})
	}
	return pairs
}

// quadraticFit fits one target by z'(linear + Q z), where Q has only the listed terms.
func quadraticFit(inputs, targets [][]float64, pairs [][2]int) (linear, q []float64, residuals [][]float64, err error) {
	dim := len(inputs[0])
	weights, residuals, err := ridgeFit(each(inputs, func(z []float64) []float64 {
		return append(slices.Clone(z), each(pairs, func(p [2]int) float64 { return z[p[0]] * z[p[1]] })...)
	}), targets)
	if err != nil {
		return nil, nil, nil, err
	}
	q = make([]float64, dim*dim)
	for i, p := range pairs {
		q[p[0]*dim+p[1]] = weights[0][dim+i]
	}
	return weights[0][:dim], q, residuals, nil
}
