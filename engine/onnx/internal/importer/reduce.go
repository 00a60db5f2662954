package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// reduction makes a Reduce op from a function that keeps the axes. A constant is folded by the binary op, if there is one.
func reduction(f func(n *node, x expr.Value, axes []int) expr.Value, pairs *binaryOp) op {
	return op{attributes: "axes keepdims=0|1 noop_with_empty_axes=0|1", convert: func(n *node) {
		v, listed := n.in(0), n.listedAxes(1)
		axes, shape := n.axes(listed, v.rank()), []int{}
		if len(listed) == 0 && n.flag("noop_with_empty_axes") {
			axes = nil
		}
		for axis, length := range v.shape {
			if !slices.Contains(axes, axis) {
				shape = append(shape, length)
			} else if n.int("keepdims", 1) != 0 {
				shape = append(shape, 1)
			}
		}
		if pairs != nil && v.constant() && size(v.shape) <= anyRank && !v.empty() {
			n.give(n.reshape(n.foldAxes(*pairs, v, axes), shape))
			return
		}
		// A further axis of length 1 is reduced too, since to the builder no axes means all.
		n.result(f(n, n.x(0).Unsqueeze(-1), append(axes, v.rank())).Reshape(shape...))
	}}
}

func (c *converter) foldAxes(op binaryOp, v *value, axes []int) *value {
	for _, axis := range axes {
		total := c.stride(v, axis, 0, 1, 1)
		for i := 1; i < v.shape[axis]; i++ {
			total = c.apply(op, total, c.stride(v, axis, i, 1, 1))
		}
		v = total
	}
	return v
}

func kept(axes []int) []int { return append(slices.Clip(axes), expr.Keep) }

// reducing makes a reduction of the elements' images, which may be nil, by one of the builder's.
func reducing(before func(expr.Value) expr.Value, f func(expr.Value, ...int) expr.Value, after func(expr.Value) expr.Value) func(*node, expr.Value, []int) expr.Value {
	return func(_ *node, x expr.Value, axes []int) expr.Value {
		if before != nil {
			x = before(x)
		}
		if x = f(x, kept(axes)...); after != nil {
			x = after(x)
		}
		return x
	}
}

// reduceMean sums integers first, so that the run checks that the sum is exact.
func reduceMean(n *node, x expr.Value, axes []int) expr.Value {
	if isReal(n.in(0).typ) {
		return x.Mean(kept(axes)...)
	}
	sum := x.Sum(kept(axes)...)
	return sum.Div(n.Over(n.product(x.Shape()), n.product(sum.Shape())))
}

// root is the square root, with PyTorch's derivative of a norm: 0 at 0.
func root(x expr.Value) expr.Value {
	zero := x.Equal(0)
	return expr.Select(zero, 0.0, expr.Select(zero, 1.0, x).Sqrt())
}

func reduceLogSumExp(_ *node, x expr.Value, axes []int) expr.Value {
	for _, axis := range axes {
		if x.Len(axis) != 1 {
			x = x.LogSumExp(axis).Unsqueeze(axis)
		}
	}
	return x
}

// reduceProd multiplies halves, so its derivatives are right at zeros too.
func reduceProd(n *node, x expr.Value, axes []int) expr.Value {
	for _, axis := range axes {
		if expr.Varies(x.Len(axis)) {
			x = cumProd(x, axis).Slice(axis, -1, expr.End)
		}
		for length := x.Len(axis); length > 1 && n.Err() == nil; length = x.Len(axis) {
			x = x.Slice(axis, 0, length/2).Pad(axis, 0, length%2, 1).Mul(x.Slice(axis, length/2, length))
		}
	}
	return x
}

func cumProd(x expr.Value, axis int) expr.Value {
	length := x.Len(axis)
	if expr.Varies(length) {
		factors := x.MoveAxis(axis, 0)
		_, products := expr.Scan(func(product, factor []expr.Value) (_, _ []expr.Value) {
			product[0] = product[0].Mul(factor[0])
			return product, product
		}, []expr.Value{expr.Select(x.Graph().Full(true), 1, factors.At(0, 0))}, factors)
		return products[0].MoveAxis(0, axis)
	}
	for shift := 1; shift < length; shift *= 2 {
		x = x.Mul(x.Slice(axis, 0, length-shift).Pad(axis, shift, 0, 1))
	}
	return x
}

// cumulative makes CumSum or CumProd.
func cumulative(f func(x expr.Value, axis int) expr.Value, neutral int) op {
	return op{attributes: "exclusive=0|1 reverse=0|1", convert: func(n *node) {
		x := n.x(0)
		axis := n.axis(single(n, n.intsIn(1)), x.Rank())
		if n.flag("reverse") {
			x = x.Flip(axis)
		}
		if n.flag("exclusive") {
			x = x.Pad(axis, 1, 0, neutral).Slice(axis, 0, -1)
		}
		if x = f(x, axis); n.flag("reverse") {
			x = x.Flip(axis)
		}
		n.result(x)
	}}
}

func softmax(n *node)    { n.result(n.x(0).Softmax(n.axisAttribute(-1))) }
func logSoftmax(n *node) { n.result(n.x(0).LogSoftmax(n.axisAttribute(-1))) }

func matMul(n *node) { n.result(n.x(0).MatMul(n.x(1))) }

func gemm(n *node) {
	a, b := n.ranked(0, 2, 2), n.ranked(1, 2, 2)
	if n.flag("transA") {
		a = a.T()
	}
	if n.flag("transB") {
		b = b.T()
	}
	y := a.MatMul(b).Mul(n.float("alpha", 1))
	if beta := n.float("beta", 1); n.has(2) && beta != 0 {
		y = y.Add(n.x(2).Mul(beta).Broadcast(y.Shape()...))
	}
	n.result(y)
}

func einsum(n *node) {
	var rest []expr.Value
	for i := 1; i < len(n.inputs); i++ {
		rest = append(rest, n.x(i))
	}
	n.result(expr.Einsum(string(n.required("equation", pb.Attribute_STRING).S), n.x(0), rest...))
}

func negativeLogLikelihood(n *node) { n.likelihood(n.ranked(0, 2, anyRank)) }

func softmaxCrossEntropy(n *node) {
	logs := n.ranked(0, 2, anyRank).LogSoftmax(1)
	n.likelihood(logs)
	n.result(logs)
}

func (n *node) likelihood(logs expr.Value) {
	labels, counted := n.indices(1), n.Full(true)
	if !slices.Equal(labels.Shape(), with(logs.Shape(), 1)) {
		n.fail("its labels, %v, do not fit its scores, %v", labels, logs)
	}
	if n.attributes["ignore_index"] != nil {
		counted = labels.NotEqual(n.requiredInt("ignore_index"))
	}
	labels = expr.Select(counted, labels, 0)
	weights := n.Full(1.0, labels.Shape()...)
	if n.has(2) {
		weights = n.x(2).Reshape(logs.Len(1)).Take(0, labels)
	}
	weights = expr.Select(counted, weights, 0.0)
	losses := expr.Select(counted, logs.TakeAlong(1, labels.Unsqueeze(1)).Squeeze(1), 0.0).Mul(weights).Neg()
	switch n.text("reduction", "mean") {
	case "sum":
		losses = losses.Sum()
	case "mean":
		losses = losses.Sum().Div(weights.Sum())
	}
	n.result(losses)
}
