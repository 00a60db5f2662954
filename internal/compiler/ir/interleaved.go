package ir

// Interleaving marks the tensors of a convolution whose first two axes are (batch, stack), as the
// channels of a grouped convolution lie. Only a plan makes such nodes, after all derivatives are taken.
type Interleaving struct{ Image, Result bool }

// SwapLeading exchanges the first two axes of x.
func (b *Builder) SwapLeading(x *Node) *Node { return b.Transpose(x, swapped(len(x.Shape), 0)...) }

// Of returns the marks of the image, the filter and the result.
func (i Interleaving) Of() [3]bool { return [3]bool{i.Image, false, i.Result} }

// convolveInterleaved takes its checks and its shape from the plain convolution.
func (b *Builder) convolveInterleaved(op Op, x, y *Node, w Window) *Node {
	const result = 2
	nodes, plain := [3]*Node{x, y}, w
	plain.Interleaved = Interleaving{}
	swapsResult := false
	for tensor, i := range ConvOrder(op, []int{0, 1}, result) {
		switch {
		case !w.Interleaved.Of()[tensor]:
		case i == result:
			swapsResult = true
		default:
			nodes[i] = b.SwapLeading(nodes[i])
		}
	}
	if nodes[result] = b.Convolve(op, nodes[0], nodes[1], plain); swapsResult && b.err == nil {
		nodes[result] = b.SwapLeading(nodes[result])
	}
	return b.add(Node{Op: op, In: []*Node{x, y}, Attributes: w, Shape: nodes[result].Shape})
}
