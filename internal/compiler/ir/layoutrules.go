package ir

// The rules of the ops that make or rearrange elements.

func inputShape(b *Builder, n *Node, _ []*Node) *Node { return b.InputLike(n, n.Shape) }

func fillShape(b *Builder, n *Node, _ []*Node) *Node { return b.Fill(n.Value(), n.Shape) }

func fillValue(n *Node, _ [][]float64, out []float64) error {
	for i := range out {
		out[i] = n.Value()
	}
	return nil
}

func constShape(b *Builder, n *Node, _ []*Node) *Node { return b.Const(n.Data(), n.Shape) }

func constValue(n *Node, _ [][]float64, out []float64) error {
	copy(out, n.Data())
	return nil
}

func iotaShape(b *Builder, n *Node, _ []*Node) *Node { return b.Iota(n.Shape[0]) }

func iotaValue(_ *Node, _ [][]float64, out []float64) error {
	for i := range out {
		out[i] = float64(i)
	}
	return nil
}

func reshapeShape(b *Builder, n *Node, in []*Node) *Node { return b.Reshape(in[0], n.Shape) }

func reshapeValue(_ *Node, in [][]float64, out []float64) error {
	copy(out, in[0])
	return nil
}

func reshapeAdjoint(a applied, _ int, bar *Node) *Node { return a.Reshape(bar, a.in[0].Shape) }

func broadcastShape(b *Builder, n *Node, in []*Node) *Node { return b.Broadcast(in[0], n.Shape) }

func broadcastValue(n *Node, in [][]float64, out []float64) error {
	each(n.Shape, func(i int, index []int) { out[i] = in[0][offset(n.In[0].Shape, index)] })
	return nil
}

func broadcastAdjoint(a applied, _ int, bar *Node) *Node { return a.Reduce(Sum, bar, a.in[0].Shape) }

func transposeShape(b *Builder, n *Node, in []*Node) *Node { return b.Transpose(in[0], n.Perm()...) }

func transposeValue(n *Node, in [][]float64, out []float64) error {
	from := make([]int, len(n.Perm()))
	each(n.Shape, func(i int, index []int) {
		for axis, was := range n.Perm() {
			from[was] = index[axis]
		}
		out[i] = in[0][offset(n.In[0].Shape, from)]
	})
	return nil
}

func transposeAdjoint(a applied, _ int, bar *Node) *Node {
	return a.Transpose(bar, Inverse(a.n.Perm())...)
}

func sliceShape(b *Builder, n *Node, in []*Node) *Node {
	return b.Cut(in[0], n.Range(), n.Shape[n.Range().Axis])
}

func sliceValue(n *Node, in [][]float64, out []float64) error {
	each(n.Shape, func(i int, index []int) {
		index[n.Range().Axis] = int(n.Range().Start) + n.Range().Step*index[n.Range().Axis]
		out[i] = in[0][offset(n.In[0].Shape, index)]
	})
	return nil
}

func sliceAdjoint(a applied, _ int, bar *Node) *Node {
	return a.Place(bar, a.n.Range(), a.in[0].Shape[a.n.Range().Axis])
}

func padShape(b *Builder, n *Node, in []*Node) *Node {
	return b.Place(in[0], n.Range(), n.Shape[n.Range().Axis])
}

// placeValue lays the operands along an axis, one after another.
func placeValue(n *Node, in [][]float64, out []float64) error {
	start, step := int(n.Range().Start), max(n.Range().Step, 1)
	for part, operand := range n.In {
		each(operand.Shape, func(i int, index []int) {
			index[n.Range().Axis] = start + step*index[n.Range().Axis]
			out[offset(n.Shape, index)] = in[part][i]
		})
		start += int(operand.Shape[n.Range().Axis])
	}
	return nil
}

func padAdjoint(a applied, _ int, bar *Node) *Node {
	return a.Cut(bar, a.n.Range(), a.in[0].Shape[a.n.Range().Axis])
}

func concatShape(b *Builder, n *Node, in []*Node) *Node { return b.Concat(n.Range().Axis, in...) }

func concatAdjoint(a applied, i int, bar *Node) *Node {
	start := Dim(0)
	for _, part := range a.in[:i] {
		start = start.Plus(part.Shape[a.n.Range().Axis])
	}
	return a.Cut(bar, Range{a.n.Range().Axis, start, 1}, a.in[i].Shape[a.n.Range().Axis])
}
