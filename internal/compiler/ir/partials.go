package ir

import "math"

// Each rule here multiplies t by the partial derivative of a pointwise op in
// operand i. The result is nil where that is zero.

func zeroPartial(applied, int, *Node) *Node { return nil }

func addPartial(_ applied, _ int, t *Node) *Node { return t }

func subPartial(a applied, i int, t *Node) *Node {
	if i == 1 {
		return a.Neg(t)
	}
	return t
}

func mulPartial(a applied, i int, t *Node) *Node { return a.Mul(t, a.in[1-i]) }

func divPartial(a applied, i int, t *Node) *Node {
	if i == 0 {
		return a.quotient(t, a.in[1])
	}
	return a.Neg(a.Mul(t, a.quotient(a.y, a.in[1])))
}

// extremePartial gives each operand of a tie half. Selecting keeps an infinite t
// out of the side that lost.
func extremePartial(a applied, i int, t *Node) *Node {
	share := a.Shift(1, a.Scale(-0.5, a.Apply(Equal, a.in[0], a.in[1])))
	return a.Apply(Select, a.Apply(Equal, a.in[i], a.y), a.Mul(t, share), a.Scalar(0))
}

// powPartial avoids 0*Inf: x^0 is flat in x, and 0^p is flat in p.
func powPartial(a applied, i int, t *Node) *Node {
	base, exponent := a.in[0], a.in[1]
	zero, one := a.Scalar(0), a.Scalar(1)
	baseIsZero := a.Apply(Equal, base, zero)
	if i == 1 {
		return a.Mul(t, a.Mul(a.y, a.Apply(Log, a.Apply(Select, baseIsZero, one, base))))
	}
	if exponent.Op != Fill {
		base = a.Apply(Select, a.Mul(baseIsZero, a.Apply(Equal, exponent, zero)), one, base)
	}
	return a.Mul(t, a.Mul(exponent, a.Apply(Pow, base, a.Shift(-1, exponent))))
}

func atan2Partial(a applied, i int, t *Node) *Node {
	return subPartial(a, i, a.Mul(t, a.quotient(a.in[1-i], a.Add(a.Square(a.in[0]), a.Square(a.in[1])))))
}

func selectPartial(a applied, i int, t *Node) *Node {
	if i == 0 {
		return nil
	}
	operands := []*Node{a.in[0], a.Scalar(0), a.Scalar(0)}
	operands[i] = t
	return a.Like(a.n, operands...)
}

// slopeIs returns the rule of an op whose derivative is another op.
func slopeIs(op Op) reverseRule {
	return func(a applied, _ int, t *Node) *Node { return a.Mul(t, a.Apply(op, a.in[0])) }
}

func negPartial(a applied, _ int, t *Node) *Node { return a.Neg(t) }

func sqrtPartial(a applied, _ int, t *Node) *Node { return a.quotient(a.Scale(0.5, t), a.y) }

func logPartial(a applied, _ int, t *Node) *Node { return a.quotient(t, a.in[0]) }

func log1pPartial(a applied, _ int, t *Node) *Node { return a.quotient(t, a.Shift(1, a.in[0])) }

func cosPartial(a applied, _ int, t *Node) *Node { return a.Mul(t, a.Neg(a.Apply(Sin, a.in[0]))) }

func sech2Partial(a applied, _ int, t *Node) *Node {
	return a.Mul(t, a.Mul(a.Scale(-2, a.Apply(Tanh, a.in[0])), a.y))
}

// sigmoidPartial does not use y(1-y), which would round to 0 in the upper tail.
func sigmoidPartial(a applied, _ int, t *Node) *Node {
	return a.Mul(t, a.Mul(a.y, a.Apply(Sigmoid, a.Neg(a.in[0]))))
}

func normalCDFPartial(a applied, _ int, t *Node) *Node {
	return a.Mul(t, a.Scale(1/math.Sqrt(2*math.Pi), a.Apply(Exp, a.Scale(-0.5, a.Square(a.in[0])))))
}
