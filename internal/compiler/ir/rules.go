package ir

import "slices"

// rules is one op's entry in the table.
type rules struct {
	name   string
	family family

	shape   shapeRule
	value   valueRule
	forward forwardRule
	reverse reverseRule
	// support is reverse for a mask: given the elements of the result that are in
	// use, it gives those of operand i. See [Builder.Where].
	support reverseRule
	batch   batchRule

	arity   int                           // of a pointwise op
	element func(x, y, z float64) float64 // likewise
	loop    loopRules                     // in place of value to batch, for an op with several results
}

type (
	// shapeRule checks the operands, and makes a node with the attributes of n.
	shapeRule func(b *Builder, n *Node, in []*Node) *Node
	// valueRule computes n, whose shapes are fixed, into the zeros of out.
	valueRule func(n *Node, in [][]float64, out []float64) error
	// forwardRule returns the tangent of the result. Some operand has a tangent.
	forwardRule func(a applied, dots []*Node) *Node
	// reverseRule returns the part of the result's cotangent that goes to operand i.
	reverseRule func(a applied, i int, bar *Node) *Node
	// batchRule applies the op of n to operands of which the marked ones, one at
	// least, have a batch axis. So has the result.
	batchRule func(m mapper, n *Node, in []*Node, batched []bool) *Node
)

// applied is the op of node n, applied to the operands in with the result y.
// Those two belong to the builder, and n may not.
type applied struct {
	*Builder
	n  *Node
	in []*Node
	y  *Node
}

// family is a set of ops whose derivatives follow one pattern.
type family uint8

const (
	wiring    family = iota + 1 // stands for a value that is made elsewhere
	looping                     // runs a function, and has several results
	flat                        // has the derivative zero
	linear                      // is its own derivative
	bilinear                    // is linear in each of two operands
	reduction                   // is locally a weighted sum along some axes
	pointwise                   // has a diagonal Jacobian
	ruled                       // carries its own derivative
	implicit                    // solves an equation in a matrix
)

// missing names a rule that r needs and lacks, or is empty.
func (r *rules) missing() string {
	single, several := r.family != wiring && r.family != looping, r.family == looping
	for _, rule := range [...]struct {
		name   string
		absent bool
	}{
		{"shape", r.shape == nil},
		{"value", single && r.value == nil || several && r.loop.value == nil || r.family == pointwise && r.element == nil},
		{"forward derivative", single && r.forward == nil || several && r.loop.forward == nil},
		{"reverse derivative", single && (r.reverse == nil || r.support == nil) || several && (r.loop.record == nil || r.loop.reverse == nil)},
		{"batching", single && r.batch == nil || several && r.loop.batch == nil},
	} {
		if rule.absent {
			return rule.name
		}
	}
	return ""
}

func flatOp(name string, shape shapeRule, value valueRule, batch batchRule) rules {
	forward := func(applied, []*Node) *Node { return nil }
	return rules{name: name, family: flat, shape: shape, value: value, forward: forward, reverse: zeroPartial, support: zeroPartial, batch: batch}
}

// linearOp describes an op that is linear in all its operands together.
func linearOp(name string, shape shapeRule, value valueRule, adjoint reverseRule, batch batchRule) rules {
	forward := func(a applied, dots []*Node) *Node { return a.Like(a.n, a.Materialize(dots, a.in)...) }
	return rules{name: name, family: linear, shape: shape, value: value, forward: forward, reverse: adjoint, support: adjoint, batch: batch}
}

// indexedOp describes an op that is linear in its first operand, and takes indices as its second.
func indexedOp(name string, shape shapeRule, value valueRule, adjoint reverseRule, batch batchRule) rules {
	first := func(rule reverseRule) reverseRule {
		return func(a applied, i int, t *Node) *Node {
			if i > 0 {
				return nil
			}
			return rule(a, i, t)
		}
	}
	r := linearOp(name, shape, value, first(adjoint), batch)
	r.forward = sumOver(first(func(a applied, _ int, dot *Node) *Node { return a.Like(a.n, dot, a.in[1]) }))
	return r
}

func bilinearOp(name string, shape shapeRule, value valueRule, adjoint, support reverseRule, batch batchRule) rules {
	forward := sumOver(func(a applied, i int, dot *Node) *Node {
		factors := slices.Clone(a.in)
		factors[i] = dot
		return a.Like(a.n, factors...)
	})
	return rules{name: name, family: bilinear, shape: shape, value: value, forward: forward, reverse: adjoint, support: support, batch: batch}
}

// reductionOp describes an op y that moves as the sum of shares(x, y) times its operand x.
func reductionOp(name string, shape shapeRule, value valueRule, shares func(b *Builder, x, y *Node) *Node, batch batchRule) rules {
	weigh := func(a applied, _ int, t *Node) *Node {
		return a.Mul(t, shares(a.Builder, a.in[0], a.y))
	}
	forward := func(a applied, dots []*Node) *Node {
		return a.Reduce(Sum, weigh(a, 0, dots[0]), a.n.Shape)
	}
	return rules{name: name, family: reduction, shape: shape, value: value, forward: forward, reverse: weigh, support: sumAdjoint, batch: batch}
}

// pointwiseOp describes an op by its value on single elements, and by a rule that
// multiplies by its partial derivative. A diagonal Jacobian is its own transpose,
// so that rule serves both modes.
func pointwiseOp(name string, arity int, element func(x, y, z float64) float64, partial reverseRule) rules {
	return rules{
		name: name, family: pointwise, arity: arity, element: element, shape: pointwiseShape, value: pointwiseValue,
		forward: sumOver(partial), reverse: partial, support: addPartial, batch: mapper.lift,
	}
}

func unaryOp(name string, f func(x float64) float64, partial reverseRule) rules {
	return pointwiseOp(name, 1, func(x, _, _ float64) float64 { return f(x) }, partial)
}

func binaryOp(name string, f func(x, y float64) float64, partial reverseRule) rules {
	return pointwiseOp(name, 2, func(x, y, _ float64) float64 { return f(x, y) }, partial)
}

func selectOp() rules {
	r := pointwiseOp("select", 3, choose, selectPartial)
	r.support = selectPartial
	return r
}

// sumOver returns the rule that adds a term for each operand with a tangent.
func sumOver(term func(a applied, i int, dot *Node) *Node) forwardRule {
	return func(a applied, dots []*Node) (sum *Node) {
		for i, dot := range dots {
			if dot != nil {
				sum = a.accumulate(sum, term(a, i, dot))
			}
		}
		return sum
	}
}

// accumulate adds two values of which either may be a nil zero.
func (b *Builder) accumulate(x, y *Node) *Node {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	return b.Add(x, y)
}
