package expr

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// StopGradient returns x as a constant: its derivatives of every order are zero.
func (x Value) StopGradient() Value { return x.with((*ir.Builder).Stop) }

// Grad returns the gradient at x of the sum of f's elements. If f treats each row of x apart
// from the others, that is each row's own gradient.
func Grad(f func(Value) Value, x Value) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		t := x.traceOne(n.Shape, f)
		args := t.arguments(n)
		outputs, pullback := b.VJP(t.Func, args, ir.Marks(len(args), 0))
		seeds := make([]*ir.Node, len(outputs))
		seeds[0] = b.Fill(1, t.values(outputs)[0].n.Shape)
		return b.OrZero(pullback(seeds...)[0], n.Shape)
	})
}

// Gradient returns that of the sum of y's elements in each of some inputs or parameters.
func (y Value) Gradient(leaves ...Value) []Value {
	g := y.g
	return g.buildAll(len(leaves), func() (gradients []Value) {
		nodes := g.nodes(leaves)
		for i, leaf := range leaves {
			if leaf.n.Op != ir.Input || leaf.kind != ir.Real || leaf.n.Integer() || slices.Index(nodes, leaf.n) < i {
				g.fail("Gradient takes distinct real inputs and parameters, and value %d is none; for any other value use Grad", i)
			}
		}
		f, captured := g.b.Extract(nodes, []*ir.Node{y.Float().Sum().node()}, nothing)
		_, bars := g.b.Grad(f, slices.Concat(nodes, captured), ir.Marks(len(f.Inputs()), ir.Axes(len(nodes))...))
		for _, bar := range bars {
			gradients = append(gradients, Value{g, bar, ir.Real})
		}
		return gradients
	})
}

// JVP returns f(x), and its slope along a direction that broadcasts to the shape of x.
func JVP(f func(Value) Value, x Value, direction Operand) (value, slope Value) {
	g := x.g
	both := g.buildAll(2, func() []Value {
		t, args, tangents := x.traceAlong(f, direction)
		outputs, slopes := g.b.JVP(t.Func, args, tangents)
		return append(t.values(outputs), Value{g, g.b.OrZero(slopes[0], outputs[0].Shape), ir.Real})
	})
	return both[0], both[1]
}

// Taylor returns f(x) and its derivatives along a direction that broadcasts to the shape of x.
// Element k is the derivative of order k, and is not divided by k factorial.
//
// A product with a fixed matrix is done once for each order, and pointwise work grows as the
// square of the order. JVPs that are nested along one direction cost the same.
func Taylor(f func(Value) Value, x Value, direction Operand, order int) []Value {
	g := x.g
	if err := ir.CheckOrder(order); err != nil {
		g.Fail(err)
		return g.placeholders(0)
	}
	return g.buildAll(order+1, func() []Value {
		t, args, tangents := x.traceAlong(f, direction)
		all := g.b.Taylor(t.Func, args, tangents, order)
		series := t.values(all)
		for k := 1; k <= order; k++ {
			series = append(series, Value{g, all[k*len(t.Outputs())], ir.Real})
		}
		return series
	})
}

// traceAlong traces f, and returns its arguments and their tangents for a move of x.
func (x Value) traceAlong(f func(Value) Value, direction Operand) (t traced, args, tangents []*ir.Node) {
	t = x.traceOne(x.node().Shape, f)
	args = t.arguments(x.n)
	tangents = make([]*ir.Node, len(args))
	tangents[0] = x.g.b.Broadcast(x.g.operand(direction).n, x.n.Shape)
	return t, args, tangents
}

// Laplacian returns the sum of the second derivatives of f in the coordinates of a point. f takes
// one point, a vector. The last axis of x holds the coordinates, and the result keeps its others.
func Laplacian(f func(point Value) Value, x Value) Value {
	if x.Rank() > 1 {
		return Map(func(slice ...Value) Value { return Laplacian(f, slice[0]) }, x)
	}
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		t := x.traceOne(n.Shape, f)
		outputs, laplacians := b.Laplacian(t.Func, t.arguments(n), 0)
		return b.OrZero(laplacians[0], t.values(outputs)[0].n.Shape)
	})
}

// maxRuleDepth bounds the tracing of a rule that calls its own function.
const maxRuleDepth = 8

// WithDerivative returns y with a derivative of your own in the listed values, and none in any other.
// The rule takes y and a tangent for each of those, and gives the tangent of y. It must be linear
// in the tangents, and may use any value of the graph.
//
// Reverse mode is the rule's transpose, and higher orders are its derivatives, so one rule serves
// them all. A rule that calls its own function again is followed to order 8.
func (y Value) WithDerivative(rule func(y Value, tangents []Value) Value, first Value, more ...Value) Value {
	g, wrt := y.g, append([]Value{first}, more...)
	return y.real(func(b *ir.Builder, n *ir.Node) *ir.Node {
		operands := g.nodes(wrt)
		if rule == nil {
			g.fail("the rule is nil")
		}
		if g.rules == maxRuleDepth {
			return b.Custom(n, ir.Rule{Tangents: len(wrt)}, operands...)
		}
		g.rules++
		defer func() { g.rules-- }()
		standIns := []Value{g.standIn(n.Shape, ir.Real)}
		for _, x := range operands {
			standIns = append(standIns, g.standIn(x.Shape, ir.Real))
		}
		t := g.trace(standIns, everything, func(args []Value) []Value {
			return []Value{rule(args[0], args[1:]).Broadcast(y.Shape()...)}
		})
		degrees := slices.Concat([]ir.Degree{ir.Constant}, slices.Repeat([]ir.Degree{ir.Linear}, len(wrt)), slices.Repeat([]ir.Degree{ir.Constant}, len(t.captured)))
		if degree := t.Degrees(degrees)[0]; degree != ir.Linear && degree != ir.Zero || len(t.updated) > 0 {
			g.fail("the rule must be linear in the tangents, and update no statistic")
		}
		inner, operands := ir.NewBuilder(b.DType()), append(operands, t.captured...)
		in := inner.InputsLike(slices.Concat([]*ir.Node{n}, operands, operands[:len(wrt)]), "")
		tangents := 1 + len(operands)
		slope, err := inner.Func(in, inner.Call(t.Func, slices.Concat(in[:1], in[tangents:], in[1+len(wrt):tangents])...))
		if err != nil {
			g.fail("%w", err)
		}
		return b.Custom(n, ir.Rule{Slope: slope, Tangents: len(wrt)}, operands...)
	})
}
