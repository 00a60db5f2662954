package ir

// The derivatives follow from A X = B, L L' = A and A V = V diag(w) by implicit differentiation.

// matrixOp describes an op whose last two operands are a matrix and its factors.
func matrixOp(name string, value valueRule, forward forwardRule, reverse reverseRule, batch batchRule) rules {
	shape := func(b *Builder, n *Node, in []*Node) *Node { return b.fromFactors(n.Op, n.System(), in...) }
	return rules{name: name, family: implicit, shape: shape, value: value, forward: forward, reverse: reverse, support: matrixSupport, batch: batch}
}

func factorShape(b *Builder, n *Node, in []*Node) *Node { return b.factor(in[0], n.System().Structure) }

// matrixSupport has all of a matrix in use if any of its result is, and likewise a column of a right-hand side.
func matrixSupport(a applied, i int, used *Node) *Node {
	last := len(a.n.Shape) - 1
	if used = a.ReduceAxes(Sum, used, last-1); a.n.Op != Solve || i > 0 {
		used = a.ReduceAxes(Sum, used, last)
	}
	return a.Broadcast(used, a.in[i].Shape)
}

// flip transposes each matrix.
func (b *Builder) flip(x *Node) *Node {
	if b.err != nil {
		return x
	}
	return b.Transpose(x, swapped(len(x.Shape), len(x.Shape)-2)...)
}

// project keeps what a structure reads of each matrix. It is its own adjoint.
func (b *Builder) project(x *Node, s Structure) *Node {
	switch {
	case s == General || b.err != nil:
		return x
	case !s.Triangular():
		return b.Scale(0.5, b.Add(x, b.flip(x)))
	}
	n := x.Shape[len(x.Shape)-1]
	early, late := b.Iota(n), b.Reshape(b.Iota(n), Shape{n, 1})
	if s == Upper {
		early, late = late, early
	}
	return b.Apply(Select, b.Apply(LessEqual, early, late), x, b.Scalar(0))
}

func solveForward(a applied, dots []*Node) *Node {
	s, rhs := a.n.System(), dots[0]
	if dots[1] != nil {
		rhs = a.accumulate(rhs, a.Neg(a.StackedMatMul(a.project(dots[1], s.Structure), a.y, s.Transposed, false)))
	}
	if rhs == nil {
		return nil
	}
	return a.Like(a.n, rhs, a.in[1], a.in[2])
}

func solveReverse(a applied, i int, bar *Node) *Node {
	s, adjoint := a.n.System(), a.n.System()
	adjoint.Transposed = !s.Transposed && s.Structure != Positive
	left, right := a.fromFactors(Solve, adjoint, bar, a.in[1], a.in[2]), a.y
	switch {
	case i == 0:
		return left
	case i == 2:
		return nil
	case s.Transposed:
		left, right = right, left
	}
	return a.project(a.StackedMatMul(a.Neg(left), right, false, true), s.Structure)
}

// solveBatch gives a shared matrix the whole batch as more columns.
func solveBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	if batched[1] || batched[2] {
		return leading(mapper.lift)(m, n, in, batched)
	}
	rank, rhs := len(n.Shape), in[0]
	if !m.last {
		rhs = m.MoveAxis(rhs, 0, rank)
	}
	x := m.Like(n, m.Reshape(rhs, n.Shape.With(rank-1, n.Shape[rank-1].Times(m.length))), in[1], in[2])
	if x = m.Reshape(x, n.Shape.Append(m.length)); m.last {
		return x
	}
	return m.MoveAxis(x, rank, 0)
}

// invertPartial is its own adjoint, as the inverse is symmetric.
func invertPartial(a applied, i int, t *Node) *Node {
	if i > 0 {
		return nil
	}
	return a.Neg(a.StackedMatMul(a.y, a.StackedMatMul(a.project(t, Positive), a.y, false, false), false, false))
}

func factoredForward(a applied, dots []*Node) *Node {
	dot, last := dots[1], len(a.n.Shape)-1
	if dot == nil {
		return nil
	}
	switch a.n.System().quantity {
	case choleskyFactor:
		return a.StackedMatMul(a.y, a.halfLower(a.whiten(a.project(dot, Positive), false)), false, false)
	case logDeterminant:
		return a.ReduceAxes(Sum, a.Mul(a.logDetGradient(), dot), last-1, last)
	case eigenvalues:
		_, v := a.eigen(a.in[1], a.in[2], a.n.Shape[last])
		return a.ReduceAxes(Sum, a.Mul(v, a.StackedMatMul(dot, v, false, false)), last-1)
	}
	return a.turn(a.StackedMatMul(a.project(dot, Symmetric), a.y, false, false))
}

func factoredReverse(a applied, i int, bar *Node) *Node {
	if i != 1 {
		return nil
	}
	switch a.n.System().quantity {
	case choleskyFactor:
		return a.project(a.whiten(a.halfLower(a.StackedMatMul(a.y, a.project(bar, Lower), true, false)), true), Positive)
	case logDeterminant:
		return a.Mul(bar, a.logDetGradient())
	case eigenvalues:
		_, v := a.eigen(a.in[1], a.in[2], a.n.Shape[len(a.n.Shape)-1])
		return a.StackedMatMul(a.Mul(v, bar), v, false, true)
	}
	return a.project(a.StackedMatMul(a.turn(bar), a.y, false, true), Symmetric)
}

// whiten returns inv(L) x' inv(L'), for the Cholesky factor L or its transpose.
func (a applied) whiten(x *Node, transposed bool) *Node {
	s := System{Structure: Lower, Transposed: transposed}
	return a.fromFactors(Solve, s, a.flip(a.fromFactors(Solve, s, x, a.y, a.y)), a.y, a.y)
}

// halfLower returns the lower triangle of x, with half of its diagonal.
func (a applied) halfLower(x *Node) *Node {
	return a.Mul(a.project(x, Lower), a.Shift(1, a.Scale(-0.5, a.Identity(a.n.Shape[len(a.n.Shape)-1]))))
}

// logDetGradient is the transposed inverse, in the elements that count.
func (a applied) logDetGradient() *Node {
	s, matrix := a.n.System().Structure, a.in[1]
	if !s.Triangular() {
		return a.inverse(System{Structure: s, Transposed: true}, matrix, a.in[2])
	}
	last := len(matrix.Shape) - 1
	diagonal := a.Identity(matrix.Shape[last])
	return a.Div(diagonal, a.ReduceAxes(Sum, a.Apply(Select, diagonal, matrix, a.Scalar(0)), last))
}

// tieWidth returns the gap, relative to the largest eigenvalue, that rounding can open between two equal ones.
func tieWidth(dtype DType) float64 {
	if dtype == Float32 {
		return 0x1p-19
	}
	return 0x1p-42
}

// turn multiplies column j of x by the pseudo-inverse of w[j] - A, where w[j] belongs to column j of the result.
// If that eigenvalue is repeated, a quotient of rounding errors would pass for a derivative. So it divides by 0.
func (a applied) turn(x *Node) *Node {
	last := len(a.n.Shape) - 1
	n, count := a.n.Shape[last-1], a.n.Shape[last]
	all, vectors := a.eigen(a.in[1], a.in[2], n)
	own, _ := a.eigen(a.in[1], a.in[2], count)
	gaps := a.Sub(own, a.flip(all))
	width := a.Scale(tieWidth(a.dtype), a.ReduceAxes(ReduceMax, a.Apply(Abs, all), last))
	same := a.Apply(Equal, a.Reshape(a.Iota(n), Shape{n, 1}), a.Add(a.Iota(count), a.Sub(a.Count(n), a.Count(count))))
	gaps = a.Apply(Select, same, a.Scalar(1), a.Mul(gaps, a.Apply(Less, width, a.Apply(Abs, gaps))))
	shares := a.Apply(Select, same, a.Scalar(0), a.Div(a.StackedMatMul(vectors, x, true, false), gaps))
	return a.StackedMatMul(vectors, shares, false, false)
}
