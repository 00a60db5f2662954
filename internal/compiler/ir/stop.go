package ir

// Stop returns x as a value whose derivatives are zero.
func (b *Builder) Stop(x *Node) *Node { return b.Typed(x, Real) }

// Typed is Stop, and says what the elements are.
func (b *Builder) Typed(x *Node, kind Kind) *Node {
	switch {
	case kind == Real && x.Op == Fill:
		return x
	case x.Op == Broadcast:
		return b.Broadcast(b.Typed(x.In[0], kind), x.Shape)
	case x.Op == Stop:
		x = x.In[0]
	}
	return b.add(Node{Op: Stop, In: []*Node{x}, Attributes: kind, Shape: x.Shape})
}

func stopShape(b *Builder, n *Node, in []*Node) *Node { return b.Typed(in[0], attributes[Kind](n)) }

// Kind returns what Typed has said of the elements of an output.
func (n *Node) Kind() Kind {
	switch n.Op {
	case Reshape, Broadcast, Transpose:
		return n.In[0].Kind()
	case Result:
		return n.In[0].Scan().Body.outputs[n.Index()].Kind()
	}
	return attributes[Kind](n)
}
