package ir

import "slices"

// holder is the attributes of an op that holds a function.
type holder interface {
	Attributes
	held() *Func
	holding(f *Func) Attributes
}

// has reports whether a node of f, or of a function within it, passes the test.
func (f *Func) has(test func(*Node) bool) bool {
	return slices.ContainsFunc(f.nodes, func(n *Node) bool {
		h, holds := n.Attributes.(holder)
		return test(n) || holds && h.held() != nil && h.held().has(test)
	})
}

// Has reports whether f, or a function within it, applies one of the ops.
func (f *Func) Has(ops ...Op) bool {
	return f.has(func(n *Node) bool { return slices.Contains(ops, n.Op) })
}

// rewrite builds f again from its edited nodes, and likewise the functions within it.
// An edit leaves the operands alone.
func (f *Func) rewrite(dtype DType, edit func(Node) Node) (*Func, error) {
	b := NewBuilder(dtype)
	inputs := make([]*Node, len(f.inputs))
	for i, in := range f.inputs {
		inputs[i] = b.InputLike(in, edit(*in).Shape)
	}
	values := Bind(f, inputs)
	b.Walk(f.nodes, func(n *Node) {
		edited, in := edit(*n), values.Of(n.In)
		if h, holds := edited.Attributes.(holder); holds && h.held() != nil {
			within, err := h.held().rewrite(dtype, edit)
			if err != nil {
				b.err = err // it names its node already
				return
			}
			edited.Attributes = h.holding(within)
		}
		if s, loops := edited.Attributes.(Scan); loops {
			edited.Attributes, in = s.withoutUnused(in)
		}
		values[n.ID] = b.Like(&edited, in...)
	})
	return b.Func(inputs, values.Of(f.outputs))
}

// Training returns 1 while a model is trained, and otherwise 0. See [Func.InMode].
func (b *Builder) Training() *Node { return b.add(Node{Op: Mode}) }

func modeShape(b *Builder, _ *Node, _ []*Node) *Node { return b.Training() }

// InMode returns f for training or for evaluation, without the work of the other.
// A function that has been given no mode evaluates.
func (f *Func) InMode(training bool) (*Func, error) {
	if !f.Has(Mode) {
		return f, nil
	}
	return f.rewrite(f.dtype, func(n Node) Node {
		if n.Op == Mode {
			n.Op, n.Attributes = Fill, numberOf(indicator(training))
		}
		return n
	})
}

// Bare returns f, whose derivatives are all taken and which is not symbolic, without the
// ops that no back end needs to know.
func (f *Func) Bare() (*Func, error) {
	if !f.Has(Stop, Custom, Factored, Iota, Mode) {
		return f, nil
	}
	counts := map[Dim]elements{}
	return f.rewrite(f.dtype, func(n Node) Node {
		switch n.Op {
		case Stop, Custom, Factored:
			n.Op, n.Attributes = Reshape, nil
		case Mode:
			n.Op, n.Attributes = Fill, numberOf(0)
		case Iota:
			if length := n.Shape[0]; counts[length].count == 0 {
				data := make([]float64, length)
				_ = iotaValue(nil, nil, data)
				counts[length] = elements{&data[0], len(data)}
			}
			n.Op, n.Attributes = Const, counts[n.Shape[0]]
		}
		return n
	})
}

// Mark returns a number that the IDs of all later nodes exceed.
func (b *Builder) Mark() int { return b.count }

// Extract returns the function that the nodes between the parameters and the outputs make.
// It takes the parameters and then the captured values, which are what it reads from the
// rest of the graph. A node is within it if it follows from a parameter, or passes the test.
func (b *Builder) Extract(params, outputs []*Node, inside func(*Node) bool) (f *Func, captured []*Node) {
	inner := NewBuilder(b.dtype)
	inputs, within := inner.InputsLike(params, ""), map[*Node]*Node{}
	for i, p := range params {
		within[p] = inputs[i]
	}
	read := func(nodes []*Node, outer map[*Node]*Node) []*Node {
		values := make([]*Node, len(nodes))
		for i, n := range nodes {
			switch {
			case within[n] != nil:
				values[i] = within[n]
			case n.Op == Fill || n.Op == Mode:
				values[i] = inner.Like(n)
			default:
				source := n
				if n.Op == Broadcast { // which would be stored, if it crossed the border
					source = n.In[0]
				}
				if outer[source] == nil {
					outer[source] = inner.InputLike(source, source.Shape)
					inputs, captured = append(inputs, outer[source]), append(captured, source)
				}
				values[i] = inner.Broadcast(outer[source], n.Shape)
			}
		}
		return values
	}
	outer, moved := map[*Node]*Node{}, func(n *Node) bool { return within[n] != nil }
	inner.Walk(b.needed(params, outputs), func(n *Node) {
		// A loop and its results stay on one side of the border.
		if n.Op != Input && (slices.ContainsFunc(n.In, moved) || n.Op != Result && inside(n)) {
			within[n] = inner.Like(n, read(n.In, outer)...)
		}
	})
	results := read(outputs, outer)
	f, err := inner.Func(inputs, results)
	if err != nil && b.err == nil {
		b.err = err
	}
	if b.err != nil {
		return nil, nil
	}
	return f, captured
}
