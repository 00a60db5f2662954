package engine

import "github.com/violin/violin/internal/compiler/ir"

// Taylor is forward mode to any order. The result takes a direction for each listed input. It
// gives the outputs of f, then their first derivatives along those directions, then their
// second, and so on up to the order. These are not divided by factorials.
//
// A product with a fixed matrix is done once for each order, and pointwise work grows as the
// square of the order.
func (f *Function) Taylor(order int, inputs ...int) (*Function, error) {
	return f.derive(inputs, func(d derivation) (_, _ []*ir.Node) {
		directions := d.InputsLike(ir.Pick(d.inputs, d.marked), "d")
		return directions, d.Taylor(d.f, d.inputs, ir.Spread(directions, d.marked), order)
	})
}
