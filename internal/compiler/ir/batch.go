package ir

import (
	"fmt"
	"slices"
)

// Map inlines f once for a whole batch. The arguments marked in mapped have an
// extra leading axis of the given length, and so do all the results.
func (b *Builder) Map(f *Func, args []*Node, mapped []bool, length Dim) []*Node {
	return mapper{Builder: b, length: length}.call(f, args, mapped)
}

// MapColumns is Map with the batch as the last axis. A state of three numbers then
// fills the vector lanes as well as a wide one, and no weight matrix is transposed.
func (b *Builder) MapColumns(f *Func, args []*Node, mapped []bool, length Dim) []*Node {
	return mapper{Builder: b, length: length, last: true}.call(f, args, mapped)
}

// mapper applies ops under a batch axis.
type mapper struct {
	*Builder
	length Dim
	last   bool // the batch axis is the last, and not the first
}

func (m mapper) call(f *Func, args []*Node, mapped []bool) []*Node {
	for i, in := range f.inputs {
		want := in.Shape
		if mapped[i] {
			want = m.batchOf(want)
		}
		if !args[i].Shape.Equal(want) {
			m.Fail(fmt.Errorf("input %s has shape %v, but was given %v", in.Label, want, args[i].Shape))
		}
	}
	values, batched := Bind(f, args), Bind(f, mapped)
	type loopResults struct {
		values  []*Node
		batched []bool
	}
	loops := map[*Node]loopResults{}
	m.Walk(f.nodes, func(n *Node) {
		in, marks := values.Of(n.In), batched.Of(n.In)
		switch r := &table[n.Op]; {
		case r.family == looping:
			results, resultMarks := r.loop.batch(m, n.Scan(), in, marks)
			loops[n] = loopResults{results, resultMarks}
		case n.Op == Result:
			values[n.ID], batched[n.ID] = loops[n.In[0]].values[n.Index()], loops[n.In[0]].batched[n.Index()]
		case slices.Contains(marks, true):
			values[n.ID], batched[n.ID] = r.batch(m, n, in, marks), true
		default: // the same for the whole batch
			values[n.ID] = m.Like(n, in...)
		}
	})
	return m.widen(m.checked(values.Of(f.outputs)), batched.Of(f.outputs))
}

// batchOf returns a shape with the batch axis added.
func (m mapper) batchOf(shape Shape) Shape {
	if m.last {
		return shape.Append(m.length)
	}
	return shape.Prepend(m.length)
}

// widen gives the batch axis to the nodes that lack it.
func (m mapper) widen(nodes []*Node, batched []bool) []*Node {
	wide := slices.Clone(nodes)
	for i, n := range nodes {
		if batched[i] {
			continue
		}
		if m.last {
			wide[i] = m.Reshape(n, n.Shape.Append(1))
		}
		wide[i] = m.Broadcast(wide[i], m.batchOf(n.Shape))
	}
	return wide
}

// lift is the rule of the ops that take a tensor of any rank, and can leave an axis alone.
func (m mapper) lift(n *Node, in []*Node, batched []bool) *Node {
	lifted := *n
	lifted.Shape = m.batchOf(n.Shape)
	switch a := n.Attributes.(type) {
	case Range:
		if !m.last {
			a.Axis++
		}
		lifted.Attributes = a
	case permutation:
		perm := append(n.Perm(), len(a))
		if !m.last {
			perm = []int{0}
			for _, axis := range n.Perm() {
				perm = append(perm, axis+1)
			}
		}
		lifted.Attributes = permutationOf(perm)
	}
	return m.Like(&lifted, m.widen(in, batched)...)
}

// leading completes a rule that needs the batch axis to come first.
func leading(rule batchRule) batchRule {
	return func(m mapper, n *Node, in []*Node, batched []bool) *Node {
		if !m.last {
			return rule(m, n, in, batched)
		}
		m.last, in = false, slices.Clone(in)
		for i, x := range in {
			if batched[i] {
				in[i] = m.MoveAxis(x, len(x.Shape)-1, 0)
			}
		}
		return m.MoveAxis(rule(m, n, in, batched), 0, len(n.Shape))
	}
}

// merged joins a leading batch axis with the axis after it.
func (m mapper) merged(x *Node) *Node {
	if m.err != nil {
		return x
	}
	return m.Reshape(x, x.Shape[2:].Prepend(x.Shape[:2].Size()))
}

// stackedBatch is the rule of the ops whose operands and result share a leading axis.
func stackedBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	in = m.widen(in, batched)
	for i, x := range in {
		in[i] = m.merged(x)
	}
	return m.Reshape(m.Like(n, in...), m.batchOf(n.Shape))
}
