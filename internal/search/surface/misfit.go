package surface

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// lackOfFit returns the mean sum of squares that a term beyond the quadratic would take from the
// residuals, which is the noise's variance if the cost is quadratic. The terms are those that
// move the fit's minimum: each offset times the squared distance, and that distance squared
// again. This is the score test for added variables. The design and the targets are weighted.
func (f *regression) lackOfFit(rows []row, design *mat.Dense, targets *mat.VecDense) float64 {
	added := mat.NewDense(len(rows), f.dim+1, nil)
	for i, r := range rows {
		squared := floats.Dot(r.offset, r.offset)
		copy(added.RawRowView(i), r.offset)
		added.Set(i, f.dim, squared)
		floats.Scale(squared*design.At(i, f.dim+constantTerm), added.RawRowView(i))
	}
	var overlap, coefficients, explained mat.Dense
	overlap.Mul(design.T(), added)
	coefficients.Mul(f.inverse, &overlap)
	explained.Mul(design, &coefficients)
	added.Sub(added, &explained)
	var residuals mat.VecDense
	residuals.MulVec(design, f.coefficients)
	residuals.SubVec(targets, &residuals)
	var total float64
	for j := range f.dim + 1 {
		term := added.ColView(j)
		if size := mat.Dot(term, term); size > 0 {
			total += math.Pow(mat.Dot(term, &residuals), 2) / size
		}
	}
	return total / float64(f.dim+1)
}
