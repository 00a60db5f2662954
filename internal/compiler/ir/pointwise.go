package ir

import (
	"fmt"
	"math"
)

// Apply applies a pointwise op, broadcasting its operands as NumPy does. The
// op runs before any broadcast that all its operands share.
func (b *Builder) Apply(op Op, in ...*Node) *Node { return b.pointwise(Node{Op: op}, in) }

func pointwiseShape(b *Builder, n *Node, in []*Node) *Node {
	return b.pointwise(Node{Op: n.Op, Attributes: n.Attributes}, in)
}

// pointwise completes n, which has its op and attributes.
func (b *Builder) pointwise(n Node, in []*Node) *Node {
	op := n.Op
	if err := op.check(); err != nil {
		return b.Fail(err)
	}
	if !op.Pointwise() || len(in) != op.Arity() {
		return b.Fail(fmt.Errorf("%v is no pointwise op of %d operands", op, len(in)))
	}
	shape := in[0].Shape
	for _, x := range in[1:] {
		wider, ok := Union(shape, x.Shape)
		if !ok {
			return b.Fail(fmt.Errorf("%v of shapes %v and %v, which do not broadcast", op, shape, x.Shape))
		}
		shape = wider
	}
	operands := make([]*Node, len(in))
	inner := Ones(len(shape))
	for i, x := range in {
		switch x.Op {
		case Fill:
			x = b.Scalar(x.Value())
		case Broadcast:
			x = x.In[0]
		}
		operands[i] = x
		inner, _ = Union(inner, x.Shape)
	}
	for i, x := range operands {
		operands[i] = b.Broadcast(x, inner)
	}
	if b.err != nil {
		return b.Fail(b.err)
	}
	result := b.simplify(op, operands)
	if result == nil {
		if (op == Add || op == Mul) && operands[0].ID > operands[1].ID {
			operands[0], operands[1] = operands[1], operands[0]
		}
		n.In, n.Shape = operands, inner
		result = b.add(n)
	}
	return b.Broadcast(result, shape)
}

// Add returns x + y.
func (b *Builder) Add(x, y *Node) *Node { return b.Apply(Add, x, y) }

// Sub returns x - y.
func (b *Builder) Sub(x, y *Node) *Node { return b.Apply(Sub, x, y) }

// Mul returns x * y.
func (b *Builder) Mul(x, y *Node) *Node { return b.Apply(Mul, x, y) }

// Div returns x / y.
func (b *Builder) Div(x, y *Node) *Node { return b.Apply(Div, x, y) }

// Neg returns -x.
func (b *Builder) Neg(x *Node) *Node { return b.Apply(Neg, x) }

// Scale returns c * x.
func (b *Builder) Scale(c float64, x *Node) *Node { return b.Mul(b.Scalar(c), x) }

// Shift returns c + x.
func (b *Builder) Shift(c float64, x *Node) *Node { return b.Add(b.Scalar(c), x) }

// Square returns x * x.
func (b *Builder) Square(x *Node) *Node { return b.Mul(x, x) }

// simplify returns a cheaper or better-behaved equivalent, or nil.
func (b *Builder) simplify(op Op, in []*Node) *Node {
	var values [3]float64
	constant := true
	for i, x := range in {
		values[i], constant = x.Value(), constant && x.Op == Fill
	}
	if constant {
		return b.Scalar(op.Eval(values[0], values[1], values[2]))
	}
	x, y := in[0], in[len(in)-1]
	switch {
	case op == Mul:
		return b.simplifyProduct(x, y)
	case op == Pow && y.Op == Fill:
		return b.simplifyPower(x, y.Value())
	case op == Neg && x.Op == Neg:
		return x.In[0]
	case op == Add, op == Sub:
		return b.simplifySum(op, x, y)
	case op == Div && y.IsFill(1):
		return x
	case op == Select && x.Op == Fill && x.Value() != 0:
		return in[1]
	case op == Select && x.Op == Fill:
		return y
	}
	return nil
}

func (b *Builder) simplifySum(op Op, x, y *Node) *Node {
	switch {
	case op == Add && x.IsFill(0):
		return y
	case y.IsFill(0):
		return x
	case op == Add && y.Op == Neg:
		return b.Sub(x, y.In[0])
	case op == Add && x.Op == Neg:
		return b.Sub(y, x.In[0])
	case op == Sub && y.Op == Neg:
		return b.Add(x, y.In[0])
	case op == Sub && x.Op == Neg && x.In[0].ID > y.ID && y.Op != Fill && y.Op != Broadcast: // -u - v and -v - u are one node
		return b.Sub(b.Neg(y), x.In[0])
	}
	return nil
}

func (b *Builder) simplifyProduct(x, y *Node) *Node {
	for range 2 {
		x, y = y, x
		switch {
		case x.IsFill(1):
			return y
		case x.IsFill(-1):
			return b.Neg(y)
		case x.Op == Fill && y.Op == Neg:
			return b.Scale(-x.Value(), y.In[0])
		case x.Op == Neg && y.Op != Fill: // a sum further out absorbs the sign
			return b.Neg(b.Mul(x.In[0], y))
		}
		if square := b.smoothSquare(x, y); square != nil {
			return square
		}
	}
	return nil
}

// smoothSquare removes the kink from a squared norm or absolute value, scaled
// or not, so that its derivatives at zero are the true ones.
func (b *Builder) smoothSquare(x, y *Node) *Node {
	var square *Node
	switch root := x.Storage(); {
	case root.Op == Abs && (y == x || y.Op == Mul):
		square = b.Square(root.In[0])
	case root.Op == Sqrt && (y == x || y.Op == Mul) && nonNegative(root.In[0], 8):
		square = root.In[0]
	default:
		return nil
	}
	square = b.Reshape(square, x.Shape)
	switch {
	case y == x:
		return square
	case y.In[0] == x:
		return b.Mul(y.In[1], square)
	case y.In[1] == x:
		return b.Mul(y.In[0], square)
	}
	return nil
}

// nonNegative reports whether n plainly has no negative element, looking no
// deeper than depth.
func nonNegative(n *Node, depth int) bool {
	switch {
	case n.Op == Fill:
		return n.Value() >= 0
	case n.Op == Abs, n.Op == Mul && n.In[0] == n.In[1], n.Op == MatMul && isGram(n):
		return true
	case depth == 0:
		return false
	case n.Op == Sum, n.Op == Reshape, n.Op == Broadcast:
		return nonNegative(n.In[0], depth-1)
	case n.Op == Add, n.Op == Mul, n.Op == Div:
		return nonNegative(n.In[0], depth-1) && nonNegative(n.In[1], depth-1)
	}
	return false
}

// isGram reports whether the product n is a vector's dot product with itself.
func isGram(n *Node) bool {
	return n.Shape.Size() == 1 && len(n.In) == 2 && n.In[0].Storage() == n.In[1].Storage()
}

// simplifyPower turns small whole powers into products, which are vectorised
// and have exact derivatives at zero.
func (b *Builder) simplifyPower(x *Node, exponent float64) *Node {
	switch {
	case exponent == 0.5:
		return b.Apply(Sqrt, x)
	case exponent != math.Trunc(exponent) || math.Abs(exponent) > 16:
		return nil
	case exponent == 0:
		return b.Scalar(1)
	case exponent < 0:
		return b.simplifyPower(b.Div(b.Scalar(1), x), -exponent)
	case math.Mod(exponent, 2) == 1:
		return b.Mul(x, b.simplifyPower(x, exponent-1))
	}
	return b.simplifyPower(b.Square(x), exponent/2)
}
