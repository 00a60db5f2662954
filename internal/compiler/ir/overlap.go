package ir

import "slices"

// kind is equal for loops that can run as one.
func (s Scan) kind() Scan {
	s.Body, s.Carries, s.Sequences = nil, 0, 0
	return s
}

// stages returns the nodes of f by the most loops that run before them. The loops of one stage
// are independent of each other, and none of its other nodes needs them.
func (f *Func) stages() (stages [][]*Node) {
	stage := NewTable[int](f)
	for _, n := range f.nodes {
		for _, in := range n.In {
			stage[n.ID] = max(stage[n.ID], stage[in.ID]+int(indicator(in.Op == Loop)))
		}
		if stage[n.ID] == len(stages) {
			stages = append(stages, nil)
		}
		stages[stage[n.ID]] = append(stages[stage[n.ID]], n)
	}
	return stages
}

// siblings returns the loops among the nodes, in sets of one kind.
func siblings(nodes []*Node) [][]*Node {
	var loops []*Node
	var kinds []Scan
	for _, n := range nodes {
		if n.Op == Loop {
			loops, kinds = append(loops, n), append(kinds, n.Scan().kind())
		}
	}
	return groupBy(loops, kinds)
}

// groupBy returns the nodes that have each key, in the order of their first.
func groupBy[Key comparable](nodes []*Node, keys []Key) [][]*Node {
	groups := make([][]*Node, len(nodes))
	for i, at := range firstEqual(keys) {
		groups[at] = append(groups[at], nodes[i])
	}
	return slices.DeleteFunc(groups, func(group []*Node) bool { return group == nil })
}

// shareOperands reports whether two of the loops read one value.
func shareOperands(loops []*Node) bool {
	reader := map[*Node]*Node{}
	for _, loop := range loops {
		for _, in := range loop.In {
			if other := reader[in]; other != nil && other != loop && in.Op != Fill {
				return true
			}
			reader[in] = loop
		}
	}
	return false
}

// overlapping parts sibling loops into the sets that have results in common, as a loop's
// derivatives of several orders have.
func (m *twinMerger) overlapping(loops []*Node, values Table[*Node]) [][]*Node {
	if len(loops) == 1 {
		return [][]*Node{loops}
	}
	trial := twinMerger{Builder: m.Builder}
	sets, maker := unions{}, map[*Node]*Node{}
	for i, results := range trial.together(loops, values) {
		for _, result := range results {
			if maker[result] == nil {
				maker[result] = loops[i]
			}
			sets.join(maker[result], loops[i])
		}
	}
	keys := make([]*Node, len(loops))
	for i, loop := range loops {
		keys[i] = sets.find(loop)
	}
	return groupBy(loops, keys)
}

// together runs sibling loops as one, and returns the results of each.
func (m *twinMerger) together(loops []*Node, values Table[*Node]) [][]*Node {
	if len(loops) == 1 {
		return [][]*Node{m.scan(*loops[0].Scan(), values.Of(loops[0].In))}
	}
	m.changed = true
	inner := NewBuilder(m.dtype)
	var inputs, operands [3][]*Node // by section
	gather := func(all *[3][]*Node, s *Scan, more []*Node) {
		carries, sequences, fixed := sections(s, more)
		*all = [3][]*Node{append(all[0], carries...), append(all[1], sequences...), append(all[2], fixed...)}
	}
	var next, stacks []*Node
	for _, loop := range loops {
		s := loop.Scan()
		in := inner.InputsLike(s.Body.inputs, "")
		out := inner.Call(s.Body, in...)
		gather(&inputs, s, in)
		gather(&operands, s, values.Of(loop.In))
		next, stacks = append(next, out[:s.Carries]...), append(stacks, out[s.Carries:]...)
	}
	joint, results := loops[0].Scan().kind(), make([][]*Node, len(loops))
	body, err := inner.Func(slices.Concat(inputs[:]...), slices.Concat(next, stacks))
	if err != nil {
		m.Fail(err)
		return results
	}
	joint.Body, joint.Carries, joint.Sequences = body, len(inputs[0]), len(inputs[1])
	all := m.scan(joint, slices.Concat(operands[:]...))
	next, stacks = all[:joint.Carries], all[joint.Carries:]
	for i, loop := range loops {
		s := loop.Scan()
		stacked := len(s.Body.outputs) - s.Carries
		results[i], next, stacks = slices.Concat(next[:s.Carries], stacks[:stacked]), next[s.Carries:], stacks[stacked:]
	}
	return results
}

// unions is a forest of disjoint sets of nodes.
type unions map[*Node]*Node

func (u unions) find(n *Node) *Node {
	if u[n] == nil {
		return n
	}
	u[n] = u.find(u[n])
	return u[n]
}

func (u unions) join(x, y *Node) {
	if x, y = u.find(x), u.find(y); x != y {
		u[y] = x
	}
}

// feeding keeps the marks of those inputs of the body that the wanted results follow from. Reverse
// mode leaves the others out: their cotangents are zero, and zero times an infinity would be NaN.
func (s *Scan) feeding(marked, wanted []bool) []bool {
	feeds := NewTable[bool](s.Body)
	for i, out := range s.Body.outputs {
		feeds[out.ID] = feeds[out.ID] || wanted[i]
	}
	for grown := true; grown; {
		for _, n := range slices.Backward(s.Body.nodes) {
			for _, in := range n.In {
				feeds[in.ID] = feeds[in.ID] || feeds[n.ID]
			}
		}
		grown = false
		for i, next := range s.Body.outputs[:s.Carries] {
			if feeds[s.Body.inputs[i].ID] && !feeds[next.ID] {
				feeds[next.ID], grown = true, true
			}
		}
	}
	kept := feeds.Of(s.Body.inputs)
	for i := range kept {
		kept[i] = marked[i] && (kept[i] || i < s.Carries && wanted[i])
	}
	return kept
}
