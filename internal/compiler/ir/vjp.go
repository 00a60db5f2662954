package ir

import (
	"fmt"
	"slices"
)

// Pullback maps cotangents of a function's outputs to those of its inputs.
type Pullback func(cotangents ...*Node) []*Node

// VJP inlines f on args and returns its outputs and its pullback for the inputs
// marked in wrt.
func (b *Builder) VJP(f *Func, args []*Node, wrt []bool) ([]*Node, Pullback) {
	if !b.accepts(f, args) {
		return b.placeholders(len(f.outputs)), func(...*Node) []*Node { return b.placeholders(len(f.inputs)) }
	}
	t := b.newTape(b.withoutTwins(f), args, wrt, nil)
	return b.checked(t.values.Of(t.f.outputs)), t.pullback
}

// newTape takes the values that are stored, of some nodes of f, as they are.
func (b *Builder) newTape(f *Func, args []*Node, wrt []bool, stored map[*Node]*Node) *tape {
	t := &tape{b: b, f: f, values: Bind(f, args), active: f.reach(wrt), loops: map[*Node]taped{}}
	b.Walk(f.nodes, func(n *Node) {
		if t.values[n.ID] = stored[n]; stored[n] == nil {
			t.record(n)
		}
	})
	return t
}

// Grad returns the gradient of the first output of f, a scalar, in each input
// marked in wrt, after the outputs themselves.
func (b *Builder) Grad(f *Func, args []*Node, wrt []bool) (outputs, gradients []*Node) {
	outputs, pullback := b.VJP(f, args, wrt)
	seed := make([]*Node, len(outputs))
	if len(outputs) == 0 || outputs[0].Shape.Size() != 1 {
		b.Fail(fmt.Errorf("a gradient needs a first output with one element, not shapes %v", shapesOf(outputs)))
		return outputs, Pick(b.placeholders(len(wrt)), wrt)
	}
	seed[0] = b.Fill(1, outputs[0].Shape)
	return outputs, Pick(b.Materialize(pullback(seed...), f.inputs), wrt)
}

func shapesOf(nodes []*Node) []Shape {
	shapes := make([]Shape, len(nodes))
	for i, n := range nodes {
		shapes[i] = n.Shape
	}
	return shapes
}

// tape is the forward pass of reverse mode.
type tape struct {
	b      *Builder
	f      *Func
	values Table[*Node]
	active Table[bool]
	loops  map[*Node]taped
}

// taped is a loop's results, and for each of its steps the carries that entered and the residuals.
type taped struct{ results, history []*Node }

func (t *tape) record(n *Node) {
	switch r := &table[n.Op]; {
	case r.family == looping:
		t.loops[n] = r.loop.record(t.b, n.Scan(), t.values.Of(n.In))
	case n.Op == Result:
		t.values[n.ID] = t.loops[n.In[0]].results[n.Index()]
	default:
		t.values[n.ID] = t.b.Like(n, t.values.Of(n.In)...)
	}
}

func (t *tape) pullback(bars ...*Node) []*Node {
	shares := make([]cotangent, len(bars))
	for i, bar := range bars {
		shares[i].bar = bar
	}
	bars, _ = parts(t.reverse(shares))
	return t.b.checked(bars)
}

// reverse maps the shares of the outputs to those of the inputs.
func (t *tape) reverse(given []cotangent) []cotangent {
	b, shares := t.b, NewTable[cotangent](t.f)
	credit := func(n *Node, share cotangent) {
		if t.active[n.ID] {
			shares[n.ID] = shares[n.ID].plus(b, share)
		}
	}
	for i, out := range t.f.outputs {
		credit(out, given[i])
	}
	loopBars := map[*Node][]cotangent{}
	backwards := slices.Clone(t.f.nodes)
	slices.Reverse(backwards)
	b.Walk(backwards, func(n *Node) {
		switch share := shares[n.ID]; {
		case loopBars[n] != nil:
			for i, share := range table[n.Op].loop.reverse(b, n.Scan(), t.values.Of(n.In), t.active.Of(n.In), t.loops[n].history, loopBars[n]) {
				credit(n.In[i], share)
			}
		case share.bar == nil:
		case n.Op == Result:
			loop := n.In[0]
			if loopBars[loop] == nil {
				loopBars[loop] = make([]cotangent, len(loop.Scan().Body.outputs))
			}
			loopBars[loop][n.Index()] = share
		default:
			a := applied{b, n, t.values.Of(n.In), t.values[n.ID]}
			for i, operand := range n.In {
				if t.active[operand.ID] {
					credit(operand, share.pull(a, i))
				}
			}
		}
	})
	return shares.Of(t.f.inputs)
}
