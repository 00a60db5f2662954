package ir

import "slices"

// WithLeanLoops returns f with only the work that must go step by step left in its loops. They drop
// what nobody reads. Invariant work, and products that depend on no carry, go before a loop. Products
// that no carry depends on go after it, where a weight's gradient is one product over all the steps.
//
// flips, unless it is nil, says of a product that stays in a loop whether its invariant right factor
// would be better transposed. That is then done once.
func (f *Func) WithLeanLoops(flips func(product *Node) bool) (*Func, error) {
	if !slices.ContainsFunc(f.nodes, func(n *Node) bool { return n.Op == Loop }) {
		return f, nil
	}
	live, loops, err := f.trimLoops(flips)
	if err != nil {
		return nil, err
	}
	b := NewBuilder(f.dtype)
	inputs := b.InputsLike(f.inputs, "")
	values, results := Bind(f, inputs), map[*Node][]*Node{}
	b.Walk(f.nodes, func(n *Node) {
		switch in := values.Of(n.In); {
		case !live[n.ID]:
		case n.Op == Loop:
			t := loops[n]
			results[n] = Spread(b.leanLoop(*t.Scan, Pick(in, t.operands), flips), t.results)
		case n.Op == Result && n.In[0].Op == Loop:
			values[n.ID] = results[n.In[0]][n.Index()]
		default:
			values[n.ID] = b.Like(n, in...)
		}
	})
	return b.Func(inputs, values.Of(f.outputs))
}

// trimmed is what [Scan.Trim] returns.
type trimmed struct {
	*Scan
	operands, results []bool
}

// trimLoops goes from the last loop to the first, as one that drops an operand frees an earlier one
// of a result. It marks the nodes that are still needed.
func (f *Func) trimLoops(flips func(*Node) bool) (live Table[bool], loops map[*Node]trimmed, err error) {
	live, loops = NewTable[bool](f), map[*Node]trimmed{}
	wanted := map[*Node][]int{}
	for _, out := range f.outputs {
		live[out.ID] = true
	}
	for _, n := range slices.Backward(f.nodes) {
		needs := n.In
		switch {
		case !live[n.ID]:
			continue
		case n.Op == Result:
			wanted[n.In[0]] = append(wanted[n.In[0]], n.Index())
		case n.Op == Loop:
			s, t := *n.Scan(), trimmed{}
			if s.Body, err = s.Body.WithLeanLoops(flips); err == nil {
				t.Scan, t.operands, t.results, err = s.Trim(Marks(len(s.Body.outputs), wanted[n]...))
			}
			if err != nil {
				return nil, nil, err
			}
			loops[n], needs = t, Pick(n.In, t.operands)
		}
		for _, in := range needs {
			live[in.ID] = true
		}
	}
	return live, loops, nil
}

func (b *Builder) leanLoop(s Scan, operands []*Node, flips func(*Node) bool) []*Node {
	if s.Count == 1 { // a checkpoint's work must stay apart from its original
		return b.Loop(&s, operands...)
	}
	_, slicesIn, _ := sections(&s, s.Body.inputs)
	room := growth * (bulk(slicesIn...) + bulk(s.Body.outputs[s.Carries:]...))
	l := b.newLoopCut(s, operands)
	l = l.handing(l.earlyProducts(room))
	return l.sink(room, func(l loopCut) []*Node {
		l = l.flipping(flips)
		l = l.handing(func(n *Node) bool {
			return !l.varies[n.ID] && !slices.Contains([]Op{Fill, Const, Reshape, Broadcast}, n.Op)
		})
		return b.Loop(&l.Scan, l.operands...)
	})
}

// loopCut is a loop whose work is being parted between its steps and the graph around it.
type loopCut struct {
	Scan
	b        *Builder
	operands []*Node
	varies   Table[bool] // the node differs from step to step
	// outside holds the body's nodes as b has them. Those that vary are stacked over the steps.
	outside Table[*Node]
}

func (b *Builder) newLoopCut(s Scan, operands []*Node) loopCut {
	s, operands = s.withoutUnused(operands)
	outside := Bind(s.Body, slices.Concat(make([]*Node, s.Carries), operands[s.Carries:]))
	return loopCut{s, b, operands, s.Body.reach(Marks(len(operands), Axes(s.Carries+s.Sequences)...)), outside}
}

// cone returns the nodes that the outputs follow from, operands first, and the border at which that stops.
// The inputs of f are in neither.
func (f *Func) cone(outputs []*Node, stops func(*Node) bool) (within, border []*Node) {
	reached := NewTable[bool](f)
	for _, out := range outputs {
		reached[out.ID] = true
	}
	for _, n := range slices.Backward(f.nodes) {
		switch {
		case !reached[n.ID]:
		case stops(n):
			border = append(border, n)
		default:
			within = append(within, n)
			for _, in := range n.In {
				reached[in.ID] = true
			}
		}
	}
	slices.Reverse(within)
	slices.Reverse(border)
	return within, border
}

// whole computes nodes of the body outside the loop, for all steps at once.
func (l loopCut) whole(nodes ...*Node) []*Node {
	within, _ := l.Body.cone(nodes, func(n *Node) bool { return l.outside[n.ID] != nil })
	l.b.Walk(within, func(n *Node) {
		if in := l.outside.Of(n.In); l.varies[n.ID] {
			l.outside[n.ID] = table[n.Op].batch(mapper{Builder: l.b, length: l.Count}, n, in, l.varies.Of(n.In))
		} else {
			l.outside[n.ID] = l.b.Like(n, in...)
		}
	})
	return l.b.checked(l.outside.Of(nodes))
}

// handing returns the loop that is handed the nodes which pass the test, and does not compute them.
func (l loopCut) handing(test func(*Node) bool) loopCut {
	within, border := l.Body.cone(l.Body.outputs, test)
	if len(border) == 0 {
		return l
	}
	inner, moving := NewBuilder(l.b.dtype), l.varies.Of(border)
	in, given := inner.InputsLike(l.Body.inputs, ""), make([]*Node, len(border))
	values := Bind(l.Body, in)
	for i, n := range border {
		given[i] = inner.Input(n.Label, n.Shape)
		values[n.ID] = given[i]
	}
	inner.Walk(within, func(n *Node) { values[n.ID] = inner.Like(n, values.Of(n.In)...) })
	s, at := l.Scan, l.Carries+l.Sequences
	weave := func(old, added []*Node) []*Node {
		return slices.Concat(old[:at], Pick(added, moving), old[at:], Pick(added, negated(moving)))
	}
	s.Sequences += countTrue(moving)
	return l.rebuilt(s, inner, weave(in, given), values.Of(l.Body.outputs), weave(l.operands, l.whole(border...)))
}

// rebuilt returns the loop s with the body that inner holds. After an error, which goes to b, it returns l.
func (l loopCut) rebuilt(s Scan, inner *Builder, inputs, outputs, operands []*Node) loopCut {
	var err error
	if s.Body, err = inner.Func(inputs, outputs); err != nil {
		l.b.Fail(err)
		return l
	}
	return l.b.newLoopCut(s, operands)
}

// earlyProducts chooses the products of a sequence with an invariant matrix, while there is room to stack them.
func (l loopCut) earlyProducts(room float64) func(*Node) bool {
	ready, chosen := Bind(l.Body, negated(Marks(len(l.operands), Axes(l.Carries)...))), NewTable[bool](l.Body)
	for _, n := range l.Body.nodes {
		ready[n.ID] = !l.varies[n.ID] || !slices.Contains(ready.Of(n.In), false) && (elementary(n) || l.stacks(n)) && bulk(n) <= room
		if ready[n.ID] && l.stacks(n) {
			chosen[n.ID], room = true, room-bulk(n)
		}
	}
	return func(n *Node) bool { return chosen[n.ID] }
}

// elementary reports whether n, done for all steps at once, takes no more memory than its operands and results.
func elementary(n *Node) bool {
	return n.Op.Pointwise() || n.Op.Reduces() || table[n.Op].family == linear && n.Op != Gather && n.Op != Scatter
}

func plainProduct(n *Node) bool { return n.Op == MatMul && len(n.In) == 2 && len(n.Shape) == 2 }

func isVector(n *Node) bool { return slices.Contains(n.Shape, 1) }

// stacks reports whether n has one invariant factor, and its steps make one product with nothing transposed in memory.
func (l loopCut) stacks(n *Node) bool {
	switch {
	case !plainProduct(n) || l.varies[n.In[0].ID] == l.varies[n.In[1].ID]:
		return false
	case l.varies[n.In[0].ID]:
		return !n.Transposes().A || n.Shape[0] == 1
	}
	return n.Shape[1] == 1
}

// flipping transposes the invariant right factor of the products that pass the test.
func (l loopCut) flipping(test func(*Node) bool) loopCut {
	flips := func(n *Node) bool {
		return test != nil && plainProduct(n) && l.varies[n.ID] && !l.varies[n.In[1].ID] && test(n)
	}
	if !slices.ContainsFunc(l.Body.nodes, flips) {
		return l
	}
	inner := NewBuilder(l.b.dtype)
	inputs := inner.InputsLike(l.Body.inputs, "")
	values := Bind(l.Body, inputs)
	inner.Walk(l.Body.nodes, func(n *Node) {
		if in := values.Of(n.In); flips(n) {
			values[n.ID] = inner.MatMulSum(n.Transposes().A, !n.Transposes().B, in[0], inner.Transpose(in[1], 1, 0))
		} else {
			values[n.ID] = inner.Like(n, in...)
		}
	})
	return l.rebuilt(l.Scan, inner, inputs, values.Of(l.Body.outputs), l.operands)
}
