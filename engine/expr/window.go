package expr

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Window says how a filter or a pool slides over (rows, channels, length) or (rows, channels,
// height, width), whose last axes must be fixed. A list has a number for each of those axes, or
// one for both. Stride and Dilation default to 1, and Pad to 0.
type Window struct {
	// Size is that of a pool. A filter has its own.
	Size                  []int
	Stride, Dilation, Pad []int
	// PadEnd is the padding after the elements, if that differs from Pad.
	PadEnd []int
	// Groups parts the channels and the filters into so many separate convolutions.
	Groups int
}

// plane returns a list as the two numbers of an image. A sequence is an image of one row.
func (x Value) plane(name string, list []int, otherwise int) [2]int {
	switch axes := x.Rank() - 2; {
	case axes != 1 && axes != 2:
		x.g.fail("a window slides over (rows, channels, length) or (rows, channels, height, width), not %v", x.node().Shape)
	case len(list) > axes:
		x.g.fail("the %s %v has too many numbers for shape %v", name, list, x.n.Shape)
	case slices.ContainsFunc(list, Varies):
		x.g.fail("a window cannot slide along an axis whose length varies, as in shape %v", x.n.Shape)
	case len(list) == 0:
		return [2]int{otherwise, otherwise}
	case axes == 1:
		return [2]int{otherwise, list[0]}
	}
	return [2]int{list[0], list[len(list)-1]}
}

// window returns w over the images x, without its Result, and its padding at the far edges.
func (x Value) window(w Window, size []int) (_ ir.Window, far [2]int) {
	if w.PadEnd == nil {
		w.PadEnd = w.Pad
	}
	return ir.Window{
		Stride: x.plane("stride", w.Stride, 1), Dilation: x.plane("dilation", w.Dilation, 1), Pad: x.plane("padding", w.Pad, 0),
		Size: x.plane("size", size, 1), Image: x.plane("image", x.Shape()[2:], 1),
	}, x.plane("padding", w.PadEnd, 0)
}

func (g *Graph) fit(w ir.Window, far [2]int) ir.Window {
	w, err := w.Fit(far)
	if err != nil {
		g.fail("%w", err)
	}
	return w
}

// images returns n as rows of channels of planes, with the rank of x.
func (x Value) images(n *ir.Node, channels ir.Dim, size [2]int) *ir.Node {
	return x.g.b.Reshape(n, append(ir.Shape{x.n.Shape[0], channels}, ir.ShapeOf(size[4-x.Rank():]...)...))
}

// grouped returns x as the images of each group, and the filters of each.
func (x Value) grouped(filters Value, w ir.Window, size [2]int, groups int, channelAxis int) (images, stack *ir.Node) {
	b, shape, own := x.g.b, x.n.Shape, filters.n.Shape
	count := ir.Whole(cmp.Or(groups, 1))
	each, parted := own[0].Over(count)
	channels, _ := shape[1].Over(count)
	if want := [2]ir.Dim{each, own[1]}[channelAxis]; groups < 0 || !parted || channels != want {
		x.g.fail("filters of shape %v in %v groups do not fit shape %v", own, count, shape)
	}
	images = b.Reshape(x.n, ir.Shape{shape[0], count, channels, ir.Dim(size[0]), ir.Dim(size[1])})
	return b.MoveAxis(images, 1, 0), b.Reshape(filters.n, ir.Shape{count, each, own[1], ir.Dim(w.Size[0]), ir.Dim(w.Size[1])})
}

func (x Value) filterSize(filters Value, w Window) []int {
	if x.g.own(filters).Rank() != x.Rank() || x.Rank() < 3 || w.Size != nil {
		x.g.fail("cannot convolve shape %v with filters of shape %v, which also give the window's size", x.node().Shape, filters.n.Shape)
	}
	return filters.Shape()[2:]
}

// Conv slides filters of shape (filters, channels/groups, size...) over x, as PyTorch does.
func (x Value) Conv(filters Value, w Window) Value {
	return x.real(func(b *ir.Builder, _ *ir.Node) *ir.Node {
		window := x.g.fit(x.window(w, x.filterSize(filters, w)))
		images, stack := x.grouped(filters, window, window.Image, w.Groups, 1)
		return x.images(b.MoveAxis(b.Convolve(ir.Conv, images, stack, window), 0, 1), filters.n.Shape[0], window.Result)
	})
}

// ConvTranspose is the transpose of Conv, for filters of shape (channels, filters/groups, size...).
// The result is longer by extra at its far edges, which is PyTorch's output_padding.
func (x Value) ConvTranspose(filters Value, w Window, extra ...int) Value {
	return x.real(func(b *ir.Builder, _ *ir.Node) *ir.Node {
		window, far := x.window(w, x.filterSize(filters, w))
		given, more := window.Image, x.plane("output padding", extra, 0)
		for axis, length := range given {
			window.Image[axis] = (length-1)*window.Stride[axis] + (window.Size[axis]-1)*window.Dilation[axis] + 1 - window.Pad[axis] - far[axis] + more[axis]
		}
		if window = x.g.fit(window, far); window.Result != given {
			x.g.fail("the output padding %v must be less than the stride %v, and not negative", extra, w.Stride)
		}
		results, stack := x.grouped(filters, window, given, w.Groups, 0)
		return x.images(b.MoveAxis(b.Convolve(ir.ConvImage, stack, results, window), 0, 1), stack.Shape[0].Times(stack.Shape[2]), window.Image)
	})
}

// pool returns x as single planes, and the window over them. Its stride defaults to its size.
func (x Value) pool(w Window) (*ir.Node, ir.Window) {
	if w.Size == nil || w.Groups != 0 {
		x.g.fail("a pool needs a Size, and has no Groups")
	}
	if w.Stride == nil {
		w.Stride = w.Size
	}
	window := x.g.fit(x.window(w, w.Size))
	return x.g.b.Reshape(x.n, ir.Shape{1, x.n.Shape[:2].Size(), 1, ir.Dim(window.Image[0]), ir.Dim(window.Image[1])}), window
}

// MaxPool returns the greatest element of each window. The first of a tie has the whole derivative.
func (x Value) MaxPool(w Window) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		planes, window := x.pool(w)
		return x.images(b.MaxPool(planes, window), n.Shape[1], window.Result)
	})
}

// AvgPool returns the mean of each window, whose padding counts as zeros.
func (x Value) AvgPool(w Window) Value {
	return x.real(func(b *ir.Builder, n *ir.Node) *ir.Node {
		planes, window := x.pool(w)
		size := ir.ShapeOf(1, 1, 1, window.Size[0], window.Size[1])
		return x.images(b.Convolve(ir.Conv, planes, b.Fill(1/float64(size.Size()), size), window), n.Shape[1], window.Result)
	})
}
