package ir

func matMulShape(b *Builder, n *Node, in []*Node) *Node {
	return b.MatMulSum(n.Transposes().A, n.Transposes().B, in...)
}

func matMulValue(n *Node, in [][]float64, out []float64) error {
	rows, inner := n.In[0].Shape.Matrix(n.Transposes().A)
	_, cols := n.Shape.Matrix(false)
	x, y, m, k, c := in[0], in[1], int(rows), int(inner), int(cols)
	xRow, xStep, yStep, yCol := k, 1, c, 1
	if n.Transposes().A {
		xRow, xStep = 1, m
	}
	if n.Transposes().B {
		yStep, yCol = 1, k
	}
	for at := range out {
		batch, i, j := at/(m*c), at/c%m, at%c
		for p := range k {
			out[at] += x[batch*m*k+i*xRow+p*xStep] * y[batch*k*c+p*yStep+j*yCol]
		}
	}
	return nil
}

func matMulAdjoint(a applied, i int, bar *Node) *Node {
	switch n := a.n; {
	case i == 0 && n.Transposes().A:
		return a.MatMul(a.in[1], bar, n.Transposes().B, true)
	case i == 0:
		return a.MatMul(bar, a.in[1], false, !n.Transposes().B)
	case n.Transposes().B:
		return a.MatMul(bar, a.in[0], true, n.Transposes().A)
	}
	return a.MatMul(a.in[0], bar, !a.n.Transposes().A, false)
}

// matMulSupport has a row of the left factor in use if any of that row of the
// product is, and likewise a column of the right.
func matMulSupport(a applied, i int, used *Node) *Node {
	rank := len(a.n.Shape)
	lines := a.ReduceAxes(Sum, used, rank-1-i)
	if i == 0 && a.n.Transposes().A || i == 1 && a.n.Transposes().B {
		lines = a.Transpose(lines, swapped(rank, rank-2)...)
	}
	return a.Broadcast(lines, a.in[i].Shape)
}

func matMulBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	if m.last && len(n.Shape) == 2 {
		return matMulColumns(m, n, in, batched)
	}
	return leading(matMulRows)(m, n, in, batched)
}

func matMulRows(m mapper, n *Node, in []*Node, batched []bool) *Node {
	// shared multiplies each matrix of a stack by one matrix, as one product.
	shared := func(stack, factor *Node, transStack, transFactor bool) *Node {
		if transStack {
			stack = m.Transpose(stack, 0, 2, 1)
		}
		_, cols := factor.Shape.Matrix(transFactor)
		return m.Reshape(m.MatMul(m.merged(stack), factor, false, transFactor), stack.Shape.With(2, cols))
	}
	switch {
	case len(n.Shape) == 2 && !batched[1]:
		return shared(in[0], in[1], n.Transposes().A, n.Transposes().B)
	case len(n.Shape) == 2 && !batched[0]:
		return m.Transpose(shared(in[1], in[0], !n.Transposes().B, !n.Transposes().A), 0, 2, 1)
	}
	in = m.widen(in, batched)
	return m.StackedMatMul(in[0], in[1], n.Transposes().A, n.Transposes().B)
}

func matMulColumns(m mapper, n *Node, in []*Node, batched []bool) *Node {
	// flipped transposes each matrix of a batch, if asked to.
	flipped := func(x *Node, flip bool) *Node {
		if flip {
			return m.Transpose(x, 1, 0, 2)
		}
		return x
	}
	// shared multiplies one matrix by each matrix of a batch, as one product.
	shared := func(factor, batch *Node, transFactor, transBatch bool) *Node {
		batch = flipped(batch, transBatch)
		s := batch.Shape
		rows, _ := factor.Shape.Matrix(transFactor)
		return m.Reshape(m.MatMul(factor, m.Reshape(batch, Shape{s[0], s[1].Times(s[2])}), transFactor, false), s.With(0, rows))
	}
	switch {
	case !batched[0]:
		return shared(in[0], in[1], n.Transposes().A, n.Transposes().B)
	case !batched[1]:
		return flipped(shared(in[1], in[0], !n.Transposes().B, !n.Transposes().A), true)
	}
	x, y := flipped(in[0], !n.Transposes().A), flipped(in[1], n.Transposes().B) // the inner axis leads both
	k, rows, cols := x.Shape[0], n.Shape[0], n.Shape[1]
	terms := m.Mul(m.Reshape(x, Shape{k, rows, 1, m.length}), m.Reshape(y, Shape{k, 1, cols, m.length}))
	return m.Reshape(m.ReduceAxes(Sum, terms, 0), m.batchOf(n.Shape))
}
