package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Rule is the derivative of a Custom. Slope takes the node's result, its operands after the
// first, and tangents for the first few of those. It gives the tangent of the result.
//
// Reverse mode transposes Slope, and higher orders differentiate it. A nil Slope refuses
// any derivative.
type Rule struct {
	Slope    *Func
	Tangents int
}

func (Rule) detail() string               { return "" }
func (r Rule) held() *Func                { return r.Slope }
func (r Rule) holding(f *Func) Attributes { return Rule{f, r.Tangents} }

// Custom returns y, whose derivatives are those of the rule and no longer its own.
func (b *Builder) Custom(y *Node, rule Rule, operands ...*Node) *Node {
	if rule.Tangents < 1 || rule.Tangents > len(operands) {
		return b.Fail(fmt.Errorf("a rule for %d operands cannot have %d tangents", len(operands), rule.Tangents))
	}
	if f := rule.Slope; f != nil && b.accepts(f, slices.Concat([]*Node{y}, operands, operands[:rule.Tangents])) {
		if len(f.outputs) != 1 || !f.outputs[0].Shape.Equal(y.Shape) {
			return b.Fail(fmt.Errorf("the value has shape %v, but its rule gives %v", y.Shape, shapesOf(f.outputs)))
		}
	}
	return b.add(Node{Op: Custom, In: append([]*Node{b.Stop(y)}, operands...), Attributes: rule, Shape: y.Shape})
}

func customShape(b *Builder, n *Node, in []*Node) *Node {
	return b.Custom(in[0], attributes[Rule](n), in[1:]...)
}

func customOp() rules {
	everywhere := func(a applied, i int, _ *Node) *Node { return a.Fill(1, a.in[i].Shape) }
	return rules{
		name: "custom", family: ruled, shape: customShape, value: reshapeValue,
		forward: customForward, reverse: customReverse, support: everywhere, batch: customBatch,
	}
}

var errNoRule = errors.New("the derivative is of a higher order than the custom rule was traced to")

// slopeArguments gives zeros for the tangents that are nil.
func slopeArguments(a applied, dots []*Node) []*Node {
	count := attributes[Rule](a.n).Tangents
	return slices.Concat([]*Node{a.y}, a.in[1:], a.Materialize(dots[1:][:count], a.in[1:]))
}

func customForward(a applied, dots []*Node) *Node {
	rule := attributes[Rule](a.n)
	switch {
	case !slices.Contains(present(dots[1:][:rule.Tangents]), true):
		return nil
	case rule.Slope == nil:
		return a.Fail(errNoRule)
	}
	return a.Call(rule.Slope, slopeArguments(a, dots)...)[0]
}

func customReverse(a applied, i int, bar *Node) *Node {
	rule := attributes[Rule](a.n)
	switch {
	case i == 0 || i > rule.Tangents:
		return nil
	case rule.Slope == nil:
		return a.Fail(errNoRule)
	}
	args, tangent := slopeArguments(a, make([]*Node, len(a.in))), len(a.in)+i-1
	_, pullback := a.VJP(rule.Slope, args, Marks(len(args), tangent))
	return pullback(bar)[tangent]
}

func customBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	rule, y := attributes[Rule](n), m.widen(in[:1], batched)[0]
	if rule.Slope == nil {
		return m.Custom(y, rule, in[1:]...)
	}
	inner := NewBuilder(m.dtype)
	args := inner.InputsLike(slices.Concat([]*Node{y}, in[1:], in[1:][:rule.Tangents]), "")
	marks := slices.Concat([]bool{true}, batched[1:], batched[1:][:rule.Tangents])
	slope, err := inner.Func(args, mapper{inner, m.length, m.last}.call(rule.Slope, args, marks))
	if err != nil {
		return m.Fail(err)
	}
	return m.Custom(y, Rule{slope, rule.Tangents}, in[1:]...)
}
