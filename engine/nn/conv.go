package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
)

// size returns a window's length along each axis of x after the channels.
func (o options) size(x expr.Value, size int) []int {
	if o.kernel != nil {
		return o.kernel
	}
	return slices.Repeat([]int{size}, max(x.Rank()-2, 0))
}

// perChannel shapes a vector to broadcast along axis 1 of x.
func perChannel(vector, x expr.Value) expr.Value {
	return vector.Reshape(append([]int{-1}, slices.Repeat([]int{1}, max(x.Rank()-2, 0))...)...)
}

// convolve makes a weight of shape (first, second/groups, size...), applies it, and adds a bias for each filter.
func convolve(s Scope, x expr.Value, o options, first, second, filters, size int, apply func(weight expr.Value) expr.Value) expr.Value {
	defer s.enter()()
	groups := cmp.Or(o.window.Groups, 1)
	if x.Rank() != 3 && x.Rank() != 4 || groups < 1 || first%groups != 0 || second%groups != 0 {
		return failf(s.g, "a convolution with %d filters in %d groups cannot take %v: it needs (rows, channels, length) or (rows, channels, height, width), and whole groups", filters, groups, x)
	}
	shape, inputs := append([]int{first, second / groups}, o.size(x, size)...), 1
	for _, length := range shape[1:] {
		inputs *= length
	}
	y := apply(s.Param("weight", o.initOr(fanIn(inputs)), shape...))
	if o.noBias {
		return y
	}
	return y.Add(perChannel(s.Param("bias", fanIn(inputs), filters), y))
}

// Conv is Conv1d of (rows, channels, length), or Conv2d of images. Its parameters are weight
// (filters, channels/groups, size...) and bias. It takes Kernel, Stride, Pad, Dilation, Groups, NoBias and Init.
func Conv(s Scope, x expr.Value, filters, size int, opts ...Option) expr.Value {
	o := configure(s.g, "Conv", opts, "Kernel", "Stride", "Pad", "Dilation", "Groups", "NoBias", "Init")
	return convolve(s, x, o, filters, x.Len(1), filters, size, func(weight expr.Value) expr.Value { return x.Conv(weight, o.window) })
}

// ConvTranspose is ConvTranspose1d or ConvTranspose2d. Its weight is (channels, filters/groups, size...).
// It takes OutputPad, and the options of Conv.
func ConvTranspose(s Scope, x expr.Value, filters, size int, opts ...Option) expr.Value {
	o := configure(s.g, "ConvTranspose", opts, "Kernel", "Stride", "Pad", "Dilation", "Groups", "NoBias", "Init", "OutputPad")
	return convolve(s, x, o, x.Len(1), filters, filters, size, func(weight expr.Value) expr.Value {
		return x.ConvTranspose(weight, o.window, o.outputPad...)
	})
}

func poolWindow(layer string, x expr.Value, size int, opts []Option) expr.Window {
	o := configure(x.Graph(), layer, opts, "Kernel", "Stride", "Pad")
	o.window.Size = o.size(x, size)
	return o.window
}

// MaxPool returns the greatest element of each window. It takes Kernel, Pad and Stride, which defaults to the size.
func MaxPool(x expr.Value, size int, opts ...Option) expr.Value {
	return x.MaxPool(poolWindow("MaxPool", x, size, opts))
}

// AvgPool returns the mean of each window, whose padding counts as zeros. It takes the options of MaxPool.
func AvgPool(x expr.Value, size int, opts ...Option) expr.Value {
	return x.AvgPool(poolWindow("AvgPool", x, size, opts))
}

// GlobalAvgPool returns the mean of each channel, as (rows, channels).
func GlobalAvgPool(x expr.Value) expr.Value { return x.Flatten(2).Mean(-1) }

// AdaptiveAvgPool averages over windows that leave the last axes with the given lengths.
func AdaptiveAvgPool(x expr.Value, lengths ...int) expr.Value {
	g := x.Graph()
	for i, length := range lengths {
		axis := i - len(lengths)
		pixels, windows := g.Arange(x.Len(axis)).Unsqueeze(1), g.Arange(length)
		// Window w and pixel p overlap if the intervals w/length and p/pixels do.
		inside := windows.Mul(x.Len(axis)).Less(pixels.Add(1).Mul(length)).And(pixels.Mul(length).Less(windows.Add(1).Mul(x.Len(axis)))).Float()
		x = x.MoveAxis(axis, -1).MatMul(inside.Div(inside.Sum(0))).MoveAxis(-1, axis)
	}
	return x
}

// Upsample repeats each element so many times along each axis after the channels.
func Upsample(x expr.Value, factor int) expr.Value {
	shape := x.Shape()
	single, repeated := slices.Clone(shape), slices.Clone(shape)
	for axis := len(shape) - 1; axis >= 2; axis-- {
		single, repeated = slices.Insert(single, axis+1, 1), slices.Insert(repeated, axis+1, factor)
		shape[axis] = x.Graph().Times(shape[axis], factor)
	}
	return x.Reshape(single...).Broadcast(repeated...).Reshape(shape...)
}

// longestFactor keeps a typing slip from exhausting memory.
const longestFactor = 1 << 10

// UpsampleLinear enlarges (rows, channels, length) or images by a whole factor, and interpolates between the
// elements. It is PyTorch's linear or bilinear Upsample, without align_corners.
func UpsampleLinear(x expr.Value, factor int) expr.Value {
	g, shape := x.Graph(), x.Shape()
	if len(shape) != 3 && len(shape) != 4 || factor < 1 || factor > longestFactor {
		return failf(g, "cannot enlarge %v by %d: that needs (rows, channels, length) or (rows, channels, height, width), and a factor from 1 to %d", x, factor, longestFactor)
	}
	weights := make([]float64, 2*factor-factor%2)
	for i := range weights {
		weights[i] = 1 - math.Abs(float64(i)-float64(len(weights)-1)/2)/float64(factor)
	}
	tent := g.Vector(weights...).Reshape(1, 1, -1)
	if len(shape) == 4 {
		tent = tent.Unsqueeze(3).Mul(tent)
	}
	spread := func(planes expr.Value) expr.Value {
		return planes.ConvTranspose(tent, expr.Window{Stride: []int{factor}, Pad: []int{factor / 2}})
	}
	planes := append([]int{g.Times(shape[0], shape[1]), 1}, shape[2:]...)
	y := spread(x.Reshape(planes...))
	planes[0] = 1
	// At an edge the weights sum to less than 1.
	return y.Reshape(append(shape[:2], y.Shape()[2:]...)...).Mul(spread(g.Full(1.0, planes...)).Reciprocal())
}
