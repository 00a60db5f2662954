package export

import (
	"slices"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/compiler/ir"
)

// convolve uses ONNX's convolutions where they serve: runtimes have them only in float32, and
// none gives a filter's gradient. Otherwise it multiplies the images' patches.
func (g *graph) convolve(n *ir.Node, in []string) string {
	w := n.Window()
	shapes := ir.ConvOrder(n.Op, []ir.Shape{n.In[0].Shape, n.In[1].Shape}, n.Shape)
	tensors := ir.ConvOrder(n.Op, in, "")
	image, filter, result := tensors[0], tensors[1], tensors[2]
	stack, batch, channels, filters := shapes[0][0], shapes[0][1], shapes[0][2], shapes[1][1]
	if spare := unread(w); g.dtype == ir.Float32 && n.Op != ir.ConvFilter && stack.Fixed() && spare[0] < w.Stride[0] && spare[1] < w.Stride[1] {
		filter = g.reshape(filter, shapes[1][1:].With(0, stack*filters)...)
		if n.Op == ir.Conv {
			return g.grouped(n, value{image, shapes[0]}, filter)
		}
		return g.grouped(n, value{result, shapes[2]}, filter)
	}
	taps := shapes[1][3:].Size()
	var left, right string
	switch n.Op {
	case ir.ConvImage:
		left = g.reshape(g.transpose(filter, 0, 2, 1, 3, 4), stack, 1, channels, filters*taps)
		right = g.patches(value{result, shapes[2]}, w, w.Image, resultOf(w))
	case ir.Conv:
		left, right = g.reshape(filter, stack, 1, filters, channels*taps), g.patches(value{image, shapes[0]}, w, w.Result, pixelOf(w))
	default:
		left, right = g.reshape(result, stack, batch, filters, shapes[2][3:].Size()), g.patches(value{image, shapes[0]}, w, w.Result, pixelOf(w))
	}
	product := g.product(left, right, 4, ir.Transposes{B: n.Op == ir.ConvFilter})
	if n.Op == ir.ConvFilter {
		product = g.op("ReduceSum", product, g.ints(1))
	}
	return g.reshape(product, n.Shape...)
}

// unread returns the pixels at the far edges that no window reaches. A negative number is padding.
func unread(w ir.Window) (spare [2]int) {
	for axis := range spare {
		spare[axis] = w.Image[axis] - 1 - pixelOf(w)(axis, w.Size[axis]-1, w.Result[axis]-1)
	}
	return spare
}

// grouped is Conv or ConvTranspose, with a group for each of the stack.
func (g *graph) grouped(n *ir.Node, x value, filter string) string {
	w, stack, spare := n.Window(), n.Shape[0], unread(n.Window())
	op, attributes := "Conv", []*pb.Attribute{
		intAttribute("group", int(stack)), intsAttribute("kernel_shape", w.Size[:]...), intsAttribute("strides", w.Stride[:]...),
		intsAttribute("dilations", w.Dilation[:]...), intsAttribute("pads", w.Pad[0], w.Pad[1], max(-spare[0], 0), max(-spare[1], 0)),
	}
	if n.Op == ir.ConvImage {
		op, attributes = "ConvTranspose", append(attributes, intsAttribute("output_padding", max(spare[0], 0), max(spare[1], 0)))
	}
	exchange := func(x string) string {
		if stack == 1 {
			return x
		}
		return g.transpose(x, 1, 0, 2, 3, 4)
	}
	y := g.node(op, []string{g.reshape(exchange(x.name), x.shape[1:].With(1, stack*x.shape[2])...), filter}, 1, attributes...)[0]
	if stack == 1 {
		return g.reshape(y, n.Shape...)
	}
	return exchange(g.reshape(y, n.Shape.With(0, n.Shape[1]).With(1, stack)...))
}

// placer gives the place along an axis of a plane that a tap reads for a position.
type placer func(axis, tap, position int) int

func pixelOf(w ir.Window) placer {
	return func(axis, tap, result int) int { return result*w.Stride[axis] - w.Pad[axis] + tap*w.Dilation[axis] }
}

// resultOf undoes pixelOf, and gives -1 for a pixel that the stride steps over.
func resultOf(w ir.Window) placer {
	return func(axis, tap, pixel int) int {
		if reach := pixel + w.Pad[axis] - tap*w.Dilation[axis]; reach%w.Stride[axis] == 0 {
			return reach / w.Stride[axis]
		}
		return -1
	}
}

// patches turns (stack, batch, planes, height, width) into (stack, batch, planes * taps, positions).
// A place outside the plane reads 0.
func (g *graph) patches(x value, w ir.Window, positions [2]int, place placer) string {
	const height = 3
	name := x.name
	for axis, length := range slices.Backward(x.shape[height:]) {
		var places []int64
		for i := range w.Size[axis] * positions[axis] {
			at := place(axis, i/positions[axis], i%positions[axis])
			if at < 0 || at > int(length) {
				at = int(length)
			}
			places = append(places, int64(at))
		}
		padded := g.pad(name, len(x.shape)+1-axis, height+axis, 0, 1)
		name = g.with("Gather", intAttribute("axis", height+axis), padded, g.table([]int{w.Size[axis], positions[axis]}, places...))
	}
	taps := ir.Dim(w.Size[0] * w.Size[1])
	return g.reshape(g.transpose(name, 0, 1, 2, 3, 5, 4, 6), x.shape[0], x.shape[1], x.shape[2].Times(taps), ir.Dim(positions[0]*positions[1]))
}

// argMax reads the nearest pixel for a tap outside the image. That pixel is in the window, so the winner is the same.
func (g *graph) argMax(n *ir.Node, x string) string {
	w, planes := n.Window(), n.Shape[0]
	windows := func(x string, planes ir.Dim) string {
		shape := slices.Concat(ir.Shape{1, planes, 1}, n.In[0].Shape[1:])
		return g.patches(value{g.reshape(x, shape...), shape}, w, w.Result, func(axis, tap, result int) int {
			return min(max(pixelOf(w)(axis, tap, result), 0), w.Image[axis]-1)
		})
	}
	const tapAxis = 2
	x = windows(x, planes)
	taps := g.with("ArgMax", intAttribute("axis", tapAxis), g.where(g.anyNaN(x, tapAxis), g.cast(g.op("IsNaN", x), g.real), x))
	pixels := windows(g.cast(g.count(n.In[0].Shape[1:].Size()), g.real), 1)
	return g.reshape(g.with("GatherElements", intAttribute("axis", tapAxis), g.expand(pixels, 1, planes, 1, 1), taps), n.Shape...)
}
