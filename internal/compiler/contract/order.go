package contract

import (
	"math"
	"math/bits"
)

// labelSet has a bit for each label.
type labelSet uint64

func setOf(labels []label) (s labelSet) {
	for _, l := range labels {
		s |= 1 << l
	}
	return s
}

func (s labelSet) has(l label) bool { return s&(1<<l) != 0 }

// order is the cheapest way to multiply a term's factors a pair at a time.
type order struct {
	*term
	varying labelSet
	subsets []subset // by a bit for each factor
}

// subset is the product of some factors, summed over the labels that nothing else needs.
type subset struct {
	labels, kept labelSet
	size, cost   cost
	first        int // the subset that is one operand of its last product
}

// cheapest tries every order, by dynamic programming over the subsets.
func cheapest(t *term) *order {
	o := &order{term: t, subsets: make([]subset, 1<<len(t.factors))}
	for l, length := range t.lengths {
		if length < 0 {
			o.varying |= 1 << l
		}
	}
	all, result := len(o.subsets)-1, setOf(t.result)
	for set := 1; set <= all; set++ {
		o.subsets[set].labels = o.subsets[set&(set-1)].labels | setOf(t.factors[bits.TrailingZeros(uint(set))].labels)
	}
	for set := 1; set <= all; set++ {
		s := &o.subsets[set]
		s.kept = s.labels & (result | o.subsets[all&^set].labels)
		if s.size = o.size(s.kept); set&(set-1) == 0 {
			if s.kept != s.labels {
				s.cost = sweepCost(o.size(s.labels), s.size)
			}
			continue
		}
		s.cost = step.scaled(math.Inf(1))
		for first := (set - 1) & set; first > set&^first; first = (first - 1) & set {
			x, y := &o.subsets[first], &o.subsets[set&^first]
			if c := x.cost.plus(y.cost).plus(o.pairCost(x, y, s)); c[usual] < s.cost[usual] {
				s.cost, s.first = c, first
			}
		}
	}
	return o
}

func (o *order) size(labels labelSet) cost {
	size := cost{1, 1, 1}
	for ; labels != 0; labels &= labels - 1 {
		size = size.times(sizeOf(o.lengths[bits.TrailingZeros64(uint64(labels))]))
	}
	return size
}

// isMatrixProduct reports whether each operand has labels of its own, and they share some that are summed.
func isMatrixProduct(x, y, result labelSet) bool {
	return x&^y != 0 && y&^x != 0 && x&y&^result != 0
}

func (o *order) pairCost(x, y, result *subset) cost {
	switch domain := x.kept | y.kept; {
	case bits.OnesCount64(uint64(domain&o.varying)) > 1: // a plan has no array of rows x rows
		return step.scaled(math.Inf(1))
	case isMatrixProduct(x.kept, y.kept, result.kept):
		return productCost(o.size(domain), x.size, y.size, result.size)
	default:
		return sweepCost(o.size(domain), result.size)
	}
}

// cost includes that of repeating the result along the labels that no factor has.
func (o *order) cost() cost {
	last, result := o.subsets[len(o.subsets)-1], setOf(o.result)
	if last.kept == result {
		return last.cost
	}
	return last.cost.plus(o.size(result).scaled(memoryCost))
}
