package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A grouped convolution is a stack of convolutions between two transposes, which exchange the samples
// and the groups. The step can read and write in either order, so those need no copy.

// swapsLeading reports whether n exchanges the first two axes of a convolution's tensor.
func swapsLeading(n *ir.Node) bool {
	return n.Op == ir.Transpose && slices.Equal(n.Perm(), []int{1, 0, 2, 3, 4})
}

// onlySwapped marks the convolutions, and the sums of them, that are read in no other way.
func onlySwapped(f *ir.Func) ir.Table[bool] {
	marked := ir.NewTable[bool](f)
	for _, n := range f.Nodes() {
		marked[n.ID] = n.Op == ir.Conv || n.Op == ir.ConvImage || n.Op == ir.Add && marked[n.In[0].ID] && marked[n.In[1].ID]
	}
	for _, out := range f.Outputs() {
		marked[out.ID] = false
	}
	for _, n := range slices.Backward(f.Nodes()) {
		if swapsLeading(n) || n.Op == ir.Add && marked[n.ID] {
			continue
		}
		for _, in := range n.In {
			marked[in.ID] = false
		}
	}
	return marked
}

// interleaveGroups takes the transposes around convolutions into them.
func (t Target) interleaveGroups(f *ir.Func) (*ir.Func, error) {
	if !t.Strided || !slices.ContainsFunc(f.Nodes(), swapsLeading) {
		return f, nil
	}
	marked := onlySwapped(f)
	return rewritten(f, func(b *ir.Builder, n *ir.Node, in []*ir.Node) *ir.Node {
		var made *ir.Node
		switch {
		case n.Op == ir.Conv || n.Op == ir.ConvImage || n.Op == ir.ConvFilter:
			tensors := ir.ConvOrder(n.Op, []int{0, 1}, -1)
			interleaves := func(operand int) bool {
				if operand < 0 {
					return marked[n.ID]
				}
				if !swapsLeading(in[operand]) {
					return false
				}
				in[operand] = in[operand].In[0]
				return true
			}
			w := n.Window()
			w.Interleaved = ir.Interleaving{Image: interleaves(tensors[0]), Result: interleaves(tensors[2])}
			made = b.Convolve(n.Op, in[0], in[1], w)
		case marked[n.ID]:
			made = b.Add(b.SwapLeading(in[0]), b.SwapLeading(in[1]))
		default:
			made = b.Like(n, in...)
		}
		if marked[n.ID] && b.Err() == nil {
			made = b.SwapLeading(made) // which its reader undoes
		}
		return made
	})
}
