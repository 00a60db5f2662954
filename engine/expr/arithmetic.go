package expr

import "github.com/violin/violin/internal/compiler/ir"

// widest returns the kind that holds both.
func widest(k, l ir.Kind) ir.Kind { return min(k, l) }

// pair returns the operands of a binary op, and their widest kind.
func (g *Graph) pair(x, y Operand) (left, right *ir.Node, kind ir.Kind) {
	a, b := g.operand(x), g.operand(y)
	if kind = widest(a.kind, b.kind); kind == ir.Integer {
		a, b = g.held(a), g.held(b)
	}
	return a.n, b.n, kind
}

func (x Value) binary(op ir.Op, y Operand, result func(n *ir.Node, kind ir.Kind) Value) Value {
	return x.g.build(func() Value {
		left, right, kind := x.g.pair(x, y)
		return result(x.g.b.Apply(op, left, right), kind)
	})
}

func (g *Graph) same(n *ir.Node, kind ir.Kind) Value { return Value{g, n, kind} }
func (g *Graph) truth(n *ir.Node, _ ir.Kind) Value   { return Value{g, n, ir.Boolean} }

// Add returns x + y.
func (x Value) Add(y Operand) Value { return x.binary(ir.Add, y, x.g.numeric) }

// Sub returns x - y.
func (x Value) Sub(y Operand) Value { return x.binary(ir.Sub, y, x.g.numeric) }

// Mul returns x times y, element by element.
func (x Value) Mul(y Operand) Value { return x.binary(ir.Mul, y, x.g.numeric) }

// Div returns x / y, which is real even for integers.
func (x Value) Div(y Operand) Value { return x.Float().binary(ir.Div, y, x.g.same) }

// FloorDiv returns x / y rounded down, which is an integer if both are.
func (x Value) FloorDiv(y Operand) Value {
	return x.binary(ir.Div, y, func(n *ir.Node, kind ir.Kind) Value { return x.g.numeric(x.g.b.Apply(ir.Floor, n), kind) })
}

// Mod returns the remainder of FloorDiv, which has the sign of y.
func (x Value) Mod(y Operand) Value { return x.Sub(x.FloorDiv(y).Mul(y)) }

// Pow returns x to the power y, which is real.
func (x Value) Pow(y Operand) Value { return x.Float().binary(ir.Pow, y, x.g.same) }

// Atan2 returns the angle of the point whose ordinate is x.
func (x Value) Atan2(abscissa Operand) Value { return x.Float().binary(ir.Atan2, abscissa, x.g.same) }

// Maximum returns the greater of each pair. A tie shares the derivative equally.
func (x Value) Maximum(y Operand) Value { return x.binary(ir.Max, y, x.g.same) }

// Minimum returns the lesser of each pair.
func (x Value) Minimum(y Operand) Value { return x.binary(ir.Min, y, x.g.same) }

// Clamp limits x to an interval. At its ends the derivative is that of x, as in PyTorch.
func (x Value) Clamp(low, high Operand) Value {
	raised := Select(x.Less(low), low, x)
	return Select(raised.Greater(high), high, raised)
}

// Neg returns -x.
func (x Value) Neg() Value {
	x.kind = widest(x.kind, ir.Integer)
	return x.apply(ir.Neg)
}

// Square returns x times x.
func (x Value) Square() Value { return x.Mul(x) }

// Equal returns whether x == y.
func (x Value) Equal(y Operand) Value { return x.binary(ir.Equal, y, x.g.truth) }

// NotEqual returns whether x != y.
func (x Value) NotEqual(y Operand) Value { return x.Equal(y).Not() }

// Less returns whether x < y.
func (x Value) Less(y Operand) Value { return x.binary(ir.Less, y, x.g.truth) }

// LessEqual returns whether x <= y.
func (x Value) LessEqual(y Operand) Value { return x.binary(ir.LessEqual, y, x.g.truth) }

// Greater returns whether x > y.
func (x Value) Greater(y Operand) Value {
	return x.g.build(func() Value { return x.g.operand(y).Less(x) })
}

// GreaterEqual returns whether x >= y.
func (x Value) GreaterEqual(y Operand) Value {
	return x.g.build(func() Value { return x.g.operand(y).LessEqual(x) })
}

func (g *Graph) boolean(o Operand) Value {
	x := g.operand(o)
	if x.kind != ir.Boolean {
		g.fail("a condition must be boolean, not %v; compare it, or use Bool", x)
	}
	return x
}

// And returns whether both booleans are true.
func (x Value) And(y Operand) Value {
	return x.g.build(func() Value { return x.g.boolean(x).Minimum(x.g.boolean(y)) })
}

// Or returns whether either boolean is true.
func (x Value) Or(y Operand) Value {
	return x.g.build(func() Value { return x.g.boolean(x).Maximum(x.g.boolean(y)) })
}

// Not returns whether a boolean is false.
func (x Value) Not() Value { return x.g.build(func() Value { return x.g.boolean(x).Equal(false) }) }

// Where is x where the boolean condition holds, and y elsewhere. A branch may be NaN or
// infinite where it is not chosen: that reaches no derivative.
func Where(condition Value, x, y Operand) Value { return condition.choose((*ir.Builder).Where, x, y) }

// Select is Where for branches whose derivatives are finite everywhere. Its gradient is cheaper.
func Select(condition Value, x, y Operand) Value {
	return condition.choose(func(b *ir.Builder, c, x, y *ir.Node) *ir.Node { return b.Apply(ir.Select, c, x, y) }, x, y)
}

func (x Value) choose(choice func(b *ir.Builder, c, x, y *ir.Node) *ir.Node, yes, no Operand) Value {
	g := x.g
	for _, branch := range []Operand{yes, no} {
		if v, ok := branch.(Value); ok && g == nil {
			g = v.g
		}
	}
	return g.build(func() Value {
		left, right, kind := g.pair(yes, no)
		return Value{g, choice(g.b, g.boolean(x).n, left, right), kind}
	})
}
