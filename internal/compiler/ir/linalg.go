package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Linear algebra works on the last two axes of a stack of matrices. A matrix is factored once,
// by a node that has no derivative. Whatever is computed from the factors also takes the matrix
// itself as an operand, and is differentiated in that. So no derivative factors anything again.

// Structure says which elements of a square matrix count, and so how it is factored.
type Structure uint8

// The structures, with their factors.
const (
	General   Structure = iota // L and U in one matrix, and then a row of pivots, as LAPACK has them
	Positive                   // the lower Cholesky factor of (A + A')/2
	Lower                      // the lower triangle, which is its own factor
	Upper                      // likewise
	Symmetric                  // the eigenvectors of (A + A')/2 as columns, and then a row of rising eigenvalues
)

var structureNames = []string{"general", "positive", "lower", "upper", "symmetric"}

func (s Structure) String() string { return structureNames[s] }

// Triangular reports whether a matrix is its own factor.
func (s Structure) Triangular() bool { return s == Lower || s == Upper }

// System is the attributes of a Factor, Solve, Inverse or Factored.
type System struct {
	Structure  Structure
	Transposed bool // a Solve takes the transpose of the matrix
	quantity   quantity
}

// quantity is what a Factored stands for.
type quantity uint8

const (
	noQuantity quantity = iota
	choleskyFactor
	logDeterminant
	eigenvalues
	eigenvectors
)

var quantityNames = []string{"", ", factor", ", logdet", ", values", ", vectors"}

func (s System) detail() string {
	if s.Transposed {
		return fmt.Sprintf("[%v, transposed]", s.Structure)
	}
	return fmt.Sprintf("[%v%s]", s.Structure, quantityNames[s.quantity])
}

// System returns the attributes of an op of linear algebra.
func (n *Node) System() System { return attributes[System](n) }

// The errors of a run that meets a matrix which it cannot take.
var (
	ErrNotPositive = errors.New("not positive definite")
	ErrSingular    = errors.New("singular")
)

// MatrixError is what every back end reports for one of a stack of count matrices.
func MatrixError(node string, index, count int, cause error) error {
	if count == 1 {
		return fmt.Errorf("node %s: the matrix is %w", node, cause)
	}
	return fmt.Errorf("node %s: matrix %d of %d is %w", node, index, count, cause)
}

// square returns the order of the matrices of a, and fails unless it has square ones.
func (b *Builder) square(a *Node) (order Dim, ok bool) {
	if rank := len(a.Shape); rank < 2 || a.Shape[rank-1] != a.Shape[rank-2] {
		b.Fail(fmt.Errorf("shape %v is no square matrix, nor a stack of them", a.Shape))
	}
	if b.err != nil {
		return 0, false
	}
	return a.Shape[len(a.Shape)-1], true
}

// matrices returns the shape of a stack like s whose matrices have other lengths.
func (s Shape) matrices(rows, cols Dim) Shape { return s[:len(s)-2].Append(rows).Append(cols) }

// factorsOf returns the shape of the factors of a stack of square matrices.
func (s Structure) factorsOf(a Shape) Shape {
	if n := a[len(a)-1]; s == General || s == Symmetric {
		return a.matrices(n.Plus(1), n)
	}
	return a
}

// factor returns the factors of a.
func (b *Builder) factor(a *Node, s Structure) *Node {
	if _, ok := b.square(a); !ok || s.Triangular() {
		return a
	}
	return b.add(Node{Op: Factor, In: []*Node{a}, Attributes: System{Structure: s}, Shape: s.factorsOf(a.Shape)})
}

// fromFactors adds an op whose last two operands are a matrix and its factors.
func (b *Builder) fromFactors(op Op, s System, in ...*Node) *Node {
	a, factors := in[len(in)-2], in[len(in)-1]
	n, ok := b.square(a)
	if !ok {
		return b.Fail(b.err)
	}
	x := in[0].Shape
	switch {
	case !factors.Shape.Equal(s.Structure.factorsOf(a.Shape)):
		return b.Fail(fmt.Errorf("a %v matrix of shape %v has no factors of shape %v", s.Structure, a.Shape, factors.Shape))
	case len(x) != len(a.Shape) || !x.matrices(n, n).Equal(a.Shape) || op == Solve && x[len(x)-2] != n:
		return b.Fail(fmt.Errorf("a matrix of shape %v does not fit shape %v", a.Shape, x))
	}
	return b.add(Node{Op: op, In: slices.Clone(in), Attributes: s, Shape: x})
}

// Solve returns the x with a x = rhs. The two have the same leading axes.
func (b *Builder) Solve(a, rhs *Node, s Structure) *Node {
	system := System{Structure: s}
	if s.Triangular() && a.Op == Transpose && swapsLastAxes(a.Perm()) {
		a, system = a.In[0], System{Structure: Lower + Upper - s, Transposed: true}
	}
	return b.fromFactors(Solve, system, rhs, a, b.factor(a, s))
}

// MatrixInverse returns the inverse of each matrix.
func (b *Builder) MatrixInverse(a *Node, s Structure) *Node {
	return b.inverse(System{Structure: s}, a, b.factor(a, s))
}

func (b *Builder) inverse(s System, a, factors *Node) *Node {
	n, ok := b.square(a)
	switch {
	case !ok:
		return b.Fail(b.err)
	case s.Structure == Positive: // symmetry saves two thirds of the work
		return b.fromFactors(Invert, System{Structure: Positive}, a, factors)
	}
	return b.fromFactors(Solve, s, b.Broadcast(b.Identity(n), a.Shape), a, factors)
}

// Cholesky returns the lower triangular L with L L' = (a + a')/2.
func (b *Builder) Cholesky(a *Node) *Node {
	l := b.factor(a, Positive)
	return b.fromFactors(Factored, System{Structure: Positive, quantity: choleskyFactor}, l, a, l)
}

// LogDet returns the logarithm of each determinant's magnitude, and its sign, as 1 x 1 matrices.
func (b *Builder) LogDet(a *Node, s Structure) (logarithm, sign *Node) {
	n, ok := b.square(a)
	if !ok {
		return b.Fail(b.err), b.Fail(b.err)
	}
	last, factors := len(a.Shape)-1, b.factor(a, s)
	diagonal := b.ReduceAxes(Sum, b.Apply(Select, b.Identity(n), b.Cut(factors, Range{last - 1, 0, 1}, n), b.Scalar(0)), last)
	logarithm = b.ReduceAxes(Sum, b.Apply(Log, b.Apply(Abs, diagonal)), last-1)
	flips := b.ReduceAxes(Sum, b.Apply(Less, diagonal, b.Scalar(0)), last-1)
	switch s {
	case Positive:
		logarithm = b.Scale(2, logarithm)
	case General: // each exchange of rows flips the sign
		flips = b.Add(flips, b.ReduceAxes(Sum, b.Apply(Less, b.Iota(n), b.Cut(factors, Range{last - 1, n, 1}, 1)), last))
	}
	odd := b.Sub(flips, b.Scale(2, b.Apply(Floor, b.Scale(0.5, flips))))
	// The first factor is 0 for a singular matrix, and NaN for one that holds NaN.
	sign = b.Mul(b.Neg(b.ReduceAxes(ReduceMax, b.Neg(b.Apply(Sign, b.Apply(Abs, diagonal))), last-1)), b.Shift(1, b.Scale(-2, odd)))
	return b.fromFactors(Factored, System{Structure: s, quantity: logDeterminant}, logarithm, a, factors), sign
}

// Eigen returns the count largest eigenvalues of (a + a')/2, rising along a row, and their
// eigenvectors as columns. The element of largest magnitude in each is positive.
func (b *Builder) Eigen(a *Node, count Dim) (values, vectors *Node) {
	return b.eigen(a, b.factor(a, Symmetric), count)
}

func (b *Builder) eigen(a, factors *Node, count Dim) (values, vectors *Node) {
	n, ok := b.square(a)
	if !ok {
		return b.Fail(b.err), b.Fail(b.err)
	}
	last := len(a.Shape) - 1
	part := func(q quantity, first, rows Dim) *Node {
		value := b.Cut(b.Cut(factors, Range{last - 1, first, 1}, rows), Range{last, n.Minus(count), 1}, count)
		return b.fromFactors(Factored, System{Structure: Symmetric, quantity: q}, value, a, factors)
	}
	return part(eigenvalues, n, 1), part(eigenvectors, 0, n)
}

func (s System) record(r *NodeRecord) {
	r.Kind, r.Transposed, r.Index = s.Structure.String(), []bool{s.Transposed}, int(s.quantity)
}

// system undoes record.
func (r *NodeRecord) system(op Op) (System, error) {
	s := System{Structure(slices.Index(structureNames, r.Kind)), r.Transposed[0], quantity(r.Index)}
	valid := s.Structure <= Symmetric && r.Index >= 0 && r.Index < len(quantityNames) && (op == Factored) == (r.Index > 0)
	switch op {
	case Factor:
		valid = valid && len(r.In) == 1 && !s.Structure.Triangular()
	case Invert:
		valid = valid && len(r.In) == 2 && s.Structure == Positive
	default:
		valid = valid && len(r.In) == 3 && (s.Structure == Symmetric) == (s.quantity >= eigenvalues)
	}
	if !valid {
		return s, fmt.Errorf("op %v has no form %d for a %q matrix and %d operands", op, r.Index, r.Kind, len(r.In))
	}
	return s, nil
}
