package ir

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"
)

// The value rules are gonum's LAPACK, a matrix at a time.
var reference gonum.Implementation

// eachMatrix visits the matrices of the last operand, which have the given order, and of the result.
func eachMatrix(n *Node, in [][]float64, out []float64, visit func(order int, a, out []float64) error) error {
	shape, a := n.In[len(in)-1].Shape, in[len(in)-1]
	count := int(shape[:len(shape)-2].Size())
	for i := range count {
		if err := visit(int(shape[len(shape)-1]), a[i*len(a)/count:(i+1)*len(a)/count], out[i*len(out)/count:(i+1)*len(out)/count]); err != nil {
			return MatrixError(n.Label, i, count, err)
		}
	}
	return nil
}

func factorValue(node *Node, in [][]float64, out []float64) error {
	return eachMatrix(node, in, out, func(n int, a, out []float64) error {
		if node.System().Structure == General {
			pivots := make([]int, n)
			copy(out, a)
			reference.Dgetrf(n, n, out, n, pivots)
			for i, pivot := range pivots {
				out[n*n+i] = float64(pivot)
			}
			return nil
		}
		for i := range n {
			for j := range i + 1 {
				out[i*n+j] = (a[i*n+j] + a[j*n+i]) / 2
			}
		}
		if node.System().Structure == Symmetric {
			eigenValue(n, out)
		} else if !reference.Dpotrf(blas.Lower, n, out, n) {
			return ErrNotPositive
		}
		return nil
	})
}

// eigenValue turns the lower triangle of a symmetric matrix into its factors, or into NaN if it is not finite.
func eigenValue(n int, a []float64) {
	work := make([]float64, 3*n)
	if slices.ContainsFunc(a, func(x float64) bool { return x*0 != 0 }) || !reference.Dsyev(lapack.EVCompute, blas.Lower, n, a, n, a[n*n:], work, len(work)) {
		floats.AddConst(math.NaN(), a)
		return
	}
	for j := range n {
		largest := 0.0
		for i := range n {
			if math.Abs(a[i*n+j]) > math.Abs(largest) {
				largest = a[i*n+j]
			}
		}
		for i := range n {
			a[i*n+j] *= sign(largest)
		}
	}
}

func solveValue(node *Node, in [][]float64, out []float64) error {
	copy(out, in[0])
	s, form := node.System(), blas.NoTrans
	if s.Transposed {
		form = blas.Trans
	}
	return eachMatrix(node, in, out, func(n int, a, x []float64) error {
		for i := range n {
			if a[i*n+i] == 0 {
				return ErrSingular
			}
		}
		switch cols := len(x) / n; s.Structure {
		case General:
			pivots := make([]int, n)
			for i := range pivots {
				pivots[i] = min(max(int(a[n*n+i]), 0), n-1)
			}
			reference.Dgetrs(form, n, cols, a, n, pivots, x, cols)
		case Positive:
			reference.Dpotrs(blas.Lower, n, cols, a, n, x, cols)
		case Lower:
			reference.Dtrtrs(blas.Lower, form, blas.NonUnit, n, cols, a, n, x, cols)
		default:
			reference.Dtrtrs(blas.Upper, form, blas.NonUnit, n, cols, a, n, x, cols)
		}
		return nil
	})
}

func invertValue(node *Node, in [][]float64, out []float64) error {
	return eachMatrix(node, in, out, func(n int, l, out []float64) error {
		for i := range n {
			out[i*n+i] = 1
		}
		reference.Dpotrs(blas.Lower, n, n, l, n, out, n)
		return nil
	})
}
