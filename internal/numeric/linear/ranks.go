package linear

import (
	"github.com/violin/violin/internal/compiler/ir"
)

// share returns the sum over this rank's batches. A rank that gets none keeps the first, and never runs it.
func (o *Operator) share(all Sum) Sum {
	if all.Ranks.Size() == 1 || all.Batches == 1 {
		return all
	}
	own := all
	from, to := all.Ranks.Span(all.Batches)
	o.ranks, o.idle, own.Batches = all.Ranks, from == to, max(to-from, 1)
	own.Lengths = func(batch int) ir.Lengths { return all.Lengths(from + batch) }
	own.Read = func(batch int) ([][]byte, error) { return all.Read(from + batch) }
	return own
}

// sumRanks adds up the ranks' terms of some products, unless one has failed.
func (o *Operator) sumRanks(products []Vector) {
	if o.ranks == nil {
		return
	}
	o.note(o.ranks.Agree(o.err))
	for i := 0; i < len(products) && o.err == nil; i++ {
		o.run(formula{name: "sum over ranks"}, 1, 1, o.views(0, products[i]), func(b *ir.Builder) (inputs, outputs []*ir.Node) {
			term := b.Input("term", ir.ShapeOf(o.dim))
			return []*ir.Node{term}, []*ir.Node{b.AllReduce(term, ir.Exchange{Group: o.ranks})}
		})
		_ = o.ranks.Fail(o.err) // it is noted already
	}
}
