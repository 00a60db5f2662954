package ir

import (
	"fmt"
	"math"
	"slices"
)

// Window describes a window that slides over an image. Each pair is for the height
// and then the width. Tap k of result o lies at o*Stride - Pad + k*Dilation, and taps
// outside the image are skipped.
type Window struct {
	Image, Size, Stride, Pad, Dilation, Result [2]int

	Interleaved Interleaving
}

// Fit returns w with its Result, given the padding at the far edges.
func (w Window) Fit(farPad [2]int) (Window, error) {
	for axis := range w.Result {
		room := w.Image[axis] + w.Pad[axis] + farPad[axis] - (w.Size[axis]-1)*w.Dilation[axis] - 1
		if room < 0 || min(w.Size[axis], w.Stride[axis], w.Dilation[axis]) < 1 || min(w.Pad[axis], farPad[axis]) < 0 {
			return w, fmt.Errorf("a window of size %v, stride %v and dilation %v does not fit an image of size %v with padding %v",
				w.Size, w.Stride, w.Dilation, w.Image, w.Pad)
		}
		w.Result[axis] = room/w.Stride[axis] + 1
	}
	return w, nil
}

// Taps visits the taps of each result that lie in the image, in row-major order.
// It gives places within one plane of the result, of the window and of the image.
func (w Window) Taps(visit func(result, tap, pixel int)) {
	for result := range w.Result[0] * w.Result[1] {
		for tap := range w.Size[0] * w.Size[1] {
			row := result/w.Result[1]*w.Stride[0] - w.Pad[0] + tap/w.Size[1]*w.Dilation[0]
			col := result%w.Result[1]*w.Stride[1] - w.Pad[1] + tap%w.Size[1]*w.Dilation[1]
			if row >= 0 && row < w.Image[0] && col >= 0 && col < w.Image[1] {
				visit(result, tap, row*w.Image[1]+col)
			}
		}
	}
}

func (w Window) detail() string {
	return fmt.Sprintf("[size %v, stride %v, pad %v, dilation %v]", w.Size, w.Stride, w.Pad, w.Dilation)
}

// plane returns a shape with the axes of a plane added.
func plane(size [2]int, lead ...Dim) Shape { return slices.Concat(lead, ShapeOf(size[:]...)) }

// ArgMax returns the place in its plane of each window's largest pixel. x is
// (planes, height, width). The first wins a tie, and the first NaN beats all.
func (b *Builder) ArgMax(x *Node, w Window) *Node {
	if len(x.Shape) != 3 || !x.Shape[1:].Equal(plane(w.Image)) {
		return b.Fail(fmt.Errorf("cannot pool shape %v as images of size %v", x.Shape, w.Image))
	}
	for axis, last := range w.Result {
		if w.Dilation[axis] != 1 || w.Pad[axis] >= w.Size[axis] || (last-1)*w.Stride[axis]-w.Pad[axis] >= w.Image[axis] {
			return b.Fail(fmt.Errorf("a maximum needs a dense window, with less padding than its size %v", w.Size))
		}
	}
	return b.add(Node{Op: ArgMax, In: []*Node{x}, Attributes: w, Shape: plane(w.Result, x.Shape[0])})
}

// MaxPool returns the largest pixel of each window, over the last two axes of x.
// It is a Gather, so the derivatives touch only the pixels that won.
func (b *Builder) MaxPool(x *Node, w Window) *Node {
	lead := x.Shape[:max(len(x.Shape)-2, 0)]
	planes := lead.Size()
	winners := b.Reshape(b.ArgMax(b.Reshape(x, plane(w.Image, planes)), w), Shape{planes, plane(w.Result).Size()})
	return b.Reshape(b.Gather(b.Reshape(x, Shape{planes, plane(w.Image).Size(), 1}), winners), plane(w.Result, lead...))
}

func argMaxShape(b *Builder, n *Node, in []*Node) *Node { return b.ArgMax(in[0], n.Window()) }

func argMaxValue(n *Node, in [][]float64, out []float64) error {
	planes := int(n.Shape[0])
	pixels, results := len(in[0])/planes, len(out)/planes
	for p := range planes {
		image, winners, previous := in[0][p*pixels:], out[p*results:], -1
		n.Window().Taps(func(result, _, pixel int) {
			best := image[int(winners[result])]
			if result != previous || !math.IsNaN(best) && !(image[pixel] <= best) {
				winners[result], previous = float64(pixel), result
			}
		})
	}
	return nil
}
