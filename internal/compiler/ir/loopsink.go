package ir

import "slices"

// sinking chooses the results of a loop that are computed after it, from values that it stacks.
type sinking struct {
	loopCut
	// For each output of the body, what a step adds to it if it is a sum, or itself if it is stacked.
	// It is nil for an output that stays in the loop.
	terms []*Node
	// The late nodes are those that a product or a sum leads to, and that the steps do not need.
	// The worthy ones follow from a product.
	late, worthy Table[bool]
	stacked      []*Node // for the late nodes
}

// sink returns the results of l. It gives the loop that is left to run.
func (l loopCut) sink(room float64, run func(loopCut) []*Node) []*Node {
	s := sinking{loopCut: l, terms: slices.Clone(l.Body.outputs)}
	uses := l.Body.Uses()
	for i, carry := range l.Body.inputs[:l.Carries] {
		next := l.Body.outputs[i]
		if s.terms[i] = nil; uses[carry.ID] == 1 && uses[next.ID] == 1 && (next.Op == Add && next.In[1] == carry || (next.Op == Add || next.Op == Sub) && next.In[0] == carry) {
			s.terms[i] = next.In[1-slices.Index(next.In, carry)]
		}
	}
	for !s.choose(room) {
	}
	sunk := present(s.terms)
	if !slices.Contains(sunk, true) {
		return run(l)
	}

	kept, outputs := negated(slices.Concat(sunk[:l.Carries], make([]bool, len(l.operands)-l.Carries))), Pick(l.Body.outputs, negated(sunk))
	staying := len(outputs)
	rest, body, inner := l.Scan, *l.Body, NewBuilder(l.b.dtype)
	rest.Carries = countTrue(kept[:l.Carries])
	for _, n := range s.stacked {
		if !slices.ContainsFunc(outputs[rest.Carries:], n.sharesStorage) {
			outputs = append(outputs, n)
		}
	}
	body.outputs = outputs
	in := inner.InputsLike(body.inputs, "")
	if left := l.rebuilt(rest, inner, Pick(in, kept), inner.Call(&body, in...), Pick(l.operands, kept)); l.b.err == nil {
		all := run(left)
		for i := rest.Carries; i < len(all); i++ {
			if n := outputs[i].Storage(); l.varies[n.ID] && l.outside[n.ID] == nil {
				l.outside[n.ID] = l.b.Reshape(all[i], n.Shape.Prepend(l.Count))
			}
		}
		return s.finish(Spread(all[:staying], negated(sunk)))
	}
	return l.b.placeholders(len(sunk))
}

func (n *Node) sharesStorage(other *Node) bool { return n.Storage() == other.Storage() }

// finish fills in the results that the loop has not given.
func (s *sinking) finish(results []*Node) []*Node {
	totals := NewTable[*Node](s.Body)
	for i, term := range s.terms {
		switch {
		case term == nil:
		case i < s.Carries:
			results[i] = s.b.Apply(s.Body.outputs[i].Op, s.operands[i], s.total(term, totals))
		default:
			results[i] = s.whole(term)[0]
		}
	}
	return s.b.checked(results)
}

// choose reports whether the choice stands. If not, it has left some more work to the steps, and must be called again.
func (s *sinking) choose(room float64) (stands bool) {
	s.markLate()
	stands = true
	free := slices.Concat(s.Body.inputs[s.Carries:], Pick(s.Body.outputs, negated(present(s.terms)))[countTrue(negated(present(s.terms[:s.Carries]))):])
	var stacked []*Node
	// A sum with no product is worth moving only if its operand is stacked anyway, so those come last.
	for _, worthy := range []bool{true, false} {
		for i, term := range s.terms {
			if term == nil || s.worthy[term.ID] != worthy {
				continue
			}
			needs, largest := s.needs(term, i < s.Carries)
			added := slices.DeleteFunc(slices.Clone(needs), func(n *Node) bool { return slices.ContainsFunc(free, n.sharesStorage) })
			if !s.late[term.ID] || bulk(added...)+largest > room || !worthy && len(added) > 0 {
				s.terms[i], stands = nil, false
				continue
			}
			stacked, free, room = append(stacked, added...), append(free, added...), room-bulk(added...)
		}
	}
	stands = stands && !slices.ContainsFunc(stacked, func(n *Node) bool { return !slices.Contains(s.stacked, n) })
	if stands {
		s.stacked = stacked
	} else {
		s.stacked = append(s.stacked, stacked...)
	}
	return stands
}

func (s *sinking) markLate() {
	steps, _ := s.Body.cone(slices.Concat(Pick(s.Body.outputs, negated(present(s.terms))), s.stacked), func(*Node) bool { return false })
	needed := NewTable[bool](s.Body)
	for _, n := range steps {
		needed[n.ID] = true
	}
	s.late, s.worthy = NewTable[bool](s.Body), NewTable[bool](s.Body)
	for _, n := range s.Body.nodes {
		product := s.stacks(n) || s.contracts(n)
		s.late[n.ID] = !needed[n.ID] && s.varies[n.ID] && (product || n.Op == Sum || elementary(n) && slices.Contains(s.late.Of(n.In), true))
		s.worthy[n.ID] = s.late[n.ID] && (product || slices.Contains(s.worthy.Of(n.In), true))
	}
}

// contracts reports whether the sum of n over the steps is one product of its stacked factors, as they lie in memory.
func (l loopCut) contracts(n *Node) bool {
	return plainProduct(n) && l.varies[n.In[0].ID] && l.varies[n.In[1].ID] &&
		(n.Transposes().A || isVector(n.In[0])) && (!n.Transposes().B || isVector(n.In[1]))
}

// commutes reports whether the sum of n over the steps is its op applied to the sums of its varying operands.
func (s *sinking) commutes(n *Node) bool {
	switch varying := countTrue(s.varies.Of(n.In)); {
	case !s.late[n.ID]:
		return false
	case n.Op == Mul:
		return varying == 1
	case n.Op == Add, n.Op == Sub, n.Op == Neg, n.Op != Sum && table[n.Op].family == linear:
		return varying == len(n.In)
	}
	return false
}

// needs returns what the steps must stack for a term, and the most elements that a step has in any value after the loop.
func (s *sinking) needs(term *Node, summed bool) (stacked []*Node, largest float64) {
	wanted := []*Node{term}
	if summed && term.Op != Input {
		linearPart, leaves := s.Body.cone(wanted, func(n *Node) bool { return !s.commutes(n) })
		wanted = nil
		for _, n := range linearPart {
			wanted = append(wanted, slices.DeleteFunc(slices.Clone(n.In), func(in *Node) bool { return in.Op != Input })...)
		}
		for _, n := range leaves {
			if s.late[n.ID] && (n.Op == Sum || s.contracts(n)) {
				wanted = append(wanted, n.In...)
			} else {
				wanted = append(wanted, n)
			}
		}
	}
	after, _ := s.Body.cone(wanted, func(n *Node) bool { return !s.follows(n) })
	for _, n := range after {
		if wanted = append(wanted, n.In...); s.late[n.ID] {
			largest = max(largest, bulk(n))
		}
	}
	for _, n := range wanted {
		if s.varies[n.ID] && !s.follows(n) && !slices.Contains(stacked, n) {
			stacked = append(stacked, n)
		}
	}
	return stacked, largest
}

// follows reports whether n is made after the loop, if it is needed there.
func (s *sinking) follows(n *Node) bool { return s.late[n.ID] || n.Op == Reshape || n.Op == Broadcast }

// total returns the sum of n over the steps.
func (s *sinking) total(n *Node, known Table[*Node]) *Node {
	b := s.b
	if known[n.ID] != nil {
		return known[n.ID]
	}
	b.Walk([]*Node{n}, func(*Node) {
		switch {
		case s.commutes(n):
			in := make([]*Node, len(n.In))
			for i, operand := range n.In {
				if s.varies[operand.ID] {
					in[i] = s.total(operand, known)
				} else {
					in[i] = s.whole(operand)[0]
				}
			}
			known[n.ID] = b.Like(n, in...)
		case s.late[n.ID] && s.contracts(n):
			_, inner := n.In[0].Shape.Matrix(n.Transposes().A)
			factors, all := s.whole(n.In...), inner.Times(s.Count)
			known[n.ID] = b.MatMul(b.Reshape(factors[0], Shape{all, n.Shape[0]}), b.Reshape(factors[1], Shape{all, n.Shape[1]}), true, false)
		case s.late[n.ID] && n.Op == Sum:
			known[n.ID] = b.Reshape(b.Reduce(Sum, s.whole(n.In[0])[0], n.Shape.Prepend(1)), n.Shape)
		default:
			known[n.ID] = b.Reshape(b.Reduce(Sum, s.whole(n)[0], n.Shape.Prepend(1)), n.Shape)
		}
	})
	return b.checked(known[n.ID : n.ID+1])[0]
}
