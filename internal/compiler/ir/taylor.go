package ir

import (
	"fmt"
	"slices"
)

// maxOrder is the last whose factorial float64 can hold.
const maxOrder = 170

// CheckOrder refuses an order of derivative that cannot be taken.
func CheckOrder(order int) error {
	if order < 0 || order > maxOrder {
		return fmt.Errorf("the order of a derivative must be from 0 to %d, not %d", maxOrder, order)
	}
	return nil
}

// Taylor inlines f on args, and returns its outputs and then their derivatives along the
// tangents, for each order up to the given one. Inputs whose tangents are nil stay fixed.
//
// It only nests JVPs, so it serves every op. They are Taylor mode because the builder shares
// equal nodes: along one direction, the tangent of a value's derivative k-1 is the node that
// is its derivative k already. [Func.Collected] then finds the binomial coefficients.
func (b *Builder) Taylor(f *Func, args, tangents []*Node, order int) []*Node {
	count, moves := len(f.outputs), present(tangents)
	err := CheckOrder(order)
	for k := 0; k < order && err == nil; k++ {
		inner := NewBuilder(f.dtype)
		inner.Label = b.Label
		in := inner.InputsLike(f.inputs, "")
		all := in
		if k == 0 {
			all = slices.Concat(in, inner.InputsLike(Pick(in, moves), "d"))
		}
		dots := append(Spread(all[len(args):], moves), make([]*Node, len(in)-len(args))...)
		lower, slopes := inner.JVP(f, in, dots)
		f, err = inner.Func(all, append(lower, inner.Materialize(slopes, lower)[k*count:]...))
	}
	if err != nil {
		b.Fail(err)
		return b.placeholders(count)
	}
	if order > 0 {
		args = slices.Concat(args, Pick(tangents, moves))
	}
	return b.Call(f, args...)
}

// derived marks a Div that a derivative made, and is that derivative's order, up to [recurrent].
type derived uint8

// recurrent is the order from which a quotient's tangent follows the recurrence.
const recurrent derived = 2

func (derived) detail() string { return "" }

// quotient returns x / y as a part of the derivative of the op.
func (a applied) quotient(x, y *Node) *Node {
	return a.pointwise(Node{Op: Div, Attributes: min(attributes[derived](a.n)+1, recurrent)}, []*Node{x, y})
}

// divOp describes y = u / v. Its tangent u'/v - v' (y/v) has two quotients, whose number would
// double with each order. So high orders take (u' - v' y) / v. Low ones keep the first form,
// which agrees with reverse mode at a pole.
func divOp() rules {
	r := binaryOp("div", func(x, y float64) float64 { return x / y }, divPartial)
	byPartials := r.forward
	r.forward = func(a applied, dots []*Node) *Node {
		if attributes[derived](a.n) < recurrent || dots[1] == nil {
			return byPartials(a, dots)
		}
		return a.quotient(a.accumulate(dots[0], a.Neg(a.Mul(dots[1], a.y))), a.in[1])
	}
	return r
}
