package curvature

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// This file finds dense layers and convolutions in a function: products of a parameter with something
// that has rows, and sums of those with another parameter. Reshapes and transposes may lie between.

// path is a value, and then the reshapes and transposes that follow from it in turn.
type path []*ir.Node

func (p path) end() *ir.Node { return p[len(p)-1] }

// forward takes x, which is shaped like the start of the path, to its end.
func (p path) forward(b *ir.Builder, x *ir.Node) *ir.Node {
	for _, n := range p[1:] {
		x = b.Like(n, x)
	}
	return x
}

// back undoes forward.
func (p path) back(b *ir.Builder, x *ir.Node) *ir.Node {
	for _, n := range slices.Backward(p[1:]) {
		if n.Op == ir.Transpose {
			x = b.Transpose(x, ir.Inverse(n.Perm())...)
		} else {
			x = b.Reshape(x, n.In[0].Shape)
		}
	}
	return x
}

func rearranges(n *ir.Node) bool { return n.Op == ir.Reshape || n.Op == ir.Transpose }

// pathTo returns the longest path that ends in n.
func pathTo(n *ir.Node) path {
	if rearranges(n) {
		return append(pathTo(n.In[0]), n)
	}
	return path{n}
}

// layer is a product of a weight with an input that has rows.
type layer struct {
	product      *ir.Node // a MatMul or a Conv, whose stack is the layer's groups
	side         int      // the operand that is the weight
	weight, bias int      // inputs of the function; the bias may be -1
}

func (l layer) weightPath() path { return pathTo(l.product.In[l.side]) }

// flipped reports whether the product takes the weight with a row for each input, and not each output.
func (l layer) flipped() bool {
	if t := l.product.Transposes(); l.product.Op == ir.MatMul {
		return l.side == 0 && t.A || l.side == 1 && !t.B
	}
	return false
}

// shape returns the groups of the layer, and the outputs and the inputs of each, without the bias.
func (l layer) shape() ir.Shape {
	w := l.product.In[l.side].Shape
	if l.product.Op == ir.Conv {
		return ir.Shape{w[0], w[1], w[2:].Size()}
	}
	outputs, inputs := w.Matrix(l.flipped())
	return ir.Shape{w[:len(w)-2].Size(), outputs, inputs}
}

// stacked gives a single matrix the leading axis of a stack.
func stacked(b *ir.Builder, x *ir.Node) *ir.Node {
	if len(x.Shape) == 2 {
		return b.Reshape(x, x.Shape.Prepend(1))
	}
	return x
}

// matrix gathers the layer's parts of a vector into that shape, with any bias as a last column.
func (l layer) matrix(b *ir.Builder, parts []*ir.Node) *ir.Node {
	w := l.weightPath().forward(b, parts[l.weight])
	if l.flipped() {
		w = b.Transpose(stacked(b, w), 0, 2, 1)
	}
	if w = b.Reshape(w, l.shape()); l.bias < 0 {
		return w
	}
	return b.Concat(2, w, b.Reshape(parts[l.bias], l.shape().With(2, 1)))
}

// scatter undoes matrix, into parts that have the right shapes.
func (l layer) scatter(b *ir.Builder, matrix *ir.Node, parts []*ir.Node) {
	inputs := int(l.shape()[2])
	w := b.Slice(matrix, 2, 0, 1, inputs)
	if l.flipped() {
		w = b.Transpose(w, 0, 2, 1)
	}
	if parts[l.weight] = l.weightPath().back(b, b.Reshape(w, l.product.In[l.side].Shape)); l.bias >= 0 {
		parts[l.bias] = b.Reshape(b.Slice(matrix, 2, inputs, 1, 1), parts[l.bias].Shape)
	}
}

// survey knows who reads each node of a function.
type survey struct {
	f       *ir.Func
	readers ir.Table[[]*ir.Node] // but for those that lead only to penalties
}

// newSurvey leaves out each reader that becomes a single number before it meets the rows, as a regulariser does.
func newSurvey(f *ir.Func) survey {
	s := survey{f, ir.NewTable[[]*ir.Node](f)}
	for _, n := range slices.Backward(f.Nodes()) {
		meetsRows := n.Op == ir.Loop || n.HasRows() || slices.ContainsFunc(n.In, (*ir.Node).HasRows)
		if meetsRows || len(s.readers[n.ID]) > 0 && (n.Shape.Size() != 1 || rearranges(n)) {
			for _, in := range n.In {
				s.readers[in.ID] = append(s.readers[in.ID], n)
			}
		}
	}
	return s
}

// onward follows n through what only rearranges it, and returns the one node that then reads it, or nil.
func (s survey) onward(n *ir.Node) (path, *ir.Node) {
	for p := (path{n}); len(s.readers[p.end().ID]) == 1; p = append(p, s.readers[p.end().ID][0]) {
		if next := s.readers[p.end().ID][0]; !rearranges(next) {
			return p, next
		}
	}
	return nil, nil
}

// findLayers returns those of the marked inputs that serve as one layer's weight, and as nothing else.
func findLayers(f *ir.Func, isParam []bool) (layers []layer) {
	s := newSurvey(f)
	for i, in := range f.Inputs() {
		p, n := s.onward(in)
		if !isParam[i] || n == nil {
			continue
		}
		side := slices.Index(n.In, p.end())
		if (n.Op == ir.MatMul || n.Op == ir.Conv && side == 1) && n.HasRows() {
			l := layer{product: n, side: side, weight: i}
			if l.bias = s.biasOf(l); l.bias >= 0 && !isParam[l.bias] {
				l.bias = -1
			}
			layers = append(layers, l)
		}
	}
	return layers
}

// biasOf returns the input that is added to the layer's result, an element to each output, and serves nothing else; or -1.
func (s survey) biasOf(l layer) int {
	p, sum := s.onward(l.product)
	if sum == nil || sum.Op != ir.Add {
		return -1
	}
	spread := sum.In[1-slices.Index(sum.In, p.end())]
	if spread.Op != ir.Broadcast {
		return -1
	}
	bias := spread.In[0]
	if _, reader := s.onward(bias.Storage()); reader != spread || len(s.readers[spread.ID]) != 1 {
		return -1
	}
	axes := []int{l.side}
	if l.product.Op == ir.Conv {
		axes = []int{0, 2}
	} else if len(l.product.Shape) == 3 {
		axes = []int{0, 1 + l.side}
	}
	// The outputs must come to lie together, in their order, along just the axes that the bias has.
	size, inner := ir.Dim(1), ir.Dim(1)
	for _, axis := range slices.Backward(axes) {
		if length := l.product.Shape[axis]; length != 1 {
			stride, ok := p.stride(axis)
			if size == 1 {
				inner = stride
			}
			if !ok || stride != inner.Times(size) {
				return -1
			}
			size = size.Times(length)
		}
	}
	for axis, length := range bias.Shape {
		if length != 1 && spread.Shape[axis+1:].Size() != inner.Times(bias.Shape[axis+1:].Size()) {
			return -1
		}
	}
	if bias.Shape.Size() != size {
		return -1
	}
	return slices.Index(s.f.Inputs(), bias.Storage())
}

// stride returns how far apart the neighbours along an axis of the path's start lie at its end. It
// fails if a transpose meets that axis split, or merged with another.
func (p path) stride(axis int) (stride ir.Dim, ok bool) {
	length := p[0].Shape[axis]
	stride = p[0].Shape[axis+1:].Size()
	for _, n := range p[1:] {
		if n.Op != ir.Transpose {
			continue
		}
		from := n.In[0].Shape
		at := slices.IndexFunc(n.Perm(), func(axis int) bool { return from[axis] == length && from[axis+1:].Size() == stride })
		if at < 0 {
			return 0, false
		}
		stride = n.Shape[at+1:].Size()
	}
	return stride, true
}
