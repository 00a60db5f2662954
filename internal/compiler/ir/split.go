package ir

import "slices"

// Split parts the work that depends on the marked inputs from the work that does not,
// which can then be done once for many of their values. shared takes the unmarked
// inputs. rest takes all the inputs of f and then the outputs of shared, and gives what f gives.
// Ops that are to be recomputed stay in rest, as do the scores of attention, so that shared hands over less.
func (f *Func) Split(marked []bool, recomputed ...Op) (shared, rest *Func, err error) {
	moves, free := f.reach(marked), append([]Op{Fill, Const, Reshape, Broadcast, Stop, Custom, Factored, Iota, Mode}, recomputed...)
	needed := NewTable[bool](f) // by rest
	for _, out := range f.outputs {
		needed[out.ID] = true
	}
	scores := f.Scores()
	stored := func(n *Node) bool { return !moves[n.ID] && scores[n.ID] == nil && !slices.Contains(free, n.Op) }
	for _, n := range slices.Backward(f.nodes) {
		for _, in := range n.In {
			needed[in.ID] = needed[in.ID] || needed[n.ID] && !stored(n)
		}
	}
	before, after := NewBuilder(f.dtype), NewBuilder(f.dtype)
	fixed, inputs := before.InputsLike(Pick(f.inputs, negated(marked)), ""), after.InputsLike(f.inputs, "")
	early, late := Bind(f, Spread(fixed, negated(marked))), Bind(f, inputs)
	var handed []*Node
	before.Walk(f.nodes, func(n *Node) {
		if !moves[n.ID] {
			early[n.ID] = before.Like(n, early.Of(n.In)...)
		}
	})
	after.Walk(f.nodes, func(n *Node) {
		switch {
		case !needed[n.ID]:
		case stored(n):
			late[n.ID] = after.Input(n.Label, n.Shape)
			handed, inputs = append(handed, early[n.ID]), append(inputs, late[n.ID])
		default:
			late[n.ID] = after.Like(n, late.Of(n.In)...)
		}
	})
	if shared, err = before.Func(fixed, handed); err != nil {
		return nil, nil, err
	}
	rest, err = after.Func(inputs, late.Of(f.outputs))
	return shared, rest, err
}
