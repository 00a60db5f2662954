// Package contract finds the contractions that a function spells as multiplies, sums and
// matrix products, and computes each in its cheapest order. An outer product is then not stored only to be
// summed: the squared norm of a b' becomes |a|^2 |b|^2, and a weighted sum of many becomes one matrix product.
//
// A sum may move across a factor, which leaves the bound on its rounding error as it was. Two sums are never
// multiplied out, since (a - b)^2 would then lose its digits where a is near b.
package contract

import "github.com/violin/violin/internal/compiler/ir"

// Reorder returns f with each contraction in its cheapest order, where that clearly beats
// the written one. The rows of f may vary, but it must not be symbolic.
func Reorder(f *ir.Func) (*ir.Func, error) {
	s := newSurvey(f)
	if s.hidden {
		var err error
		if f, err = expose(f, s); err != nil {
			return nil, err
		}
		s = newSurvey(f)
	}
	r := &reader{survey: s, known: map[reading]formula{}, chosen: map[*ir.Node]choice{}}
	for _, n := range f.Nodes() {
		if s.promising(n) {
			r.choose(n)
		}
	}
	if len(r.chosen) == 0 {
		return f, nil
	}
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	values := ir.Bind(f, inputs)
	b.Walk(f.Nodes(), func(n *ir.Node) {
		c, reordered := r.chosen[n]
		if !reordered {
			values[n.ID] = b.Like(n, values.Of(n.In)...)
			return
		}
		values[n.ID] = b.Fill(0, n.Shape)
		for _, o := range c.orders {
			values[n.ID] = b.Add(values[n.ID], emitter{b, o, values}.emit(n.Shape))
		}
	})
	return b.Func(inputs, values.Of(f.Outputs()))
}

// choice is a better way to compute a node: an order for each of its terms.
type choice struct {
	orders []*order
	cost   cost
}

// choose records a choice for the Sum or MatMul n, if there is one.
func (r *reader) choose(n *ir.Node) {
	written, ok := r.expand(n, chains)
	if !ok || written.cost[usual] < leastCost {
		return
	}
	var c choice
	for _, t := range written.terms {
		o := cheapest(t)
		c.orders, c.cost = append(c.orders, o), c.cost.plus(o.cost())
	}
	if c.cost.beats(written.cost) {
		r.chosen[n] = c
	} else if t := r.unstack(n); t != nil { // as fast, in less memory
		r.chosen[n] = choice{[]*order{cheapest(t)}, written.cost}
	}
}
