package expr

import "github.com/violin/violin/internal/compiler/ir"

// Surprisal returns minus the LogSoftmax of the elements that integer labels pick along an axis.
// The labels and the result lack that axis.
func (x Value) Surprisal(axis int, labels Value) Value {
	chosen := x.Float().TakeAlong(axis, labels.Unsqueeze(axis))
	return x.real(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Surprisal(n, chosen.node(), x.axis(axis)) }).Squeeze(axis)
}

// MaskedSoftmax returns the Softmax of the elements where seen is true, as weights over a total that
// keeps the axis. A line that has none gives zeros. Dividing after a product spares a pass over the weights.
func (x Value) MaskedSoftmax(axis int, seen Value) (weights, total Value) {
	g := graphOf(x, seen)
	both := g.buildAll(2, func() []Value {
		scores := g.own(x).n
		weights, total := g.b.MaskedSoftmax(scores, g.b.Broadcast(g.boolean(seen).n, scores.Shape), x.axis(axis))
		return []Value{{g, weights, ir.Real}, {g, total, ir.Real}}
	})
	return both[0], both[1]
}
