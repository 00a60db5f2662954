package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Upsampling repeats each pixel over a small block, and its gradient sums such blocks. Their last axis is too
// short for vectors. As a pool, with a window of ones, they have a lane for each plane.

const (
	blockPixels = 256 // to aim for in a plane of blocks
	blockPlanes = 16  // the fewest planes that fill all lanes
)

// blockWindow returns the pool that sums the blocks which n sums or fills, and the number of its planes, or 0.
func blockWindow(n *ir.Node) (w ir.Window, planes ir.Dim) {
	var v view
	switch n.Op {
	case ir.Sum:
		v, _ = repeated(n.Shape, n.In[0].Shape)
	case ir.Broadcast:
		v, _ = repeated(n.In[0].Shape, n.Shape)
	}
	across, cols, down, rows := v.runs[0], v.runs[1].length, v.runs[2].length, v.runs[3].length
	if across.stride != 0 || min(across.length, cols, down) < 1 || max(across.length, down) >= leastRun || v.runs[4].length != 0 || rows.At(1) < blockPlanes {
		return w, 0
	}
	// The windows do not overlap, so a plane may end after any row of them.
	height := max(min(blockPixels/int(cols), rows.At(1)/blockPlanes), 1)
	for rows.At(1)%height != 0 {
		height--
	}
	w.Size, w.Result = [2]int{int(down), int(across.length)}, [2]int{height, int(cols)}
	w.Image, w.Stride, w.Dilation = [2]int{height * w.Size[0], int(cols) * w.Size[1]}, w.Size, [2]int{1, 1}
	return w, rows / ir.Dim(height)
}

// poolBlocks rewrites the sums and the broadcasts over blocks as convolutions.
func (t Target) poolBlocks(f *ir.Func) (*ir.Func, error) {
	if !t.Channelwise || !slices.ContainsFunc(f.Nodes(), func(n *ir.Node) bool { _, planes := blockWindow(n); return planes != 0 }) {
		return f, nil
	}
	return rewritten(f, func(b *ir.Builder, n *ir.Node, in []*ir.Node) *ir.Node {
		w, planes := blockWindow(n)
		if planes == 0 {
			return b.Like(n, in...)
		}
		shape := func(planes ir.Dim, size [2]int) ir.Shape {
			return append(ir.Shape{1, planes, 1}, ir.ShapeOf(size[:]...)...)
		}
		ones := b.Fill(1, shape(1, w.Size))
		if n.Op == ir.Sum {
			return b.Reshape(b.Convolve(ir.Conv, b.Reshape(in[0], shape(planes, w.Image)), ones, w), n.Shape)
		}
		return b.Reshape(b.Convolve(ir.ConvImage, ones, b.Reshape(in[0], shape(planes, w.Result)), w), n.Shape)
	})
}
