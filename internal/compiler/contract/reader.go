package contract

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

const (
	maxTerms = 8
	// maxChained bounds the factors of a chain with no outer product, since most have no better order.
	maxChained = 4
)

// formula is a value as a sum of terms.
type formula struct {
	terms []*term
	// cost is that of the written nodes which the formula would make needless.
	cost cost
}

// sums reports whether an element adds up several numbers, which may cancel.
func (f formula) sums() bool { return len(f.terms) > 1 || len(f.terms[0].summed) > 0 }

// depth says which nodes a formula looks into. Each includes those before it.
type depth uint8

const (
	nothing   depth = iota
	views           // and so one factor
	products        // outer ones that add nothing up
	outerSums       // any outer node
	chains          // chained nodes
)

type reading struct {
	n *ir.Node
	depth
}

// reader reads formulas from a function.
type reader struct {
	*survey
	known  map[reading]formula
	chosen map[*ir.Node]choice
}

// read returns the formula for an operand.
func (r *reader) read(n *ir.Node, d depth) formula {
	f, ok := r.known[reading{n, d}]
	if ok {
		return f
	}
	adds := n.Op == ir.Add || n.Op == ir.Sub || n.Op == ir.Sum || n.Op == ir.MatMul && contracts(n) && inner(n) != 1
	algebraic := contracts(n) || n.Op == ir.Mul || n.Op == ir.Div || adds
	switch outer := r.outer[n.ID] && algebraic && (d >= outerSums || d == products && !adds); {
	case isView(n) && d >= views:
		f, ok = r.expand(n, d)
	case outer && n.Op == ir.MatMul: // its factors are small already
		f, ok = r.expand(n, views)
	case outer:
		f, ok = r.expand(n, min(d, outerSums))
	case r.chained[n.ID] && d == chains:
		f, ok = r.expand(n, d)
		ok = ok && len(f.terms[0].factors) < maxChained
	}
	if c, reordered := r.chosen[n]; reordered {
		f.cost = c.cost
	}
	switch {
	case !ok:
		f = formula{terms: []*term{whole(n)}}
	case r.transient[n.ID]:
		f.cost = f.cost.scaled(1 / float64(r.uses[n.ID]))
	default: // it is computed in any case
		f.cost = cost{}
	}
	r.known[reading{n, d}] = f
	return f
}

// expand returns the formula for n in those of its operands, which it reads to a depth or less.
func (r *reader) expand(n *ir.Node, d depth) (f formula, ok bool) {
	switch n.Op {
	case ir.Add, ir.Sub:
		f, ok = r.added(n, d)
	case ir.Mul, ir.Div, ir.MatMul:
		f, ok = r.product(n, d)
	default:
		f = r.read(n.In[0], d)
		f.terms = slices.Clone(f.terms)
		for i, t := range f.terms {
			f.terms[i] = t.rearranged(n)
		}
		ok = !slices.Contains(f.terms, nil)
	}
	f.cost = f.cost.plus(ownCost(n))
	return f, ok
}

func (r *reader) added(n *ir.Node, d depth) (formula, bool) {
	x, y := r.read(n.In[0], d), r.read(n.In[1], d)
	f := formula{slices.Clone(x.terms), x.cost.plus(y.cost)}
	for _, t := range y.terms {
		t = t.clone()
		t.negative = t.negative != (n.Op == ir.Sub)
		f.terms = append(f.terms, t)
	}
	return f, len(f.terms) <= maxTerms
}

// product looks as deep into both operands as it can without multiplying two sums out.
func (r *reader) product(n *ir.Node, d depth) (formula, bool) {
	shallow := min(d, products)
	tries := [][2]depth{{d, d}, {d, shallow}, {shallow, d}, {shallow, shallow}, {views, views}, {views, nothing}, {nothing, nothing}}
	var best formula
	for i, try := range tries {
		if n.Op == ir.Div {
			try[1] = min(try[1], views)
		}
		x, y := r.read(n.In[0], try[0]), r.read(n.In[1], try[1])
		if x.sums() && y.sums() {
			continue
		}
		f := formula{cost: x.cost.plus(y.cost)}
		for _, s := range x.terms {
			for _, t := range y.terms {
				f.terms = append(f.terms, multiplied(n, s, t))
			}
		}
		if !slices.Contains(f.terms, nil) && (best.terms == nil || f.cost[usual] > best.cost[usual]) {
			best = f
		}
		if best.terms != nil && i != 1 { // of the two lopsided tries, the one that saves more
			break
		}
	}
	return best, best.terms != nil
}
