package expr

import (
	"fmt"
	"math"
	"reflect"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Value is a tensor in a graph. Its methods return new values, and change none.
type Value struct {
	g    *Graph
	n    *ir.Node // nil after an error
	kind ir.Kind
}

// Operand is a Value, or a Go number or bool. Go has no narrower type for a method's argument.
type Operand any

// Graph returns the graph that x belongs to.
func (x Value) Graph() *Graph { return x.g }

// Dtype returns tensor.Int, tensor.Bool, or the graph's type.
func (x Value) Dtype() tensor.Dtype {
	if x.kind == ir.Real {
		return x.g.Dtype()
	}
	return gorgon.DtypeOfKind(x.g.b.DType(), x.kind)
}

// String gives the type and the shape.
func (x Value) String() string {
	if x.n == nil {
		return "no value"
	}
	return fmt.Sprintf("%v %v", x.Dtype(), x.n.Shape)
}

func (x Value) node() *ir.Node { return x.g.own(x).n }

// own refuses a value that is not of this graph.
func (g *Graph) own(x Value) Value {
	switch {
	case x.n == nil:
		g.fail("a value is empty: it was declared and never set")
	case x.g != g:
		g.fail("a value of shape %v belongs to another graph", x.n.Shape)
	}
	return x
}

// nodes returns those of the graph's own values.
func (g *Graph) nodes(values []Value) []*ir.Node {
	nodes := make([]*ir.Node, len(values))
	for i, v := range values {
		nodes[i] = g.own(v).n
	}
	return nodes
}

// graphOf returns that of the first value to have one.
func graphOf(values ...Value) *Graph {
	for _, v := range values {
		if v.g != nil {
			return v.g
		}
	}
	return nil
}

// with returns the value of x's type that change makes of its node.
func (x Value) with(change func(b *ir.Builder, n *ir.Node) *ir.Node) Value {
	return x.g.build(func() Value { return Value{x.g, change(x.g.b, x.node()), x.kind} })
}

// real is with for a result of real numbers.
func (x Value) real(change func(b *ir.Builder, n *ir.Node) *ir.Node) Value {
	return x.Float().with(change)
}

func (g *Graph) operand(o Operand) Value {
	if v, ok := o.(Value); ok {
		return g.own(v)
	}
	switch v := reflect.ValueOf(o); {
	case v.Kind() == reflect.Int && g.fromToken(int(v.Int())):
		return Value{g, g.b.Count(g.dim(int(v.Int()))), ir.Integer}
	case v.CanInt():
		return g.whole(float64(v.Int()))
	case v.CanUint():
		return g.whole(float64(v.Uint()))
	case v.CanFloat() && g.nearToken(v.Float()):
		g.fail("a varying length was converted to a float as if it were a number; pass the int itself")
	case v.CanFloat():
		return Value{g, g.b.Scalar(v.Float()), ir.Real}
	case v.Kind() == reflect.Bool && v.Bool():
		return Value{g, g.b.Scalar(1), ir.Boolean}
	case v.Kind() == reflect.Bool:
		return Value{g, g.b.Scalar(0), ir.Boolean}
	}
	return g.fail("an operand is a Value, a number or a bool, not %T; for a tensor, use Graph.Const", o)
}

// whole returns a Go integer. One that the graph's type would round serves only beside reals.
func (g *Graph) whole(x float64) Value { return Value{g, g.b.Scalar(x), ir.Integer} }

// exact returns integers that the run checks, since rounding would otherwise go unseen.
func (g *Graph) exact(n *ir.Node) Value { return Value{g, g.b.Exact(n, n), ir.Integer} }

// numeric returns the result of arithmetic on values whose widest kind is given.
func (g *Graph) numeric(n *ir.Node, kind ir.Kind) Value {
	if kind == ir.Real {
		return Value{g, n, kind}
	}
	return g.exact(n)
}

// Float returns the elements as real numbers.
func (x Value) Float() Value { return Value{x.g, x.n, ir.Real} }

// Int returns the elements as integers, rounded toward zero.
func (x Value) Int() Value {
	return x.g.build(func() Value {
		if x.kind != ir.Real {
			return Value{x.g, x.node(), ir.Integer}
		}
		return x.g.exact(x.Abs().Floor().Mul(x.Sign()).node())
	})
}

// Bool returns whether each element is other than 0.
func (x Value) Bool() Value {
	if x.kind == ir.Boolean {
		return x
	}
	return x.NotEqual(0)
}

// Full returns a value of the shape whose elements all equal one operand, and have its type.
func (g *Graph) Full(element Operand, shape ...int) Value {
	return g.build(func() Value { return g.held(g.operand(element)).Broadcast(shape...) })
}

// held refuses an integer constant that has been rounded.
func (g *Graph) held(x Value) Value {
	if x.kind == ir.Integer && x.n.Op == ir.Fill {
		return g.exact(x.n)
	}
	return x
}

// Zeros returns real zeros.
func (g *Graph) Zeros(shape ...int) Value { return g.Full(0.0, shape...) }

// Arange returns the integers from 0 to length-1.
func (g *Graph) Arange(length int) Value {
	return g.build(func() Value { return Value{g, g.b.Iota(g.shape([]int{length})[0]), ir.Integer} })
}

// Const returns a copy of a tensor of floats, integers or booleans.
func (g *Graph) Const(t tensor.Tensor) Value {
	return g.build(func() Value {
		if dense, ok := t.(*tensor.Dense); t == nil || ok && dense == nil {
			g.fail("the constant is nil")
		}
		if err := hostmem.Reserve(8 * int64(t.Size())); err != nil {
			g.fail("%w", err)
		}
		values, err := gorgon.FloatsOf(t)
		if err != nil {
			g.fail("%w", err)
		}
		kind := gorgon.KindOf(t.Dtype())
		for _, x := range values {
			if limit := ir.MaxInteger(g.b.DType()); kind == ir.Integer && math.Abs(x) >= limit {
				g.fail("the integer %.0f is not below %.0f, the limit of a %v graph", x, limit, g.b.DType())
			}
		}
		return Value{g, g.b.Const(values, g.shape(t.Shape())), kind}
	})
}

// Vector returns a constant of real numbers.
func (g *Graph) Vector(elements ...float64) Value {
	return g.build(func() Value {
		return Value{g, g.b.Const(append([]float64(nil), elements...), g.shape([]int{len(elements)})), ir.Real}
	})
}

// RandomUniform returns values between 0 and 1, which are new at each run or step.
func (g *Graph) RandomUniform(shape ...int) Value {
	return g.build(func() Value { return Value{g, g.b.Random(g.stream(), g.shape(shape)), ir.Real} })
}

// RandomNormal returns standard normal values, by the Box-Muller transform.
func (g *Graph) RandomNormal(shape ...int) Value {
	return g.RandomUniform(shape...).Log().Mul(-2).Sqrt().Mul(g.RandomUniform(shape...).Mul(2 * math.Pi).Cos())
}

func (g *Graph) stream() int {
	g.streams++
	return g.streams
}
