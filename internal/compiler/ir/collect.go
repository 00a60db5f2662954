package ir

import (
	"maps"
	"math"
	"slices"
)

// Collected returns f, whose derivatives are all taken, with its like terms collected and its
// loops' twins merged. Nested JVPs add up the terms of Leibniz's rule in Pascal's triangle, which
// takes k^2 additions at order k. Collected, they are k+1 terms with binomial coefficients.
//
// No term is cancelled against another, so infinities, NaNs and compensated sums stay as they are.
func (f *Func) Collected() (*Func, error) {
	b := NewBuilder(f.dtype)
	if f = b.withoutTwins(f); b.err != nil {
		return nil, b.err
	}
	if slices.ContainsFunc(f.nodes, func(n *Node) bool { return attributes[derived](n) > 0 }) {
		var err error
		if f, err = f.rewrite(f.dtype, unmarked); err != nil {
			return nil, err
		}
	}
	sums := collectSums(f)
	if len(sums) == 0 {
		return f, nil
	}
	inputs := b.InputsLike(f.inputs, "")
	values := Bind(f, inputs)
	b.Walk(f.nodes, func(n *Node) {
		if sum := sums[n]; sum != nil {
			values[n.ID] = b.combine(sum, values)
		} else {
			values[n.ID] = b.Like(n, values.Of(n.In)...)
		}
	})
	return b.Func(inputs, values.Of(f.outputs))
}

// unmarked lets equal quotients be one node, whichever derivative made them.
func unmarked(n Node) Node {
	if n.Op == Div {
		n.Attributes = nil
	}
	return n
}

// multiple is a term of a sum.
type multiple struct {
	of    *Node
	times float64
}

// signs returns the sign of each operand of a sum, and nil for any other node.
func signs(n *Node) []float64 {
	switch n.Op {
	case Add:
		return []float64{1, 1}
	case Sub:
		return []float64{1, -1}
	case Neg:
		return []float64{-1}
	}
	return nil
}

func isProduct(n *Node) bool {
	if n.Op == Broadcast {
		n = n.In[0]
	}
	n = n.Storage()
	return n.Op == Mul || table[n.Op].family == bilinear
}

// collectSums returns the terms of each sum that is cheaper for being collected.
func collectSums(f *Func) map[*Node][]multiple {
	sums := repeatedProducts(f)
	// Reverse mode runs through the triangle backward, and so adds up multiples of one cotangent.
	single := NewTable[multiple](f)
	termOf := func(n *Node, sign float64) multiple {
		if m := single[n.ID]; m.of != nil {
			return multiple{m.of, sign * m.times}
		}
		return multiple{n, sign}
	}
	for _, n := range f.nodes {
		switch n.Op {
		case Neg:
			single[n.ID] = termOf(n.In[0], -1)
		case Add, Sub:
			x, y := termOf(n.In[0], 1), termOf(n.In[1], signs(n)[1])
			if sum := (multiple{x.of, x.times + y.times}); x.of == y.of && x.times*y.times > 0 && holdable(f.dtype, sum) {
				if single[n.ID] = sum; math.Abs(sum.times) > 2 {
					sums[n] = []multiple{sum}
				}
			}
		}
	}
	return sums
}

func holdable(dtype DType, m multiple) bool { return !math.IsInf(dtype.Round(m.times), 0) }

// repeatedProducts opens each sum of products down to its terms. Sums that share partial sums
// are collected together or not at all, and only if that saves work.
func repeatedProducts(f *Func) map[*Node][]multiple {
	opens, whole := NewTable[bool](f), NewTable[bool](f) // a whole sum has a reader that is no such sum
	for _, out := range f.outputs {
		whole[out.ID] = true
	}
	for _, n := range f.nodes {
		opens[n.ID] = signs(n) != nil && slices.ContainsFunc(n.In, func(in *Node) bool { return opens[in.ID] || isProduct(in) })
		for _, in := range n.In {
			whole[in.ID] = whole[in.ID] || !opens[n.ID]
		}
	}
	partial := func(n *Node) bool { return opens[n.ID] && !whole[n.ID] }
	sets, sums := unions{}, map[*Node][]multiple{}
	for _, n := range f.nodes {
		for _, in := range n.In {
			if partial(in) {
				sets.join(in, n)
			}
		}
	}
	saved := map[*Node]float64{}
	for _, n := range f.nodes {
		if opens[n.ID] {
			saved[sets.find(n)] += float64(len(n.In) - 1)
		}
		if opens[n.ID] && whole[n.ID] {
			sums[n] = termsOf(n, partial)
			saved[sets.find(n)] -= work(f.dtype, sums[n])
		}
	}
	maps.DeleteFunc(sums, func(n *Node, _ []multiple) bool { return saved[sets.find(n)] <= 0 })
	return sums
}

// termsOf returns the terms of a sum, or nil if one occurs with both signs.
func termsOf(sum *Node, partial func(*Node) bool) (terms []multiple) {
	nodes, times := []*Node{sum}, map[*Node]float64{sum: 1}
	for i := 0; i < len(nodes); i++ {
		if i > 0 && !partial(nodes[i]) {
			continue
		}
		for _, in := range nodes[i].In {
			if _, met := times[in]; !met {
				nodes, times[in] = append(nodes, in), 0
			}
		}
	}
	slices.SortFunc(nodes, func(x, y *Node) int { return y.ID - x.ID })
	for _, n := range nodes {
		if n != sum && !partial(n) {
			terms = append(terms, multiple{n, times[n]})
			continue
		}
		for i, sign := range signs(n) {
			if sign*times[n]*times[n.In[i]] < 0 {
				return nil
			}
			times[n.In[i]] += sign * times[n]
		}
	}
	slices.Reverse(terms)
	return terms
}

// work counts the operations of a collected sum. It is infinite for one that must stay as it
// is: a value that repeats and is no product may be exact, and part of a small difference.
func work(dtype DType, terms []multiple) float64 {
	if terms == nil {
		return math.Inf(1)
	}
	factors := map[float64]bool{}
	for _, m := range terms {
		if math.Abs(m.times) > 1 {
			if factors[math.Abs(m.times)] = true; !isProduct(m.of) || !holdable(dtype, m) {
				return math.Inf(1)
			}
		}
	}
	return float64(len(terms) - 1 + len(factors))
}

// combine adds up the terms, and multiplies those that share a coefficient by it once.
func (b *Builder) combine(terms []multiple, values Table[*Node]) (sum *Node) {
	groups := map[float64]*Node{}
	for _, m := range terms {
		term := values[m.of.ID]
		if m.times < 0 {
			term = b.Neg(term)
		}
		groups[math.Abs(m.times)] = b.accumulate(groups[math.Abs(m.times)], term)
	}
	for _, times := range slices.Sorted(maps.Keys(groups)) {
		sum = b.accumulate(sum, b.Scale(times, groups[times]))
	}
	return sum
}
