package expr

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Structure says what is known of a square matrix, and so how it is factored. All that is
// asked of one matrix under one structure, derivatives included, shares one factorisation.
type Structure uint8

// The structures.
const (
	// General is any matrix. It is factored as LU, with partial pivoting.
	General = Structure(ir.General)
	// Positive is a symmetric positive definite matrix, which is factored by Cholesky's method.
	// A matrix A stands for (A + A')/2, so its gradient is symmetric.
	Positive = Structure(ir.Positive)
	// Lower and Upper are triangular. The other triangle is not read.
	Lower = Structure(ir.Lower)
	Upper = Structure(ir.Upper)
)

// A run that meets a matrix which it cannot take ends with an error that names the line and
// matches one of these. A trainer's step then changes nothing.
var (
	ErrNotPositive = ir.ErrNotPositive
	// ErrSingular is for a pivot that is exactly 0. A matrix that is nearly singular gives large numbers.
	ErrSingular = ir.ErrSingular
)

// order returns that of the square matrices in the last two axes.
func (a Value) order(s Structure) ir.Dim {
	shape := a.node().Shape
	switch last := len(shape) - 1; {
	case s > Upper:
		a.g.fail("there is no structure %d", s)
	case last < 1 || shape[last] != shape[last-1]:
		a.g.fail("shape %v is no square matrix, nor a stack of them", shape)
	}
	return shape[len(shape)-1]
}

// Cholesky returns the lower triangular L with L L' = (A + A')/2, for each matrix A in the last two axes.
// [Value.Solve] and [Value.LogDet] of a [Positive] matrix have far cheaper derivatives than the same formulas in L.
func (a Value) Cholesky() Value { return a.real((*ir.Builder).Cholesky) }

// Solve returns the x with a.MatMul(x) = y. As there, a vector is a column, and the axes before the last two broadcast.
func (a Value) Solve(y Value, s Structure) Value {
	g := graphOf(a, y)
	return g.build(func() Value {
		b, n, rhs := g.b, g.own(a).order(s), g.own(y).n
		if len(rhs.Shape) == 1 {
			rhs = column(b, rhs)
		}
		stack := a.n.Shape[:len(a.n.Shape)-2]
		all, ok := ir.Union(stack, rhs.Shape[:max(len(rhs.Shape)-2, 0)])
		if !ok || len(rhs.Shape) < 2 || rhs.Shape[len(rhs.Shape)-2] != n {
			g.fail("cannot solve with a matrix of shape %v for shape %v", a.n.Shape, y.n.Shape)
		}
		rhs = b.Broadcast(rhs, slices.Concat(all, rhs.Shape[len(rhs.Shape)-2:]))
		// An axis along which the matrix is shared becomes more columns.
		var own, shared []int
		for axis, length := range slices.Concat(ir.Ones(len(all)-len(stack)), stack) {
			if length == all[axis] {
				own = append(own, axis)
			} else {
				shared = append(shared, axis)
			}
		}
		perm := slices.Concat(own, []int{len(all)}, shared, []int{len(all) + 1})
		moved := b.Transpose(rhs, perm...)
		lead := moved.Shape[:len(own)+1]
		x := b.Solve(b.Reshape(a.n, lead.Append(n)), b.Reshape(moved, lead.Append(moved.Shape[len(lead):].Size())), ir.Structure(s))
		if x = b.Transpose(b.Reshape(x, moved.Shape), ir.Inverse(perm)...); len(y.n.Shape) == 1 {
			x = b.Reshape(x, all.Append(n))
		}
		return Value{g, x, ir.Real}
	})
}

// Inverse returns that of each matrix. [Value.Solve] is cheaper and more accurate than a product with it.
func (a Value) Inverse(s Structure) Value {
	return a.real(func(b *ir.Builder, n *ir.Node) *ir.Node {
		a.order(s)
		return b.MatrixInverse(n, ir.Structure(s))
	})
}

// LogDet returns the logarithm of the magnitude of each matrix's determinant, which is -Inf if that is 0.
func (a Value) LogDet(s Structure) Value { return a.determinant(s)[0] }

// DetSign returns the sign of each matrix's determinant: -1, 0 or 1.
func (a Value) DetSign(s Structure) Value { return a.determinant(s)[1] }

func (a Value) determinant(s Structure) []Value {
	return a.g.buildAll(2, func() []Value {
		a.order(s)
		b, stack := a.g.b, a.n.Shape[:len(a.n.Shape)-2]
		logarithm, sign := b.LogDet(a.n, ir.Structure(s))
		return []Value{{a.g, b.Reshape(logarithm, stack), ir.Real}, {a.g, b.Reshape(sign, stack), ir.Real}}
	})
}

// Eigh returns the rising eigenvalues of (A + A')/2, and its orthonormal eigenvectors as columns, for each
// matrix A in the last two axes. The element of largest magnitude in each eigenvector is positive.
//
// The eigenvalues always have a finite gradient. If two are equal to within rounding, their eigenvectors have no
// derivative, and so neither has that gradient. What takes those derivatives is then NaN or infinite.
func (a Value) Eigh() (values, vectors Value) {
	return a.eigenpairs(func() ir.Dim { return a.order(General) })
}

// EighTop is [Value.Eigh] for the k largest eigenvalues, which still rise. Ties among the others do not harm
// the eigenvectors' gradient, nor the eigenvalues' second derivatives.
func (a Value) EighTop(k int) (values, vectors Value) {
	return a.eigenpairs(func() ir.Dim {
		n, count := a.order(General), a.g.shape([]int{k})[0]
		if count == 0 || n.Minus(count).Negative() {
			a.g.fail("a matrix of shape %v has no %v eigenvalues", a.n.Shape, count)
		}
		return count
	})
}

func (a Value) eigenpairs(count func() ir.Dim) (values, vectors Value) {
	both := a.g.buildAll(2, func() []Value {
		k := count()
		w, v := a.g.b.Eigen(a.n, k)
		return []Value{{a.g, a.g.b.Reshape(w, a.n.Shape[:len(a.n.Shape)-2].Append(k)), ir.Real}, {a.g, v, ir.Real}}
	})
	return both[0], both[1]
}

// Identity returns the identity matrix of order n.
func (g *Graph) Identity(n int) Value {
	return g.build(func() Value { return Value{g, g.b.Identity(g.shape([]int{n})[0]), ir.Real} })
}
